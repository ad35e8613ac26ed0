"""Beam search: keep the few best sequences at each length."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nextword.decoding.filters import Ranked
from nextword.decoding.seam import Ask, Asking, Scores, Search
from nextword.decoding.task import Strategy, Task, dead_end
from nextword.decoding.tokens import Tokens
from nextword.errors import check_number

MAX_WIDTH = 4096
MAX_LENGTH_PENALTY = 20
TRACED = 8  # of the candidates that each step prunes

# For each beam: the model's scores, and a call for its best next tokens, with what each would add to its total. That
# call is told how many are wanted, and the least gain that is of use.
Judged = Iterable[tuple[Scores, Callable[[int, float], Ranked]]]
Judge = Callable[[Task, list[Tokens]], Asking[Judged]]


class Candidate(NamedTuple):
    """One beam and one more token. The best sorts first."""

    cost: float  # minus its total
    beam: int
    token: int
    gain: float
    scores: Scores


def normalized(total: float, length: int, length_penalty: float) -> float:
    """What a finished sequence is ranked by. With no penalty, short ones win, since every token lowers the total."""
    return total / math.pow(max(length, 1), length_penalty)


def check_length_penalty(length_penalty: float) -> None:
    check_number("length_penalty", length_penalty, -MAX_LENGTH_PENALTY, MAX_LENGTH_PENALTY)


@dataclass(frozen=True)
class Beam(Strategy):
    width: int
    length_penalty: float = 1.0

    ranks = True

    def __post_init__(self) -> None:
        check_number("The beam width", self.width, 1, MAX_WIDTH, whole=True)
        check_length_penalty(self.length_penalty)

    @property
    def most_results(self) -> int:
        return self.width

    def footprint(self, new_tokens: int) -> int:
        return self.width * new_tokens

    def search(self, task: Task) -> Search:
        return self.search_by(partial(_likelihood, task.needed(self.width + TRACED * (task.trace is not None))), task)

    def search_by(self, judge: Judge, task: Task) -> Search:
        live: list[Tokens] = [task.prompt]  # in the order of their ids, which settles ties
        finished: list[Tokens] = []
        while beams := live:
            room = self.width - len(finished)  # a finished beam keeps its place, so width 1 is greedy
            shown = room if task.trace is None else room + TRACED
            candidates = _best_candidates(beams, (yield from judge(task, beams)), shown)
            live = []
            for _, beam, token, gain, scores in sorted(candidates[:room], key=lambda kept: (kept.beam, kept.token)):
                longer = task.extend(beams[beam], token, scores, gain)
                ended = task.stop.reached(longer)
                (finished if ended else live).append(longer)
                task.emit("finished" if ended else "kept", beams[beam], token, total=longer.total)
            for pruned in candidates[room:]:
                task.emit("pruned", beams[pruned.beam], pruned.token, total=-pruned.cost)
            if len(live) == 1 and not finished:
                task.settled = live[0]
        if not finished:
            raise dead_end()
        finished.sort(key=lambda beam: (-normalized(beam.total, beam.generated, self.length_penalty), beam.new_ids))
        return finished[: task.results]


def _likelihood(needed: int, task: Task, beams: list[Tokens]) -> Asking[Judged]:
    answers = yield [Ask(task.model, beam, best=needed) for beam in beams]
    return ((scores, partial(task.best, beam, scores)) for beam, scores in zip(beams, answers, strict=True))


def _best_candidates(beams: list[Tokens], judged: Judged, count: int) -> list[Candidate]:
    """The floor rises as good candidates turn up. Without it, the work would grow with the square of the width."""
    candidates: list[Candidate] = []
    floor = -math.inf
    for index, (beam, (scores, best)) in enumerate(zip(beams, judged, strict=True)):
        for token, gain in best(count, floor - beam.total):
            candidates.append(Candidate(-(beam.total + gain), index, token, gain, scores))
        if len(candidates) >= 2 * count:
            candidates = sorted(candidates)[:count]
            floor = -candidates[-1].cost
    return sorted(candidates)[:count]
