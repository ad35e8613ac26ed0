"""Attention straight from the cache, in Triton. torch's own must first copy each sequence's keys and values out of it.

B, T and L are those of `grid.py`.
"""

import triton
import triton.language as tl
from torch import Tensor

SIDE = 16  # the shortest that `tl.dot` takes, and so the queries in one program
TILE_BYTES = 2**14  # of keys in one step
OPTIONS = {"enable_fp_fusion": True}  # Triton 3.9 warns unless it is told


@triton.jit(do_not_specialize=["rows", "length"])
def _store(
    entries: tl.tensor,
    cells: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_step: tl.tensor,
    value_step: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    width: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """One program for each row. Its keys, and then its values, are `width` numbers."""
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, lanes)
    slot = tl.load(cells + row // rows * (3 * rows + length) + 2 * rows + row % rows)
    entry = entries + slot * 2 * width + at
    tl.store(entry, tl.load(keys + row * key_step + at, at < width), at < width)
    tl.store(entry + width, tl.load(values + row * value_step + at, at < width), at < width)


@triton.jit(do_not_specialize=["rows", "length"])
def _attend(
    entries: tl.tensor,
    cells: tl.tensor,
    queries: tl.tensor,
    mixed: tl.tensor,
    query_step: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    kv_heads: tl.constexpr,
    sharing: tl.constexpr,
    size: tl.constexpr,
    lanes: tl.constexpr,
    together: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """One program for each block, key head and few queries. The softmax is kept up as it goes (Dao et al. 2022)."""
    block, kv_head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    query, at = tl.program_id(2) * together + tl.arange(0, together), tl.arange(0, lanes)[None, :]
    row, head, is_real = query // sharing, kv_head * sharing + query % sharing, query < rows * sharing
    cells += block * (3 * rows + length)
    positions = tl.load(cells + rows + row, is_real, 0).to(tl.int32)
    row, inside, wanted = (block * rows + row)[:, None], head[:, None] * size + at, is_real[:, None] & (at < size)
    asked = tl.load(queries + row * query_step + inside, wanted, 0.0)

    peak, mass = tl.full([together], -float("inf"), tl.float32), tl.zeros([together], tl.float32)
    sums, end = tl.zeros([together, lanes], tl.float32), tl.max(positions) + 1
    for start in range(0, end, tile):
        places = start + tl.arange(0, tile)
        slots = tl.load(cells + 3 * rows + places, places < end, 0)
        keys, there = (
            entries + (slots[:, None] * 2 * kv_heads + kv_head) * size + at,
            (places[:, None] < end) & (at < size),
        )
        values = tl.load(keys + kv_heads * size, there, 0.0)
        scores = tl.dot(asked, tl.trans(tl.load(keys, there, 0.0)), input_precision="ieee") * size**-0.5
        scores = tl.where(places[None, :] <= positions[:, None], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        sums = sums * fading[:, None] + tl.dot(weights.to(values.dtype), values, input_precision="ieee")
        peak, mass = higher, mass * fading + tl.sum(weights, 1)
    tl.store(mixed + row * kv_heads * sharing * size + inside, sums / mass[:, None], wanted)


def attend(cells: Tensor, entries: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Write [B, heads, T, size] keys and values to one layer's entries, and mix the values for each query."""
    (blocks, heads, rows, size), kv_heads = queries.shape, keys.shape[1]
    queries, keys, values = (each.transpose(1, 2).reshape(blocks * rows, -1) for each in (queries, keys, values))
    shape, width, sharing = (rows, cells.shape[1] - 3 * rows), kv_heads * size, heads // kv_heads
    store = _store[blocks * rows,]
    store(entries, cells, keys, values, keys.stride(0), values.stride(0), *shape, width, _lanes(width), **OPTIONS)

    mixed = queries.new_empty(blocks, rows, heads, size)
    tile = min(max(SIDE, TILE_BYTES // (_lanes(size) * entries.element_size())), 8 * SIDE)
    mix = _attend[blocks, kv_heads, triton.cdiv(rows * sharing, SIDE)]
    mix(
        entries,
        cells,
        queries,
        mixed,
        queries.stride(0),
        *shape,
        kv_heads,
        sharing,
        size,
        _lanes(size),
        SIDE,
        tile,
        **OPTIONS,
    )
    return mixed.transpose(1, 2)


def _lanes(count: int) -> int:
    return max(SIDE, 1 << (count - 1).bit_length())
