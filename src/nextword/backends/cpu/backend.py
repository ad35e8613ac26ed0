"""The CPU backend: it checks a batch, looks up its embeddings and hands it to the kernels."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextword.backends import Outputs, Segment
from nextword.backends.cpu.isa import InstructionSet
from nextword.backends.cpu.records import GROUP, ROW_BLOCK, SLOT_BLOCK, Network, Pass, Workspace, group_words, padded
from nextword.backends.cpu.threads import team
from nextword.backends.limits import NotFiniteError, check_pass, context_and_slots
from nextword.spec import ModelSpec
from nextword.store import aligned

Embeddings = Callable[[str, Sequence[int]], NDArray[np.float32]]

MAX_ROWS = 3 * ROW_BLOCK


def _floats(*shape: int) -> NDArray[np.float32]:
    """Zeros, with a spare group at the end for vector loads that start in the last one."""
    count = math.prod(shape)
    return aligned(4 * (count + GROUP)).view(np.float32)[:count].reshape(shape)


class CpuBackend:
    def __init__(
        self, spec: ModelSpec, network: Network, embeddings: Embeddings, instructions: InstructionSet, threads: int
    ) -> None:
        self.vocabulary, self.max_rows = spec.vocabulary, MAX_ROWS
        self.network = network
        self._spec, self._embeddings, self._team = spec, embeddings, (instructions, threads)

        head, sharing = padded(spec.head_width), spec.heads // spec.kv_heads
        slot_words = spec.layers * spec.kv_heads * 2 * (head // GROUP) * group_words(network.unit)
        self.context, self.slots = context_and_slots(spec.context, 4 * slot_words)  # only used slots take memory
        self._places = None if network.rotary else embeddings("positions.weight", range(self.context))
        self._block_rows = max(1, ROW_BLOCK // 2 // sharing)
        scratch_words = padded(GROUP * (GROUP + 2) + max(ROW_BLOCK, sharing) * (3 * GROUP + 2 * head + 1))
        first = network.layers[0]
        self.space = Workspace(
            cache=_floats(math.ceil(self.slots / SLOT_BLOCK) * SLOT_BLOCK, slot_words),
            hidden=_floats(MAX_ROWS, padded(spec.width)),
            normed=_floats(MAX_ROWS, padded(spec.width)),
            qkv=_floats(MAX_ROWS, padded(first.qkv.outputs)),
            mixed=_floats(MAX_ROWS, padded(first.out.inputs)),
            up=_floats(MAX_ROWS, padded(first.up.outputs)),
            encoded=_floats(MAX_ROWS, padded(max(spec.width, first.out.inputs, first.down.inputs))),
            scratch=_floats(threads, scratch_words),
            scratch_words=scratch_words,
            calibrating=np.zeros(1, np.int64),
        )

    def forward(self, segments: Sequence[Segment]) -> Outputs:
        tables = check_pass(self, segments)
        tokens: list[int] = []
        positions: list[int] = []
        table_starts: list[int] = []
        block_starts: list[int] = []
        scored_rows: list[int] = []
        hidden_rows: list[int] = []
        table_start = watched = 0
        for new, slots, outputs, wants, _ in segments:
            first, end = len(tokens), len(tokens) + len(new)
            tokens += new
            positions += range(len(slots) - len(new), len(slots))
            table_starts += [table_start] * len(new)
            block_starts += range(first, end, self._block_rows)
            if wants == "attention":
                watched = max(watched, padded(len(slots)))
            else:
                (scored_rows if wants == "scores" else hidden_rows).extend(range(end - outputs, end))
            table_start += len(slots)

        hidden = self.space.hidden[: len(tokens), : self._spec.width]
        hidden[:] = self._embeddings("tokens.weight", tokens)
        if self._places is not None:
            hidden += self._places[positions]
        logits = np.empty((len(scored_rows), padded(self.vocabulary)), np.float32)
        normalizers = np.empty((len(scored_rows), 2), np.float32)
        products = np.empty((len(tokens), self._spec.layers, self._spec.heads, watched), np.float32)
        batch = Pass(
            network=self.network,
            space=self.space,
            rows=len(tokens),
            positions=np.array(positions, np.int64),
            table_starts=np.array(table_starts, np.int64),
            tables=tables,
            rotations=self._rotations(positions) if self.network.rotary else 0,
            blocks=len(block_starts),
            block_starts=np.array([*block_starts, len(tokens)], np.int64),
            outputs=len(scored_rows) + len(hidden_rows),
            output_rows=np.array(scored_rows + hidden_rows, np.int64),
            scored=len(scored_rows),
            logits=logits,
            normalizers=normalizers,
            watched=watched,
            products=products,
        )
        team(*self._team).run(batch)
        states = list(self._states(segments, self.space.normed[len(scored_rows) :], products))
        if not math.isfinite(normalizers.sum() + sum(state.sum() for state in states)):
            raise NotFiniteError
        return Outputs(logits[:, : self.vocabulary], normalizers.sum(axis=1, dtype=np.float64), states)

    def _states(
        self, segments: Sequence[Segment], hidden: NDArray[np.float32], products: NDArray[np.float32]
    ) -> Iterator[NDArray[np.float32]]:
        end = 0
        for new, slots, outputs, wants, _ in segments:
            end += len(new)
            if wants == "hidden":
                yield hidden[:outputs, : self._spec.width].copy()
                hidden = hidden[outputs:]
            elif wants == "attention":
                visible = np.tri(outputs, len(slots), len(slots) - outputs, bool)[:, None, None]
                scores = np.where(visible, products[end - outputs : end, ..., : len(slots)], -np.inf)
                weights = np.exp((scores - scores.max(-1, keepdims=True)) * self._spec.head_width**-0.5)
                yield weights / weights.sum(-1, keepdims=True)

    @cached_property
    def _frequencies(self) -> NDArray[np.float32]:
        width = self._spec.head_width
        exponents = np.arange(0, width, 2, dtype=np.float32) / np.float32(width)
        return np.reciprocal((np.float64(self._spec.rotary_base or 0) ** exponents).astype(np.float32))

    def _rotations(self, positions: list[int]) -> NDArray[np.float32]:
        """The angles are rounded to float32, as they were in training; far into a context, the rounding shows."""
        angles = np.array(positions, np.float32)[:, None] * self._frequencies
        return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)
