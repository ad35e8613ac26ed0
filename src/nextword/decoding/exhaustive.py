"""Exhaustive search: the provably best sequence, by best-first branch and bound."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from nextword.decoding.beam import check_length_penalty, normalized
from nextword.decoding.seam import Ask, Scores, Search
from nextword.decoding.task import Strategy, Task, dead_end
from nextword.decoding.tokens import Alternatives, Tokens
from nextword.errors import NextwordError, check_number

AT_ONCE = 24  # branches opened in one pass, which costs little more than opening one
MAX_BUDGET = 1_000_000
TRACED = 16  # of the branches of each length that were never opened


class Branch(NamedTuple):
    """A sequence in the queue. It becomes `Tokens` only if it leaves, which few do."""

    cost: float  # minus the best score that it could still reach
    ids: tuple[int, ...]
    parent: Tokens
    step: tuple[float, Alternatives, float]  # the rest of `Tokens.then`'s arguments

    @property
    def total(self) -> float:
        return self.parent.total + self.step[-1]


class Frontier:
    """The branches not yet opened, best first. It keeps about `room`, and remembers the best that it dropped."""

    def __init__(self, room: int) -> None:
        self.room, self.overfull = room, room + room // 2 + 1
        self.queue: list[Branch] = []
        self.dropped: Branch | None = None

    def add(self, branches: Iterable[Branch]) -> None:
        for branch in branches:
            heapq.heappush(self.queue, branch)
        if len(self.queue) >= self.overfull:
            self.queue.sort()
            self.dropped = min(self.queue[self.room], self.dropped or self.queue[self.room])
            del self.queue[self.room :]

    def leader(self) -> Branch | None:
        """The best branch of all, unless that is one that was dropped."""
        return self.queue[0] if self.queue and (not self.dropped or self.queue[0] < self.dropped) else None

    def likeliest(self, count: int) -> Iterator[Branch]:
        """Up to `count` branches of each length."""
        ranked = sorted(self.queue, key=lambda branch: (len(branch.ids), -branch.total, branch.ids))
        for _, branches in groupby(ranked, lambda branch: len(branch.ids)):
            yield from islice(branches, count)


@dataclass(frozen=True)
class Exhaustive(Strategy):
    """No token raises a total, so a sequence's total so far bounds the score of all that start with it.

    Branches are opened in the order of that bound. A finished sequence that leads the queue therefore beats them all.
    """

    length_penalty: float = 1.0
    budget: int = 10_000  # model calls

    ranks = True

    def __post_init__(self) -> None:
        check_length_penalty(self.length_penalty)
        check_number("budget", self.budget, 1, MAX_BUDGET, whole=True)

    def footprint(self, new_tokens: int) -> int:
        return self.budget

    def search(self, task: Task) -> Search:
        # The budget pays for opening so many branches, and each of those has one that ends in the stop token.
        frontier = Frontier(2 * self.budget + task.results)
        found: list[Tokens] = []
        opening, calls = [task.prompt], 0
        while opening and (calls := calls + len(opening)) <= self.budget:
            answers = yield [Ask(task.model, tokens) for tokens in opening]
            for tokens, scores in zip(opening, answers, strict=True):
                frontier.add(self._children(task, tokens, scores, frontier))
            opening = self._take(task, frontier, found, min(AT_ONCE, max(1, self.budget - calls)))
        if opening or (frontier.dropped and len(found) < task.results):
            raise self._refusal(task)
        if not found:
            raise dead_end()
        for branch in frontier.likeliest(TRACED) if task.trace is not None else []:
            task.emit("pruned", branch.parent, branch.ids[-1], total=branch.total, bound=-branch.cost)
        task.statistics["model_calls"] = calls
        return found

    def _children(self, task: Task, tokens: Tokens, scores: Scores, frontier: Frontier) -> Iterator[Branch]:
        """All the branches from `tokens` that could matter."""
        alternatives, ids = task.likeliest(scores), tuple(tokens.new_ids)
        shortest, longest = tokens.generated + 1, task.stop.most
        kindest = math.pow(longest if self.length_penalty > 0 else shortest, self.length_penalty)
        floor = -frontier.dropped.cost * kindest - tokens.total - 1e-4 if frontier.dropped else -math.inf
        # At full length, only the best can be results. Before it, one that is left out ranks below one that is dropped.
        for token, gain in task.best(tokens, scores, task.results if shortest == longest else frontier.overfull, floor):
            step = scores.logprob(token), alternatives, gain
            yield Branch(-(tokens.total + gain) / kindest, (*ids, token), tokens, step)

    def _take(self, task: Task, frontier: Frontier, found: list[Tokens], most: int) -> list[Tokens]:
        """Take the branches to open next, and move finished sequences that lead the queue to `found`."""
        opening: list[Tokens] = []
        while len(opening) < most and len(found) < task.results and (branch := frontier.leader()):
            tokens = branch.parent.then(branch.ids[-1], *branch.step)
            score = normalized(tokens.total, tokens.generated, self.length_penalty)
            if not task.stop.reached(tokens):
                opening.append(tokens)
                task.emit("kept", branch.parent, tokens.last, total=tokens.total, bound=-branch.cost)
            elif -score > branch.cost:  # it stopped short of its bound, so it queues again at its real score
                heapq.heapreplace(frontier.queue, branch._replace(cost=-score))
                continue
            elif opening:  # those may yet lead to something better
                break
            else:
                found.append(tokens)
                task.emit("finished", branch.parent, tokens.last, total=tokens.total)
            heapq.heappop(frontier.queue)
        return opening

    def _refusal(self, task: Task) -> NextwordError:
        return NextwordError(
            f"Exhaustive search over {task.stop.most} tokens needs more than its budget of {self.budget:,} model "
            "calls. Ask for fewer tokens (--max-new-tokens 4), or use beam search (--beams 8)."
        )
