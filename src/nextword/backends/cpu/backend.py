"""The CPU backend: it checks a batch, looks up its embeddings and hands it to the kernels."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextword.backends import Outputs, Segment
from nextword.backends.cpu.isa import InstructionSet
from nextword.backends.cpu.records import (
    BLOCK_FIELDS,
    GROUP,
    ROW_BLOCK,
    SLOT_BLOCK,
    Network,
    Pass,
    Workspace,
    group_words,
    padded,
)
from nextword.backends.cpu.threads import team
from nextword.backends.limits import NotFiniteError, check_pass, context_and_slots
from nextword.decoding.seam import SUMMARY, TEAMS
from nextword.spec import ModelSpec
from nextword.store import aligned

Embeddings = Callable[[str, Sequence[int]], NDArray[np.float32]]

MAX_ROWS = 2 * ROW_BLOCK  # GPT-2's logits then stay under 32 MB, above which glibc takes fresh pages each time
QUERIES = 48  # in one task of attention
MOST_RANKED = 64  # of a row's logits; for more, NumPy's partial sort beats insertion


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
        self._block_rows = max(1, QUERIES // sharing)
        scratch_words = padded(GROUP * (GROUP + 3) + max(ROW_BLOCK, sharing) * (4 * GROUP + 2 * head + 2))
        first = network.layers[0]
        self.space = Workspace(
            cache=_floats(math.ceil(self.slots / SLOT_BLOCK) * SLOT_BLOCK, slot_words),
            hidden=_floats(MAX_ROWS, padded(spec.width)),
            normed=_floats(MAX_ROWS, padded(spec.width)),
            qkv=_floats(MAX_ROWS, padded(first.qkv.outputs)),
            mixed=_floats(MAX_ROWS, padded(first.out.inputs)),
            encoded=_floats(MAX_ROWS, padded(max(spec.width, first.out.inputs))),
            activated=_floats(MAX_ROWS, padded(first.down.inputs)),
            scratch=_floats(threads, scratch_words),
            scratch_words=scratch_words,
            calibrating=np.zeros(1, np.int64),
        )

    def forward(self, segments: Sequence[Segment]) -> Outputs:
        tables = check_pass(self, segments)
        tokens: list[int] = []
        positions: list[int] = []
        blocks: list[int] = []
        scored_rows: list[int] = []
        hidden_rows: list[int] = []
        table = watched = ranked = 0
        for new, slots, outputs, wants, best in segments:
            first, end = len(tokens), len(tokens) + len(new)
            tokens += new
            positions += range(len(slots) - len(new), len(slots))
            for row in range(first, end, self._block_rows):
                rows = min(self._block_rows, end - row)
                blocks += row, rows, positions[row], table, row + rows > end - outputs
            if wants == "attention":
                watched = max(watched, padded(len(slots)))
            else:
                (scored_rows if wants == "scores" else hidden_rows).extend(range(end - outputs, end))
            table += len(slots)
            if ranked < best <= MOST_RANKED:
                ranked = min(best, self.vocabulary)

        hidden, scored = self.space.hidden[: len(tokens), : self._spec.width], len(scored_rows)
        hidden[:] = self._embeddings("tokens.weight", tokens)
        if self._places is not None:
            hidden += self._places.take(positions, axis=0)
        batch = Pass(
            network=self.network,
            space=self.space,
            rows=len(tokens),
            tables=tables,
            rotations=self._rotations(positions) if self.network.rotary else 0,
            block_count=len(blocks) // BLOCK_FIELDS,
            blocks=np.array(blocks, np.int64),
            outputs=scored + len(hidden_rows),
            output_rows=np.array(scored_rows + hidden_rows, np.int64),
            scored=scored,
            logits=np.empty((scored, padded(self.vocabulary)), np.float32),
            normalizers=np.empty((scored, 2), np.float32),
            teams=np.empty((scored, len(SUMMARY), TEAMS), np.float32),
            ranked=ranked,
            best=np.empty((scored, ranked), np.int64),
            watched=watched,
            products=np.empty((len(tokens), self._spec.layers, self._spec.heads, watched), np.float32),
        )
        team(*self._team).run(batch)
        normalizers = [peak + rest for peak, rest in batch.normalizers.tolist()]
        has_states = any(segment.wants != "scores" for segment in segments)
        states = list(self._states(segments, self.space.normed[scored:], batch.products)) if has_states else []
        if not math.isfinite(sum(normalizers) + sum(state.sum() for state in states)):
            raise NotFiniteError
        return Outputs(batch.logits[:, : self.vocabulary], normalizers, states, batch.teams, batch.best.tolist())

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
