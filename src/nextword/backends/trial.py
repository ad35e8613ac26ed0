"""Try a number format on a model's own samples, which need no text to be shipped and suit any vocabulary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextword.backends import Backend, Segment
from nextword.backends.limits import NotFiniteError


@dataclass(frozen=True)
class Trial:
    texts: NDArray[np.int64]  # [texts, positions]
    logprobs: NDArray[np.float32]  # [texts, positions, vocabulary]: the exact model's, after each token

    def divergence(self, backend: Backend) -> float:
        """The mean KL divergence of `backend` from the exact model; infinite if it overflows."""
        total = 0.0
        for text, expected in zip(self.texts.tolist(), self.logprobs, strict=True):
            try:
                found = backend.forward([Segment(text, np.arange(len(text)), len(text))]).logprobs()
            except NotFiniteError:
                return math.inf
            total += float(np.sum(np.exp(expected) * (expected - found), dtype=np.float64))
        return total / self.texts.size


def sample_trial(exact: Backend, count: int, length: int, after_first: Callable[[], None] = lambda: None) -> Trial:
    """Seeded texts, as many and as long as fit. Each pass is one position of them all; `after_first` follows pass 0."""
    length = min(length, exact.context)
    count = min(count, exact.slots // length)
    random = np.random.default_rng(0)
    tokens = np.empty((count, length + 1), np.int64)
    tokens[:, 0] = random.integers(exact.vocabulary, size=count)  # random starts lead to code and other languages too
    logprobs = np.empty((count, length, exact.vocabulary), np.float32)
    slots = np.arange(count * length).reshape(count, length)
    for at in range(length):
        segments = [Segment([tokens[i, at]], slots[i, : at + 1], 1) for i in range(count)]
        logprobs[:, at] = exact.forward(segments).logprobs()
        mass = np.exp(logprobs[:, at]).cumsum(axis=1)
        tokens[:, at + 1] = (mass < random.random((count, 1)) * mass[:, -1:]).sum(axis=1)
        if at == 0:
            after_first()
    return Trial(tokens[:, :length], logprobs)
