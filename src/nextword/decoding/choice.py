"""The distribution that one token is drawn from.

Working it out takes several passes over the vocabulary. Where a backend's summary gives the same answer, it is used.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from nextword.decoding.chance import Chance, winning_team, winning_token
from nextword.decoding.seam import MASSES, TEAMS, Row, Scores
from nextword.decoding.task import Task, dead_end
from nextword.decoding.tokens import Tokens

if TYPE_CHECKING:
    from nextword.decoding.sampling import Sample

FEW = 256  # tokens that are quicker to weigh on their own than within a whole row


class Choice:
    def __init__(self, sample: "Sample", task: Task, tokens: Tokens, scores: Scores) -> None:
        self._sample, self._task, self._tokens, self._scores = sample, task, tokens, scores
        self._is_raw = sample.is_plain and task.unpenalized  # the model's own, but for the barred tokens
        self._weights: Row | None = None

    @property
    def weights(self) -> Row:
        if self._weights is None:
            self._weights = self._weigh()
        return self._weights

    @property
    def probabilities(self) -> Row:
        probabilities: Row = self.weights / (self.weights.sum() or 1)
        return probabilities

    def probability(self, token: int) -> float:
        barred, logprob = self._task.stop.barred(self._tokens), self._scores.logprob
        if self._is_raw and token not in barred:
            allowed = 1 - sum(math.exp(logprob(each)) for each in barred)
            if allowed > 0.5:  # much less, and that difference is mostly rounding
                return math.exp(logprob(token)) / allowed
        return float(self.weights[token] / (self.weights.sum() or 1))

    def draw(self, chance: Chance) -> int | None:
        """None if no token is allowed."""
        task, tokens, scores = self._task, self._tokens, self._scores
        if self._sample.choices == 1:
            return next((token for token, _ in task.best(tokens, scores, 1)), None)
        if self._is_raw and scores.teams is not None:
            times = chance.times(tokens.generated, len(scores.logits))
            team = winning_team(scores.teams[MASSES], times)
            # A team that loses with a barred token also loses without it, so only a winner is in doubt.
            if all(token % TEAMS != team for token in task.stop.barred(tokens)):
                return winning_token(team, np.exp(scores.logits[team::TEAMS] - scores.normalizer), times)
        return chance.draw(tokens.generated, self.weights)

    def choose(self) -> int:
        return chosen(self._task, self._tokens, self.draw(self._task.chance), lambda: self.weights)

    def _weigh(self) -> Row:
        sample, task, scores = self._sample, self._task, self._scores
        if not (sample.choices and sample.choices <= FEW):
            return sample.weights(task.logprobs(self._tokens, scores))
        weights = np.zeros_like(scores.logits)
        if best := dict(sorted(task.best(self._tokens, scores, sample.choices))):
            weights[list(best)] = sample.weights(np.array(list(best.values()), np.float32))
        return weights


def chosen(task: Task, tokens: Tokens, token: int | None, weigh: Callable[[], Row]) -> int:
    """Take a token that was drawn to follow `tokens`, and trace it."""
    if token is None:
        raise dead_end()
    if task.trace is not None:
        weights = weigh()
        share = float(weights[token] / weights.sum())
        task.emit("chosen", tokens, token, probability=share, candidates=int(np.count_nonzero(weights)))
    return token
