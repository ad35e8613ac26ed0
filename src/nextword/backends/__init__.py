"""A backend runs forward passes and holds their keys and values. It is told which slots to use, and keeps no books."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.seam import Scores, Wanted

Precision = Literal["full", "high", "fast"]
PROMISES: dict[Precision, float] = {"full": 0, "high": 1e-4, "fast": 2e-3}  # the most mean KL divergence from fp32


class Segment(NamedTuple):
    """The new tokens at the end of one sequence."""

    tokens: Sequence[int]
    slots: NDArray[np.int64]  # the cache slot of every position in the sequence; the last ones are to be written
    outputs: int  # how many of the last positions to return something for
    wants: Wanted = "scores"
    best: int = 0  # as in `Ask`


class Outputs(NamedTuple):
    logits: NDArray[np.float32]  # [outputs of all segments that want scores, vocabulary]
    normalizers: Sequence[float]  # [outputs]: the log of the sum of exp(logits)
    # For each other segment in turn: [outputs, width] hidden states, or [outputs, layers, heads, positions] attention.
    states: Sequence[NDArray[np.float32]] = ()
    # A backend that can do so cheaply also gives each output's `Scores.teams` and `Scores.best`.
    teams: NDArray[np.float32] | None = None
    best: Sequence[Sequence[int]] = ()

    def scores(self) -> Iterator[Scores]:
        teams = repeat(None) if self.teams is None else self.teams
        return map(Scores, self.logits, self.normalizers, teams, self.best or repeat(()), strict=False)

    def logprobs(self) -> NDArray[np.float32]:
        return self.logits - np.array(self.normalizers, np.float32)[:, None]


class Backend(Protocol):
    vocabulary: int
    context: int  # the most positions in a sequence
    slots: int  # in the cache; at least `context`
    max_rows: int  # the most new tokens in a pass

    def forward(self, segments: Sequence[Segment]) -> Outputs:
        """Run one flat batch.

        Each layer writes all its slots before it reads any, so a segment may build on another in the same pass.
        """
        ...
