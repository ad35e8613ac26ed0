"""The one multiplication that matrix products and attention are both made of: encoded groups times a block.

A block is [steps][LANES] words, for a group's GROUP inputs and LANES outputs. A word is a float, two 16-bit integers
or four bytes, and integers have a last row of scales. A step multiplies one row of the block by one broadcast input
word, so each lane sums its own output, in an order that depends on nothing else in the batch.
"""

from nextword.backends.cpu.kernels.groups import group_words, steps, unit_of
from nextword.backends.cpu.kernels.integers import HAS_DOT8, dot_bytes, dot_run, dot_shorts, unpack_run
from nextword.backends.cpu.kernels.language import LANES, Vec, Vecs, inlined, kernel
from nextword.backends.cpu.kernels.vectors import (
    TILE_ROWS,
    fma,
    load,
    load_bfloat16,
    prefetch,
    registers,
    splat,
    store,
    to_float,
)
from nextword.backends.cpu.records import FLOAT_BITS, GROUP, RUNS, Floats

BLOCK_WORDS = GROUP * LANES
LINES = LANES // 16  # cache lines in a vector
FEW_ROWS = 7


@inlined
def _start(rows: int, unit: int, groups: Floats, sums: Vecs) -> None:
    for row in range(rows):
        sums[row] = splat(groups[row * group_words(8) + steps(8) + 1]) if unit == 8 else splat(0.0)


@inlined
def add_scaled(sums: Vec, scales: Vec, scale: float, out: Floats) -> None:
    store(out, fma(to_float(sums), scales * scale, load(out)))


@inlined
def _finish(rows: int, unit: int, sums: Vecs, scales: Vec, groups: Floats, out: Floats) -> None:
    for row in range(rows):
        add_scaled(sums[row], scales, groups[row * group_words(unit) + steps(unit)], out + row * LANES)


@inlined
def _tile(rows: int, unit: int, groups: Floats, block: Floats, out: Floats, ahead: Floats, pace: int) -> None:
    """The sums of `rows` rows stay in registers, so each weight that is loaded is used `rows` times."""
    sums = registers()
    _start(rows, unit, groups, sums)
    for step in range(steps(unit)):
        for line in range(LINES):
            prefetch(ahead, (step * LINES + line) * pace)
        weights = load(block + step * LANES)
        for row in range(rows):
            word = groups + (row * group_words(unit) + step)
            if unit == FLOAT_BITS:
                sums[row] = fma(weights, word[0], sums[row])
            else:
                sums[row] = dot_shorts(weights, word, sums[row]) if unit == 16 else dot_bytes(weights, word, sums[row])
    if unit == FLOAT_BITS:
        for row in range(rows):
            store(out + row * LANES, load(out + row * LANES) + sums[row])
    else:
        _finish(rows, unit, sums, load(block + steps(unit) * LANES), groups, out)


@inlined
def _tiles(rows: int, unit: int, groups: Floats, block: Floats, out: Floats, ahead: Floats, ahead_words: int) -> None:
    portion = ahead_words // max(1, rows // TILE_ROWS)
    pace = 4 * portion // (steps(unit) * LINES) + 1
    row = 0
    while row < rows:
        x, y = groups + row * group_words(unit), out + row * LANES
        if rows - row >= TILE_ROWS:
            _tile(TILE_ROWS, unit, x, block, y, ahead, pace)
            row += TILE_ROWS
        elif rows - row >= 4:
            _tile(4, unit, x, block, y, ahead, pace)
            row += 4
        elif rows - row >= 2:
            _tile(2, unit, x, block, y, ahead, pace)
            row += 2
        else:
            _tile(1, unit, x, block, y, ahead, pace)
            row += 1
        if row + TILE_ROWS <= rows:
            ahead = ahead + portion
        else:
            pace = 0


@kernel
def multiply(rows: int, unit: int, groups: Floats, block: Floats, out: Floats, ahead: Floats, ahead_words: int) -> None:
    """out[rows][LANES] += groups[rows] times block.

    Meanwhile `ahead_words` at `ahead` are fetched at an even pace, so that memory and arithmetic are busy together.
    """
    if unit == FLOAT_BITS:  # each branch gets a copy of its own, with a constant unit
        _tiles(rows, FLOAT_BITS, groups, block, out, ahead, ahead_words)
    elif unit == 16:
        _tiles(rows, 16, groups, block, out, ahead, ahead_words)
    elif HAS_DOT8:
        _tiles(rows, 8, groups, block, out, ahead, ahead_words)


@inlined
def packed_words(bits: int) -> int:
    """The size of a packed group."""
    return BLOCK_WORDS if bits == FLOAT_BITS else RUNS * bits * LANES + LANES // 2


@inlined
def _packed_tile(rows: int, groups: Floats, packed: Floats, bits: int, out: Floats) -> None:
    sums, unit = registers(), unit_of(bits)
    _start(rows, unit, groups, sums)
    for run in range(RUNS):
        dot_run(packed + run * bits * LANES, bits, rows, groups + run * unit, group_words(unit), sums)
    _finish(rows, unit, sums, load_bfloat16(packed + RUNS * bits * LANES), groups, out)


@kernel
def multiply_packed(
    rows: int, groups: Floats, packed: Floats, bits: int, out: Floats, block: Floats, ahead: Floats
) -> None:
    """`multiply` by a packed group, while the one at `ahead` is fetched.

    A few rows take the weights straight from memory to registers, at a pace that the CPU's own prefetcher follows
    better than hints would. More rows widen them once into `block`, which stays in the L1 cache.
    """
    unit = unit_of(bits)
    if unit == FLOAT_BITS:
        multiply(rows, unit, groups, packed, out, ahead, BLOCK_WORDS)
    elif rows > FEW_ROWS:
        for run in range(RUNS):
            unpack_run(packed + run * bits * LANES, bits, block + run * unit * LANES)
        store(block + steps(unit) * LANES, load_bfloat16(packed + RUNS * bits * LANES))
        multiply(rows, unit, groups, block, out, ahead, packed_words(bits))
    else:
        if rows & 4:
            _packed_tile(4, groups, packed, bits, out)
        if rows & 2:
            _packed_tile(2, groups + (rows & 4) * group_words(unit), packed, bits, out + (rows & 4) * LANES)
        if rows & 1:
            _packed_tile(1, groups + (rows & 6) * group_words(unit), packed, bits, out + (rows & 6) * LANES)
