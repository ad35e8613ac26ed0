"""Two tokens from one pass, with no draft model and no change to the text.

One stream is bound by reading the weights, so a few more rows in a pass cost little. Beside the newest token, they run
guesses at the next one. If one of them is then drawn, the scores that follow it are already there.

A guess comes from the model's earlier predictions, above all those after the same token. It runs the same race as the
real draw will, and so often wins the same way. Nothing that is drawn depends on a guess.
"""

from collections import defaultdict, deque
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.chance import TEAMS, times
from nextword.decoding.penalties import repeats
from nextword.decoding.seam import Ask, Asking, Row, Scores
from nextword.decoding.task import Task
from nextword.decoding.tokens import Tokens

FIRST_RATES = (0.16, 0.08, 0.04)  # how often GPT-2's first, second and third guess are right at temperature 1
FIRST_TRIES = 20  # the evidence that those count for
SECONDS_TO_GUESS = 1e-4  # the work that is done here for each row
FLOOR = -7.0  # the lowest log-probability that is remembered
REMEMBERED = 3  # predictions after each token
USUAL, NEARBY, COPIED = 0.3, 0.1, 0.2  # the votes of all predictions so far, of the last guesses, and of the text


class Likely(NamedTuple):
    ids: NDArray[np.int64]
    chances: Row


class Foresight:
    def __init__(self, task: Task, temperature: float, best: int) -> None:
        self._task, self._best, self._greed = task, best, 1 / max(temperature, 1e-3)
        self._asked: Tokens | None = None
        self._ready: dict[int, Scores] = {}  # after those tokens and each guess
        self._after: dict[int, deque[Likely]] = defaultdict(lambda: deque(maxlen=REMEMBERED))
        self._nearby: list[Likely] = []
        self._usual, self._seen = np.zeros(0, np.float32), 0  # the sum of the predictions, in whole rows of teams
        self._tries = [FIRST_TRIES for _ in FIRST_RATES]
        self._hits = [FIRST_TRIES * rate for rate in FIRST_RATES]

    def scores(self, tokens: Tokens) -> Asking[Scores]:
        """The scores after `tokens`, with no pass if they are those of the last call and one of its guesses."""
        task, ready = self._task, self._ready if tokens.parent is self._asked else {}
        for rank, guess in enumerate(ready):
            self._tries[rank] += 1
            self._hits[rank] += guess == tokens.last
        if ready and tokens.last in ready:
            return ready[tokens.last]

        seconds = task.model.pass_seconds() if 0 < tokens.generated < task.stop.most - 1 else []
        guesses = self._guess(tokens, self._count(seconds)) if seconds and self._seen else []
        extra = [Ask(task.model, tokens.perhaps(guess), best=self._best, guess=True) for guess in guesses]
        answers = yield [Ask(task.model, tokens, best=self._best), *extra]
        self._asked, self._ready = tokens, dict(zip(guesses, answers[1:], strict=True))
        if seconds:
            self._remember([tokens.last, *guesses], answers)
        return answers[0]

    def _count(self, seconds: list[float]) -> int:
        """The number of guesses that should give most tokens a second."""
        tokens = accumulate((hits / tries for hits, tries in zip(self._hits, self._tries, strict=True)), initial=1.0)
        costs = (taken + (count + 1) * SECONDS_TO_GUESS for count, taken in enumerate(seconds))
        rates = [gain / cost for gain, cost in zip(tokens, costs, strict=True)]
        return rates.index(max(rates))

    def _remember(self, lasts: list[int], answers: list[Scores]) -> None:
        own, *self._nearby = predictions = [_likely(scores) for scores in answers]
        for last, prediction in zip(lasts, predictions, strict=True):
            self._after[last].append(prediction)
        if not self._seen:
            self._usual = np.zeros(-(-len(answers[0].logits) // TEAMS) * TEAMS, np.float32)
        self._usual[own.ids] += own.chances
        self._seen += 1

    def _guess(self, tokens: Tokens, count: int) -> list[int]:
        if count == 0:
            return []
        votes = self._usual * (USUAL / self._seen)
        for weight, predictions in (1, self._after[tokens.last]), (NEARBY, self._nearby):
            for ids, chances in predictions:
                votes[ids] += weight * chances
        votes[tokens.ids[repeats(tokens.ids, 1)[-REMEMBERED:]]] += COPIED
        teams = votes.reshape(-1, TEAMS)
        finishes = np.log(times(self._task.key(tokens))) - self._greed * np.log(teams.max(axis=0) + 1e-30)
        guesses = (team + TEAMS * int(teams[:, team].argmax()) for team in finishes.argsort()[:count].tolist())
        return [guess for guess in guesses if votes[guess]]


def _likely(scores: Scores) -> Likely:
    ids = np.flatnonzero(scores.logits > scores.normalizer + FLOOR)
    return Likely(ids, np.exp(scores.logits[ids] - scores.normalizer))
