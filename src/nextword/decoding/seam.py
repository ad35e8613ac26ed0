"""The seam between strategies and models.

A search is a generator. It yields a list of asks and is sent the scores that they want, in order, in one list. It
knows nothing of caches, batches, devices or text.
"""

from collections.abc import Generator, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.tokens import Tokens

Row = NDArray[np.float32]  # [vocabulary]
Wanted = Literal["scores", "hidden", "attention"]

TEAMS = 256  # a token's team is its id modulo this, which keeps the common tokens apart; its place is the quotient
# For each team: the probability of all its tokens, that of its likeliest, and the place of that one.
MASSES, LEADS, PLACES = SUMMARY = range(3)


class ModelRef(Protocol):
    """All that a strategy may know of a model."""

    @property
    def context(self) -> int: ...

    @property
    def cost(self) -> float:
        """The work of one pass, in a unit that models share."""

    def pass_seconds(self) -> list[float]:
        """What a pass takes with 0, 1, ... guesses, or nothing if none is welcome. It must not decide any result."""


class Ask(NamedTuple):
    model: ModelRef
    tokens: Tokens
    last: int = 1  # an answer is wanted after each of this many last tokens
    wants: Wanted = "scores"  # any other answer is a plain array
    best: int = 0  # how many of the highest logits a backend should rank for `Scores.best`, if it can
    guess: bool = False  # its last token may never be needed, so its slot in the cache is the first to be used again


class Scores(NamedTuple):
    """A model's opinion of the next token. A backend may add the last two, which spare a search from reading it all."""

    logits: Row
    normalizer: float  # the log of the sum of exp(logits)
    teams: NDArray[np.float32] | None = None  # [SUMMARY, TEAMS]
    best: Sequence[int] = ()  # the tokens with the highest logits, in order

    def logprob(self, token: int) -> float:
        return self.logits.item(token) - self.normalizer

    def logprobs(self) -> Row:
        return self.logits - np.float32(self.normalizer)


type Asking[T] = Generator[list[Ask], list[Scores], T]
type Search = Asking[list[Tokens]]  # its results, best first
