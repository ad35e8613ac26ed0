"""The one multiplication that matrix products and attention are both made of: encoded groups times a block.

A block is [steps][LANES] words, for a group's GROUP inputs and LANES outputs. A word is a float, two 16-bit integers
or four bytes, and integers have a last row of scales. A step multiplies one row of the block by one broadcast input
word, so each lane sums its own output, in an order that depends on nothing else in the batch.
"""

from nextword.backends.cpu.kernels.groups import group_words, steps, unit_of
from nextword.backends.cpu.kernels.integers import HAS_DOT8, dot_bytes, dot_run, dot_shorts
from nextword.backends.cpu.kernels.language import LANES, Vec, Vecs, inlined, kernel
from nextword.backends.cpu.kernels.vectors import (
    LINE_WORDS,
    LINES,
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
FIRST_ROWS = 4  # in a tile that also widens weights, and needs registers for that


@inlined
def _hints(unit: int) -> int:
    """The prefetches in a step. Integers are widened from fewer lines, and their first tile fetches some of those."""
    return LINES if unit == FLOAT_BITS else (LINES + 1) // 2


@inlined
def _start(rows: int, unit: int, groups: Floats, sums: Vecs) -> None:
    for row in range(rows):
        sums[row] = splat(groups[row * group_words(8) + steps(8) + 1]) if unit == 8 else splat(0.0)


@inlined
def add_scaled(sums: Vec, scales: Vec, scale: float, out: Floats) -> None:
    store(out, fma(to_float(sums), scales * scale, load(out)))


@inlined
def _tile(rows: int, unit: int, groups: Floats, block: Floats, out: Floats, ahead: Floats, pace: int) -> None:
    """The sums of `rows` rows stay in registers, so each weight that is loaded is used `rows` times."""
    sums = registers()
    _start(rows, unit, groups, sums)
    for step in range(steps(unit)):
        for line in range(_hints(unit)):
            prefetch(ahead, (step * _hints(unit) + line) * pace)
        weights = load(block + step * LANES)
        for row in range(rows):
            word = groups + (row * group_words(unit) + step)
            if unit == FLOAT_BITS:
                sums[row] = fma(weights, word[0], sums[row])
            else:
                sums[row] = dot_shorts(weights, word, sums[row]) if unit == 16 else dot_bytes(weights, word, sums[row])
    scales = splat(1.0) if unit == FLOAT_BITS else load(block + steps(unit) * LANES)
    for row in range(rows):
        if unit == FLOAT_BITS:
            store(out + row * LANES, load(out + row * LANES) + sums[row])
        else:
            add_scaled(sums[row], scales, groups[row * group_words(unit) + steps(unit)], out + row * LANES)


@inlined
def _tiles(rows: int, unit: int, groups: Floats, block: Floats, out: Floats, ahead: Floats, ahead_words: int) -> None:
    portion = ahead_words // max(1, rows // TILE_ROWS)
    pace = 4 * portion // (steps(unit) * _hints(unit)) + 1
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
def _packed_tile(
    size: int,
    rows: int,
    inputs: Floats,
    packed: Floats,
    bits: int,
    out: Floats,
    keeps: bool,
    block: Floats,
    ahead: Floats,
    pace: int,
) -> None:
    """A tile of `size` rows, of which the last may be past `rows`. `dot_run` explains the last four arguments."""
    sums, unit = registers(), unit_of(bits)
    _start(size, unit, inputs, sums)
    for run in range(RUNS):
        kept, further = block + run * unit * LANES, ahead + run * bits * LINES * pace // 4
        dot_run(packed + run * bits * LANES, bits, size, inputs + run * unit, sums, keeps, kept, further, pace)
    scales = load_bfloat16(packed + RUNS * bits * LANES)
    if keeps:
        store(block + steps(unit) * LANES, scales)
    for row in range(size):
        if row < rows:
            add_scaled(sums[row], scales, inputs[row * group_words(unit) + steps(unit)], out + row * LANES)


@inlined
def _ahead(packed: Floats, words: int, then: Floats, at: int) -> Floats:
    """The place `at` in a panel of so many `words`, or past its end in the one that follows."""
    return packed + at if at < words else then + (at - words)


@inlined
def _few_rows(
    size: int,
    rows: int,
    groups: int,
    inputs: Floats,
    stride: int,
    packed: Floats,
    bits: int,
    out: Floats,
    then: Floats,
    reach: int,
) -> None:
    words, pace = packed_words(bits), 4 * LINE_WORDS if reach else 0
    for group in range(groups):
        ahead = _ahead(packed, groups * words, then, group * words + reach)
        _packed_tile(size, rows, inputs + group * stride, packed + group * words, bits, out, False, out, ahead, pace)


@kernel
def multiply_panel(
    rows: int,
    groups: int,
    inputs: Floats,
    stride: int,
    packed: Floats,
    bits: int,
    out: Floats,
    block: Floats,
    then: Floats,
    reach: int,
) -> None:
    """`multiply` each of `groups`, which lie `stride` apart, by a packed panel. The one at `then` is likely to follow.

    A few rows take the weights straight from memory to registers, with hints `reach` words ahead unless that is 0.
    Further rows find them widened in `block`, which stays in the L1 cache, and always give hints.
    """
    unit, size = unit_of(bits), packed_words(bits)
    if unit == FLOAT_BITS or rows > FIRST_ROWS:
        first = 0 if unit == FLOAT_BITS else FIRST_ROWS
        portion = size * first // rows  # the first tile's share of fetching
        pace = max(1, 4 * LINE_WORDS * first // rows)
        for group in range(groups):
            x, weights = inputs + group * stride, packed + group * size
            ahead = _ahead(packed, groups * size, then, group * size + max(size, reach))
            if first:
                _packed_tile(FIRST_ROWS, FIRST_ROWS, x, weights, bits, out, True, block, ahead, pace)
            rest, widened = x + first * group_words(unit), block if first else weights
            multiply(rows - first, unit, rest, widened, out + first * LANES, ahead + portion, size - portion)
    elif rows == 1:
        _few_rows(1, rows, groups, inputs, stride, packed, bits, out, then, reach)
    elif rows == 2:
        _few_rows(2, rows, groups, inputs, stride, packed, bits, out, then, reach)
    else:
        _few_rows(FIRST_ROWS, rows, groups, inputs, stride, packed, bits, out, then, reach)
