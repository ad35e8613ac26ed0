"""Sampling, and greedy decoding as its limit: choose each token once and never look back."""

from dataclasses import dataclass, field

import numpy as np

from nextword.decoding.chance import Chance
from nextword.decoding.choice import Choice
from nextword.decoding.filters import best, nucleus, only, tempered
from nextword.decoding.foresight import Foresight
from nextword.decoding.seam import ModelRef, Row, Search
from nextword.decoding.task import Strategy, Task
from nextword.errors import check_number


@dataclass(frozen=True)
class Sample(Strategy):
    """Draw from the model's distribution after temperature, top-k, top-p and min-p, in that order."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, 0)
        if self.top_k is not None:
            check_number("top_k", self.top_k, 1, whole=True)
        for name, share in ("top_p", self.top_p), ("min_p", self.min_p):
            if share is not None:
                check_number(name, share, 0, 1)

    @property
    def choices(self) -> int | None:
        """How many of the best tokens have a chance, if that is limited."""
        return self.top_k if self.temperature else 1

    def unfiltered(self, logprobs: Row) -> Row:
        """The distribution at this temperature, scaled so that the best token weighs 1. All 0 if none is allowed."""
        top = logprobs.argmax()
        if self.temperature == 0 or logprobs[top] == -np.inf:
            weights = np.zeros_like(logprobs)
            weights[top] = logprobs[top] > -np.inf
            return weights
        weights = tempered(logprobs, self.temperature)
        return np.exp(weights, out=weights)

    def weights(self, logprobs: Row) -> Row:
        """The same after the filters: the distribution to draw from."""
        weights = self.unfiltered(logprobs)
        if self.top_k is not None and self.top_k < len(weights):
            weights = only(weights, best(logprobs, self.top_k))
        if self.top_p is not None and self.top_p < 1 and weights.any():
            weights = only(weights, nucleus(weights, self.top_p))
        if self.min_p:
            weights *= weights >= self.min_p * (1 - 1e-6)  # a ratio of exactly min_p stays, however it was rounded
        return weights

    def search(self, task: Task) -> Search:
        tokens, foresight = task.prompt, self.foresight(task, task.model, task.chance)
        while not task.stop.reached(tokens):
            scores = yield from foresight.scores(tokens)
            task.settled = tokens = task.extend(tokens, Choice(self, task, tokens, scores).choose(), scores)
        return [tokens]

    def foresight(self, task: Task, model: ModelRef, chance: Chance) -> Foresight:
        return Foresight(model, task.stop, chance, self.temperature, task.needed(self.choices) if self.choices else 0)


@dataclass(frozen=True)
class Greedy(Sample):
    """Always take the likeliest token."""

    temperature: float = field(default=0.0, init=False, repr=False)
    top_k: None = field(default=None, init=False, repr=False)
    top_p: None = field(default=None, init=False, repr=False)
    min_p: None = field(default=None, init=False, repr=False)

    @property
    def most_results(self) -> int:
        return 1
