"""The distribution that one token is drawn from.

Working it out takes several passes over the vocabulary. Where a backend's summary gives the same answer, it is used.
Top-p would take a sort as well. So its token is drawn from all of them, and drawn again if it is outside the nucleus,
which leaves the same distribution.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nextword.decoding.chance import Chance, winning_team, winning_token
from nextword.decoding.seam import LEADS, MASSES, TEAMS, Row, Scores
from nextword.decoding.task import Task, dead_end
from nextword.decoding.tokens import Tokens
lazy from nextword.decoding.sampling import Sample

FEW = 256  # tokens that are quicker to weigh on their own than within a whole row
TRIES = 3  # to draw a token of the nucleus, before it is worked out
ROUNDING = 1e-4  # more than two ways of working out a share can differ by


class Choice:
    def __init__(self, sample: Sample, task: Task, tokens: Tokens, scores: Scores) -> None:
        self._sample, self._task, self._tokens, self._scores = sample, task, tokens, scores
        self._top_p = 1 if sample.top_p is None else sample.top_p
        self._tries = 0 if sample.choices or sample.min_p else TRIES
        self._is_raw = (
            sample.temperature == 1 and task.unpenalized
        )  # the model's own, but for barred tokens and filters
        self._barred = task.stop.barred(tokens)

    @cached_property
    def weights(self) -> Row:
        sample, task, scores = self._sample, self._task, self._scores
        if not (sample.choices and sample.choices <= FEW):
            return sample.weights(task.logprobs(self._tokens, scores))
        weights = np.zeros_like(scores.logits)
        if best := dict(sorted(task.best(self._tokens, scores, sample.choices))):
            weights[list(best)] = sample.weights(np.array(list(best.values()), np.float32))
        return weights

    @property
    def probabilities(self) -> Row:
        probabilities: Row = self.weights / (self.weights.sum() or 1)
        return probabilities

    def probability(self, token: int) -> float:
        if self._is_raw and self._tries and self._top_p == 1 and token not in self._barred:
            allowed = 1 - self._barred_share()
            if allowed > 0.5:  # much less, and that difference is mostly rounding
                return math.exp(self._scores.logprob(token)) / allowed
        return float(self.weights[token] / (self.weights.sum() or 1))

    def draw(self, chance: Chance) -> int | None:
        """None if no token is allowed."""
        if self._sample.choices == 1:
            return next((token for token, _ in self._task.best(self._tokens, self._scores, 1)), None)
        for _ in range(self._tries):
            token = self._draw_unfiltered(chance)
            if token is None or self._top_p == 1 or self._is_in_nucleus(token):
                return token
            chance = chance.another
        return chance.draw(self._tokens.generated, self.weights)

    def choose(self) -> int:
        return chosen(self._task, self._tokens, self.draw(self._task.chance), lambda: self.weights)

    @cached_property
    def _unfiltered(self) -> Row:
        return self._sample.unfiltered(self._task.logprobs(self._tokens, self._scores))

    def _barred_share(self) -> float:
        return sum(math.exp(self._scores.logprob(token)) for token in self._barred)

    def _draw_unfiltered(self, chance: Chance) -> int | None:
        logits, normalizer, teams, _ = self._scores
        if self._is_raw and teams is not None:
            times = chance.times(self._tokens.generated, len(logits))
            team = winning_team(teams[MASSES], times)
            # A team that loses with a barred token also loses without it, so only a winner is in doubt.
            if all(token % TEAMS != team for token in self._barred):
                return winning_token(team, np.exp(logits[team::TEAMS] - normalizer), times)
        return chance.draw(self._tokens.generated, self._unfiltered)

    def _is_in_nucleus(self, token: int) -> bool:
        """It is if the likelier tokens' share is under p. Rivals are those, the token itself, and any near tie."""
        logits, normalizer, teams, _ = self._scores
        if self._is_raw:
            own, doubt = math.exp(self._scores.logprob(token)), ROUNDING + self._barred_share()
            if teams is not None and teams[MASSES] @ (teams[LEADS] >= own * (1 - ROUNDING)) - own + doubt < self._top_p:
                return True
            rivals = np.exp(logits.compress(logits >= logits[token] - ROUNDING) - np.float64(normalizer))
        else:
            weights, total = self._unfiltered, self._unfiltered.sum()
            own, doubt, rivals = weights[token] / total, ROUNDING, weights.compress(weights >= weights[token]) / total
        if rivals.sum() - own + doubt < self._top_p:
            return True
        return bool(rivals @ (rivals > own * (1 + ROUNDING)) - doubt <= self._top_p and self.weights[token] > 0)


def chosen(task: Task, tokens: Tokens, token: int | None, weigh: Callable[[], Row]) -> int:
    """Take a token that was drawn to follow `tokens`, and trace it."""
    if token is None:
        raise dead_end()
    if task.trace is not None:
        weights = weigh()
        share = float(weights[token] / weights.sum())
        task.emit("chosen", tokens, token, probability=share, candidates=int(np.count_nonzero(weights)))
    return token
