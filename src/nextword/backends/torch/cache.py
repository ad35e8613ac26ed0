"""The static key-value cache, and attention through slot tables. B, T and L are those of `grid.py`."""

import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from nextword.backends.limits import context_and_slots
from nextword.backends.torch.grid import SPARE_SLOTS, fields
from nextword.nn.attention import Attend, causal_attention
from nextword.spec import ModelSpec
lazy from nextword.backends.torch.paged import attend

GATHERED_BYTES = 2**28  # the most keys and values that are copied out of the cache at once


def _paged_attention(entries: Tensor, spec: ModelSpec) -> Callable[..., Tensor] | None:
    """Triton needs Linux, a C compiler and a GPU that it knows, so its kernels are tried on one row of zeros."""
    try:
        row = [entries.new_zeros(1, heads, 1, spec.head_width) for heads in (spec.heads, spec.kv_heads, spec.kv_heads)]
        with torch.cuda.device(entries.device):
            attend(entries.new_zeros(1, 4, dtype=torch.int64), entries[0], *row)
    except Exception as error:
        logging.getLogger(__name__).info("Attention is slower without Triton: %s", error)
        return None
    return attend


class Cache:
    def __init__(self, spec: ModelSpec, device: torch.device, dtype: torch.dtype, try_triton: bool) -> None:
        self._spec, self._position_bytes = spec, 2 * spec.kv_heads * spec.head_width * dtype.itemsize
        self.context, self.slots = context_and_slots(spec.context, spec.layers * self._position_bytes)
        shape = spec.layers, self.slots + SPARE_SLOTS, 2 * spec.kv_heads, spec.head_width  # keys' heads, then values'
        self._entries = torch.zeros(shape, device=device, dtype=dtype)
        self._paged = _paged_attention(self._entries, spec) if try_triton else None

    def attending(self, rows: int, cells: Tensor, asked: list[Tensor] | None) -> Attend:
        """For the cells of a grid. Each layer's queries are added to `asked`."""
        mix = partial(self._paged, cells) if self._paged else self._gathering(rows, cells)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            if asked is not None:
                asked.append(queries.transpose(1, 2).flatten(0, 1))
            return mix(self._entries[layer], queries, keys, values)

        return attend

    def _gathering(self, rows: int, cells: Tensor) -> Callable[..., Tensor]:
        """What `paged.py` does, with torch alone."""
        kv_heads, sharing = self._spec.kv_heads, self._spec.heads // self._spec.kv_heads
        _, positions, written, tables = (part.contiguous() for part in fields(rows, cells))
        blocks, length = tables.shape
        visible = torch.arange(length, device=tables.device) <= positions.tile(sharing)[:, None, :, None]
        mask = torch.where(visible, 0.0, -torch.inf).to(self._entries.dtype)  # [B, 1, sharing T, L]
        step = max(1, GATHERED_BYTES // (length * self._position_bytes))

        def mix(entries: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            entries[written] = torch.cat([keys.transpose(1, 2), values.transpose(1, 2)], dim=2)
            # Heads that share keys become further rows of one head, so that the keys need not be repeated.
            folded, mixed = queries.reshape(blocks, kv_heads, -1, queries.shape[-1]), []
            for some, table, own in zip(*(torch.split(each, step) for each in (folded, tables, mask)), strict=True):
                gathered = (
                    entries.index_select(0, table.flatten()).view(*table.shape, *entries.shape[1:]).transpose(1, 2)
                )
                mixed.append(causal_attention(some, gathered[:, :kv_heads], gathered[:, kv_heads:], 0.0, own))
            return (mixed[0] if len(mixed) == 1 else torch.cat(mixed)).reshape(queries.shape)

        return mix

    def attention(self, queries: Tensor, table: Tensor) -> Tensor:
        """[layers, rows, heads, size] queries of a sequence's last rows -> [rows, layers, heads, positions] weights."""
        keys = self._entries[:, table, : self._spec.kv_heads].float()
        shared = torch.unflatten(queries.float(), 2, (self._spec.kv_heads, -1))
        scores: Tensor = torch.einsum("lrksd,lpkd->rlksp", shared, keys).flatten(2, 3) * self._spec.head_width**-0.5
        places = torch.arange(len(table), device=table.device)
        later = places > places[len(table) - len(scores) :, None, None, None]
        return scores.masked_fill_(later, -torch.inf).softmax(-1)
