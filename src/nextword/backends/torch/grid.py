"""Lay a ragged pass out as a rectangle, in one of few shapes, so that a CUDA graph can be kept for each.

Each segment is cut into blocks of T rows. All B blocks attend over a slot table of the same length, L.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from nextword.backends import Segment

SHORTEST_TABLE = 64
POSITIONS_A_ROW = 32  # reading about this many cached positions costs as much as one more row in a layer
BLANK, BIN = 0, 1  # of the slots after the real ones: padding reads the first, and writes the second
SPARE_SLOTS = 2


class Grid(NamedTuple):
    cells: NDArray[np.int64]  # [B, 3 T + L]: each block's tokens, their positions, their slots, and its table
    block_rows: int  # T
    ends: list[int]  # where each segment ends among the B T rows


def bucket(count: int) -> int:
    """Round up to one of 1, 2, 3, 4, 6, 8, 12, 16, 24, ..."""
    step = 1 << max(0, count.bit_length() - 2)
    return -(-count // step) * step


def fields[Cells: (NDArray[np.int64], Tensor)](rows: int, cells: Cells) -> list[Cells]:
    """The tokens, positions and slots, each [B, T], and the [B, L] tables."""
    return [cells[:, :rows], cells[:, rows : 2 * rows], cells[:, 2 * rows : 3 * rows], cells[:, 3 * rows :]]


def lay_out(segments: Sequence[Segment], slots: int) -> Grid:
    counts = [len(segment.tokens) for segment in segments]
    length = bucket(max(SHORTEST_TABLE, *(len(segment.slots) for segment in segments)))

    def blocks(rows: int) -> int:
        return bucket(sum(-(-count // rows) for count in counts))

    sizes = (1 << power for power in range((max(counts) - 1).bit_length() + 1))
    rows = min(sizes, key=lambda rows: blocks(rows) * (rows * POSITIONS_A_ROW + length))
    cells = np.zeros((blocks(rows), 3 * rows + length), np.int64)
    tokens, positions, written, tables = fields(rows, cells)
    written[:], tables[:] = slots + BIN, slots + BLANK
    block, ends = 0, []
    for new, table, *_ in segments:
        cached = len(table) - len(new)
        ends.append(block * rows + len(new))
        for start in range(cached, len(table), rows):
            end = min(start + rows, len(table))
            tokens[block, : end - start] = new[start - cached : end - cached]
            positions[block, : end - start] = range(start, end)
            written[block, : end - start] = table[start:end]
            tables[block, :end] = table[:end]
            block += 1
    return Grid(cells, rows, ends)
