"""Find the fewest bits that keep a precision's promise, by trying them on the model's own samples."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from nextword.backends.cpu.backend import CpuBackend
from nextword.backends.cpu.isa import InstructionSet
from nextword.backends.cpu.packing import Arrays, Vector, matrix_names, pack
from nextword.backends.cpu.records import FLOAT_BITS, INTEGER_BITS, unit_of
from nextword.backends.trial import Trial, repeating_trial, sample_trial
from nextword.checkpoint import Weights

SEQUENCES, LENGTH = 16, 64
REPEATING = 7  # texts, of which the median counts: a model is chaotic on a few of them
MARGIN = 0.42  # of the promise: in other languages, the divergence is about twice that on the model's own text
KINDS = "qkv", "out", "up", "down", "head"  # each kind of matrix gets its own width
PROBE_BITS, ATTEMPTS = 7, 6
BYTES_WORTH = 2  # bits of a weight: what 8-bit products, which are twice as fast, count for


def calibrate(
    weights: Weights, instructions: InstructionSet, promise: float, run: Callable[[Arrays], CpuBackend]
) -> Arrays:
    """Pack `weights` so that their mean KL divergence from fp32 is safely under `promise`; 0 keeps fp32."""
    spec = weights.spec
    names = matrix_names(spec)
    exact = pack(spec, weights.tensor, instructions, dict.fromkeys(names, FLOAT_BITS), {})
    if promise == 0:
        return exact
    trial, moments = _sample(run(exact), names)
    repeating = repeating_trial(run(exact), REPEATING, LENGTH)

    def packed(bits: dict[str, int]) -> Arrays:
        return pack(spec, weights.tensor, instructions, bits, moments)

    in_bytes = np.array([unit_of(bits, bool(instructions.dot8)) == 8 for bits in range(FLOAT_BITS)])

    def noise(bits: NDArray[np.int64] | int) -> NDArray[np.float64]:
        """Each bit more divides it by four. Inputs in bytes add as much as weights of 8 bits."""
        return np.asarray(4.0 ** (8 - bits) + in_bytes[bits])

    # The parts' divergences add up.
    parts = [[name for name in names if name.endswith(kind)] for kind in KINDS]
    harms = np.array([trial.divergence(run(exact | packed(dict.fromkeys(part, PROBE_BITS)))) for part in parts])
    sizes = [sum(exact[f"{name}.weights"].size for name in part) for part in parts]
    del exact
    widths = np.array(list(product(INTEGER_BITS, repeat=len(KINDS))))
    widths = widths[np.argsort((widths - BYTES_WORTH * in_bytes[widths]) @ sizes, kind="stable")]
    expected = noise(widths) @ harms / noise(PROBE_BITS)
    budget = MARGIN * promise
    for _ in range(ATTEMPTS):
        choice = np.argmax(expected <= max(budget, expected.min()))  # the first, which is the cheapest
        bits = dict(zip(KINDS, widths[choice].tolist(), strict=True))
        backend = run(arrays := packed({name: bits[name.rpartition(".")[2]] for name in names}))
        excess = max(trial.divergence(backend), np.median(repeating.divergences(backend))) / (MARGIN * promise)
        if excess <= 1:
            return arrays
        budget = expected[choice] / max(excess, 1.2)
    return calibrate(weights, instructions, 0, run)


def _sample(backend: CpuBackend, names: list[str]) -> tuple[Trial, dict[str, tuple[Vector, Vector]]]:
    """Seeded texts, and the moments of each matrix's inputs on them."""
    matrices, first_sums = backend.network.matrices, list[Vector]()
    backend.space.calibrating[0] = 1
    trial = sample_trial(backend, SEQUENCES, LENGTH, lambda: first_sums.extend(m.moments[0].copy() for m in matrices))
    count, length = trial.texts.shape

    # A text's first token has activations a hundred times the others'. They count for the spread, not for the centre.
    moments = {}
    for name, matrix, first in zip(names, matrices, first_sums, strict=True):
        centre = (matrix.moments[0] - first) / max(1, count * (length - 1))
        mean, square = matrix.moments / (count * length)
        spread = np.maximum(square - 2 * centre * mean + centre**2, 0)
        moments[name] = centre[: matrix.inputs], spread[: matrix.inputs]
    return trial, moments
