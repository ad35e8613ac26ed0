"""Weights in the layout that the kernels read.

A matrix is cut into panels of `lanes` outputs and groups of GROUP inputs, and stored [panel][group], so a thread reads
its panel front to back. At 32 bits a group is [input][lane] floats. Otherwise it is two runs of `bits` vectors, then
a bfloat16 scale for each lane. Each 32-bit lane of a run is two 16-bit streams or four 8-bit ones, which take the
inputs in turn. A stream holds as many weights as its unit has bits, high bit first.

One shift unpacks a weight of any width: it moves the weight's bits to the top of a unit. The bits of later weights
stay below them and are not masked off. Packing goes from last to first, and so rounds each weight knowing them.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextword.backends.cpu.isa import InstructionSet
from nextword.backends.cpu.records import (
    ACTIVATIONS,
    FLOAT_BITS,
    GROUP,
    REACH,
    RUNS,
    WEIGHT_LENGTH,
    Layer,
    Matrix,
    Network,
    Norm,
    padded,
    unit_of,
)
from nextword.spec import ModelSpec

Arrays = dict[str, NDArray[Any]]
Vector = NDArray[np.float32]

_SLAB = 512  # outputs that are packed at once, so that the working arrays stay in the CPU's cache
# The inverse of the kernels' `rotate`: Sylvester's Hadamard matrix over GROUP.
_UNROTATE: Vector = functools.reduce(
    np.kron, [np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)] * (GROUP.bit_length() - 1)
)


def matrix_names(spec: ModelSpec) -> list[str]:
    return [f"{layer}.{part}" for layer in range(spec.layers) for part in ("qkv", "out", "up", "down")] + ["head"]


def _pad(array: Vector) -> Vector:
    return np.pad(array.astype(np.float32, copy=False), [(0, padded(size) - size) for size in array.shape])


def _paired(halves: Vector) -> Vector:
    """The gates' rows and those that they let through, a group of each in turn, so that one task has both."""
    both = halves.reshape(2, len(halves) // 2, -1)
    both = np.pad(both, [(0, 0), (0, -both.shape[1] % GROUP), (0, 0)])
    return both.reshape(2, -1, GROUP, both.shape[2]).swapaxes(0, 1).reshape(-1, both.shape[2])


def _quantize(groups: Vector, bits: int, instructions: InstructionSet) -> NDArray[np.uint8]:
    """[panel, group, input, lane] floats to [panel, group, bytes]."""
    panels, count, _, lanes = groups.shape
    unit = unit_of(bits, bool(instructions.dot8))
    step, kind = 2 ** (unit - bits), np.dtype(f"u{unit // 8}")
    needed = np.abs(groups).max(axis=2) / (2 ** (unit - 1) - step / 2 - 1)
    if unit == 16:
        lengths = np.sqrt(np.einsum("pgil,pgil->pgl", groups, groups, dtype=np.float64))
        needed = np.maximum(needed, lengths / (WEIGHT_LENGTH - 4 * step))
    scales = (needed.clip(1e-30).astype(np.float32).view(np.uint32) + 0xFFFF) & 0xFFFF0000  # up to a bfloat16
    wanted = groups / scales.view(np.float32)[:, :, None] + (instructions.byte_offset if unit == 8 else 0)
    wanted = wanted.reshape(panels, count, RUNS, unit, -1, lanes)
    streams = np.zeros((bits, panels, count, RUNS, 32 // unit, lanes), kind)
    for field in reversed(range(unit)):
        word, offset = divmod(field * bits, unit)
        straddles = offset + bits > unit
        below = streams[word + 1] >> (unit - offset) if straddles else streams[word] << offset
        top = np.rint((wanted[:, :, :, field] - below) / step).astype(np.int16).astype(kind) << (unit - bits)
        streams[word] |= top >> offset
        if straddles:
            streams[word + 1] |= top << (unit - offset)
    words = np.stack(list(np.moveaxis(streams, -2, 0)), axis=-1).transpose(1, 2, 3, 0, 4, 5)
    parts = words.reshape(panels, count, -1), (scales >> 16).astype(np.uint16)
    return np.concatenate([part.view(np.uint8) for part in parts], axis=2)


def _relative(power: Vector) -> Vector:
    """Scaled to a mean near 1, with a floor for inputs that the calibration text happened to leave quiet."""
    return np.asarray((power + 0.1 * np.median(power)) / (power.mean() + 1e-30) + 1e-4, np.float32)


def pack_matrix(
    weight: Vector, bias: Vector, bits: int, instructions: InstructionSet, moments: tuple[Vector, Vector] | None
) -> Arrays:
    """Pack [outputs, inputs] weights. `moments` are the mean and the variance of each input.

    Rounding a weight costs in proportion to its input, and a few inputs of a trained GPT are huge. So the mean input's
    product, which is constant, moves into the bias unrounded, and a loud input is turned down while its weights are
    turned up, by the fourth root that makes the product of their powers least. A group's scale follows its largest
    number, so a rotation with random signs then spreads each outlier over its group (as in QuIP#, Tseng et al. 2024).
    """
    centre, gain = np.zeros(weight.shape[1], np.float32), np.ones(weight.shape[1], np.float32)
    if moments is not None:
        centre, variance = moments
        gain = (_relative(np.einsum("oi,oi->i", weight, weight)) / _relative(variance)) ** 0.25
    gain[np.random.default_rng(0).random(len(gain)) < 0.5] *= -1
    slabs, shifts = [], []
    for start in range(0, len(weight), _SLAB):
        slab = weight[start : start + _SLAB]
        shifts.append(np.einsum("oi,i->o", slab, centre, dtype=np.float64))
        slab = _pad(slab / gain)
        groups = slab.reshape(-1, instructions.lanes, slab.shape[1] // GROUP, GROUP).transpose(0, 2, 3, 1)
        packed = groups if bits == FLOAT_BITS else _quantize(_UNROTATE @ groups, bits, instructions)
        slabs.append(packed.ravel().view(np.float32))
    return {
        "shape": np.array([*weight.shape, bits]),
        "weights": np.concatenate(slabs),
        "bias": _pad(bias + np.concatenate(shifts)),
        "centre": _pad(centre),
        "gain": _pad(gain),
    }


def pack(
    spec: ModelSpec,
    tensor: Callable[[str], Vector],
    instructions: InstructionSet,
    bits: Mapping[str, int],
    moments: Mapping[str, tuple[Vector, Vector]],
) -> Arrays:
    """Pack the norms, and the matrices that `bits` names, in the order in which a pass reads them."""
    shapes = spec.shapes()
    arrays = {name: _pad(tensor(name)) for name in shapes if "_norm." in name}
    for name, width in bits.items():
        weight = tensor("tokens.weight" if name == "head" and spec.tied_head else f"{name}.weight")
        bias = tensor(f"{name}.bias") if f"{name}.bias" in shapes else np.zeros(len(weight), np.float32)
        if name == "head":  # its rows are much alike, and what they share needs no rounding
            mean = weight.mean(axis=0)
            weight, arrays["mean_row"] = weight - mean, _pad(mean)
        if name.endswith("up") and spec.gated:
            weight, bias = _paired(weight), _paired(bias[:, None])[:, 0]
        packed = pack_matrix(weight, bias, width, instructions, moments.get(name))
        arrays |= {f"{name}.{part}": array for part, array in packed.items()}
    return arrays


def network(spec: ModelSpec, arrays: Arrays) -> Network:
    """The record through which the kernels see packed arrays."""
    zeros = np.zeros(padded(spec.width), np.float32)

    def matrix(name: str) -> Matrix:
        outputs, inputs, bits = arrays[f"{name}.shape"].tolist()
        parts = (arrays[f"{name}.{part}"] for part in ("weights", "bias", "centre", "gain"))
        return Matrix(outputs, inputs, bits, *parts, np.zeros((2, padded(inputs)), np.float32))  # type: ignore[call-arg]

    def norm(name: str) -> Norm:
        return Norm(arrays.get(f"{name}.weight", zeros), arrays.get(f"{name}.bias", zeros))

    layers = [
        Layer(
            norm(f"{layer}.attention_norm"),
            matrix(f"{layer}.qkv"),
            matrix(f"{layer}.out"),
            norm(f"{layer}.feed_forward_norm"),
            matrix(f"{layer}.up"),
            matrix(f"{layer}.down"),
        )
        for layer in range(spec.layers)
    ]
    return Network(
        width=spec.width,
        depth=spec.layers,
        heads=spec.heads,
        kv_heads=spec.kv_heads,
        head_width=spec.head_width,
        activation=ACTIVATIONS.index(spec.activation),
        gated=spec.gated,
        post_norm=spec.post_norm,
        rms_norm=spec.rms_norm,
        norm_epsilon=float(spec.norm_epsilon),
        rotary=spec.rotary_base is not None,
        unit=unit_of(layers[0].qkv.bits, False),
        layers=layers,
        final_norm=norm("final_norm"),
        head=matrix("head"),
        mean_row=arrays["mean_row"],
        reach=arrays.get("reach", np.array([REACH])),
    )
