"""The torch backend: one copy to the device, one pass, and the results back."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from nextword.backends import Outputs, Segment
from nextword.backends.limits import NotFiniteError, check_pass
from nextword.backends.torch.cache import Cache
from nextword.backends.torch.graphs import Graphs
from nextword.backends.torch.grid import Grid, fields, lay_out
from nextword.backends.torch.summary import MOST_RANKED, finished, summed_up
from nextword.nn.devices import if_out_of_memory
from nextword.nn.transformer import Transformer

MAX_ROWS = 512
GRAPHS_SWITCH = "NEXTWORD_CUDA_GRAPHS"  # and Triton. Off unless 1: no GPU has checked them, and a fault is silent


def enough_memory(device: torch.device) -> AbstractContextManager[None]:
    remedy = "Free some of it, choose a smaller model, or use the device cpu."
    return if_out_of_memory(f"The device {device} is out of memory. {remedy}")


@contextmanager
def _true_fp32() -> Iterator[None]:
    """The caller may have let torch round fp32 products to TF32, for a model of its own."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


class TorchBackend:
    """The blocks' matrices set the number format of their products and of the cache. All else is in fp32."""

    def __init__(self, model: Transformer) -> None:
        self._model, self.device = model, model.tokens.weight.device
        self.dtype = model.get_parameter("blocks.0.qkv.weight").dtype
        self._is_cuda = self.device.type == "cuda"
        is_switched_on = self._is_cuda and os.environ.get(GRAPHS_SWITCH) == "1"
        self._cache = Cache(model.spec, self.device, self.dtype, try_triton=is_switched_on)
        self._graphs = Graphs(self.device) if is_switched_on else None
        self.vocabulary, self.max_rows = model.spec.vocabulary, MAX_ROWS
        self.context, self.slots = self._cache.context, self._cache.slots

    @torch.inference_mode()
    def forward(self, segments: Sequence[Segment]) -> Outputs:
        check_pass(self, segments)
        ranked = max((segment.best for segment in segments if segment.best <= MOST_RANKED), default=0)
        with (
            torch.cuda.device(self.device if self._is_cuda else -1),
            torch.autocast(self.device.type, enabled=False),
            _true_fp32(),
            enough_memory(self.device),
        ):
            logits, insides = self._results(segments, lay_out(segments, self.slots))
            [rows], sums, states = self._fetch([logits], summed_up(logits, ranked), insides)
        normalizers, teams, best = finished(*sums)
        if not math.isfinite(sum(normalizers) + sum(state.sum() for state in states)):
            overflow = "this text overflows fp16. Use the precision full"
            raise NotFiniteError() if self.dtype == torch.float32 else NotFiniteError(overflow)
        return Outputs(rows, normalizers, states, teams, best)

    def _results(self, segments: Sequence[Segment], grid: Grid) -> tuple[Tensor, list[Tensor]]:
        """The logits and the states. The host queues this while the graph runs."""
        cells, run = torch.from_numpy(grid.cells), partial(self._hidden, grid.block_rows)
        queries: list[Tensor] = []
        if any(segment.wants == "attention" for segment in segments):
            hidden = run(cells.to(self.device), queries)
        elif self._graphs is not None:
            hidden = self._graphs.run((grid.block_rows, cells.shape), run, cells)
        else:
            hidden = run(cells.to(self.device))

        scored, states = [hidden[:0]], []
        for (_, slots, outputs, wants, _), end in zip(segments, grid.ends, strict=True):
            if wants == "attention":
                asked = torch.stack([layer[end - outputs : end] for layer in queries])
                states.append(self._cache.attention(asked, torch.tensor(slots, device=self.device)))
            else:
                (scored if wants == "scores" else states).append(hidden[end - outputs : end])
        return self._model.logits(torch.cat(scored)), states

    def _hidden(self, rows: int, cells: Tensor, queries: list[Tensor] | None = None) -> Tensor:  # [B T, width]
        tokens, positions, *_ = fields(rows, cells)
        with torch.autocast(self.device.type, torch.float16, enabled=self.dtype == torch.float16):
            return self._model.hidden(tokens, positions, self._cache.attending(rows, cells, queries)).flatten(0, 1)

    def _fetch(self, *groups: list[Tensor]) -> list[list[NDArray[Any]]]:
        """From CUDA the copies land in pinned memory, which torch uses again once the arrays are dropped."""
        copies = [[tensor.to("cpu", non_blocking=self._is_cuda, copy=True) for tensor in group] for group in groups]
        arrays = [[copy.numpy() for copy in group] for group in copies]
        if self._is_cuda:
            torch.cuda.current_stream().synchronize()
        return arrays
