"""Groups of inputs, encoded for multiplying.

A group is GROUP numbers of `unit` bits. Integers are followed by their scale. Bytes then have the integer that their
sums start from, which takes back what `InstructionSet.byte_offset` adds.
"""

from nextword.backends.cpu import records
from nextword.backends.cpu.kernels.integers import HAS_DOT8
from nextword.backends.cpu.kernels.language import ISA, LANES, inlined, kernel
from nextword.backends.cpu.kernels.vectors import (
    ROUNDER,
    fma,
    keep_first,
    largest,
    load,
    maximum,
    splat,
    sqrt,
    store,
    store_bytes,
    store_integer,
    store_shorts,
    total,
)
from nextword.backends.cpu.records import FLOAT_BITS, GROUP, Floats

BYTE_OFFSET = ISA.byte_offset

padded = inlined(records.padded)
group_words = inlined(records.group_words)
_unit_of = inlined(records.unit_of)


@inlined
def unit_of(bits: int) -> int:
    return _unit_of(bits, HAS_DOT8)


@inlined
def steps(unit: int) -> int:
    """The words that a group's numbers fill."""
    return GROUP * unit // 32


@inlined
def _measure(source: Floats, count: int, unit: int, length: float, target: Floats) -> None:
    size = splat(1e-36)  # a group of zeros still needs a scale
    for lane in range(0, GROUP, LANES):
        x = keep_first(load(source + lane), count - lane, 0.0)
        size = fma(x, x, size) if unit == 16 else maximum(x * x, size)
    target[steps(unit)] = sqrt(total(size)) / length if unit == 16 else sqrt(largest(size)) / 127


@inlined
def _round(source: Floats, count: int, unit: int, target: Floats) -> None:
    sums, inverse = splat(0.0), splat(1.0 if unit == FLOAT_BITS else 1 / target[steps(unit)])
    for lane in range(0, GROUP, LANES):
        x = keep_first(load(source + lane), count - lane, 0.0) * inverse
        if unit == FLOAT_BITS:
            store(target + lane, x)
        elif unit == 16:
            store_shorts(target + lane // 2, x)
        else:
            store_bytes(target + lane // 4, x)
            sums = sums + (x + ROUNDER - ROUNDER)
    if unit == 8:
        store_integer(target + (steps(unit) + 1), -BYTE_OFFSET * total(sums))


@kernel
def encode(rows: int, source: Floats, stride: int, count: int, unit: int, length: float, target: Floats) -> None:
    """Encode a group of each row, 16-bit integers to a Euclidean `length`. Inputs past `count` are taken as zero."""
    for row in range(0 if unit == FLOAT_BITS else rows):
        _measure(source + row * stride, count, unit, length, target + row * group_words(unit))
    for row in range(rows):
        _round(source + row * stride, count, unit, target + row * group_words(unit))
