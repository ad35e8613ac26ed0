"""`Engine`: a backend and the record of what its cache holds. It turns asks into one flat pass."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

from nextword.backends import Backend, Segment
from nextword.decoding.seam import Ask
from nextword.runtime.pace import MOST_GUESSES, Pace
from nextword.runtime.prefixes import PrefixTree

Pending = tuple[Ask, list[Any]]  # an ask, and as much of its answer as there is so far

KEPT_CONTEXTS = 4  # of old prefixes, beside the most that running jobs have needed


class Engine:
    def __init__(self, backend: Backend, cost: float, on_cpu: bool = False) -> None:
        """`on_cpu`, a row has the same bits in any batch, so guesses change no text; and unused slots cost nothing."""
        self.backend, self.cost, self.context = backend, cost, min(backend.context, backend.slots)
        self.share = backend.slots // 2  # the most slots to keep for one request, if it has several sequences
        self.rows_run = 0  # tokens that went through the model, which those found in the cache did not
        self._tree = PrefixTree(backend.slots, KEPT_CONTEXTS * self.context if on_cpu else backend.slots)
        self._on_cpu, self._pace, self._may_guess = on_cpu, Pace(), False

    def reserve(self, slots: int) -> None:
        self._tree.plenty = max(self._tree.plenty, slots + KEPT_CONTEXTS * self.context)

    def pass_seconds(self) -> list[float]:
        return self._pace.seconds() if self._may_guess else []

    def answer(self, pending: Sequence[Pending], most_rows: int | None = None) -> None:
        """Run one pass, and add to the answers as far as its rows and the slots go. The first ask always advances."""
        start = time.perf_counter()
        try:
            plan = self._plan(pending, min(most_rows or self.backend.max_rows, self.backend.max_rows))
            outputs = self.backend.forward([segment for segment, _ in plan])
        except BaseException:
            self._tree = PrefixTree(self.backend.slots, self._tree.plenty)  # it names slots that were never written
            raise
        if self._on_cpu:
            self._note(pending, [segment for segment, _ in plan], time.perf_counter() - start)
        rows, arrays = outputs.scores(), iter(outputs.states)
        for segment, answer in plan:
            self.rows_run += len(segment.tokens)
            answer.extend(islice(rows, segment.outputs) if segment.wants == "scores" else next(arrays))

    def _note(self, pending: Sequence[Pending], segments: list[Segment], seconds: float) -> None:
        """Only a lone stream with room in the cache may guess, and only its plain steps tell what guesses cost."""
        guesses = sum(ask.guess for ask, _ in pending)
        has_room = len(pending[0][0].tokens) + 2 + MOST_GUESSES <= self.backend.slots
        self._may_guess = len(pending) == 1 + guesses and has_room
        steps = [each for each in segments if len(each.tokens) == each.outputs == 1 and each.wants == "scores"]
        if self._may_guess and len(steps) == len(pending):
            self._pace.record(guesses, seconds)

    def _plan(self, pending: Sequence[Pending], rows: int) -> list[tuple[Segment, list[Any]]]:
        """Serve the asks in order, so that a new, long prompt takes only the rows that running ones leave."""
        tree, plan = self._tree, []
        tree.next_pass()
        for (_, tokens, last, wants, best, guess), answer in pending:
            if rows == 0:
                break
            node, ids = tree.find(tokens), tokens.ids
            cached, wanted = node.table.length, len(ids) - last + len(answer)  # the first position to return scores for
            start = min(cached, wanted)  # scores are not cached, so wanted positions run again
            slots = tree.grow(node, ids[cached : start + rows].tolist(), guess).table.values[: start + rows]
            if (end := len(slots)) > start:
                plan.append((Segment(ids[start:end].tolist(), slots, max(0, end - wanted), wants, best), answer))
                rows -= end - start
        return plan
