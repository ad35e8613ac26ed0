"""Try a number format on a model's own samples, which need no text to be shipped and suit any vocabulary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextword.backends import Backend, Segment
from nextword.backends.limits import NotFiniteError
from nextword.decoding.chance import Chance


@dataclass(frozen=True)
class Trial:
    texts: NDArray[np.int64]  # [texts, positions]
    logprobs: NDArray[np.float32]  # [texts, positions, vocabulary]: the exact model's, after each token

    def divergence(self, backend: Backend) -> float:
        """The mean KL divergence of `backend` from the exact model; infinite if it overflows."""
        return float(np.mean(self.divergences(backend)))

    def divergences(self, backend: Backend) -> list[float]:
        """The same for each text."""
        try:
            pairs = zip(self.logprobs, (_logprobs(backend, text) for text in self.texts), strict=True)
            return [float(np.sum(np.exp(p) * (p - q), dtype=np.float64)) / len(p) for p, q in pairs]
        except NotFiniteError:
            return [math.inf]


def _logprobs(backend: Backend, text: NDArray[np.int64]) -> NDArray[np.float32]:
    return backend.forward([Segment(text.tolist(), np.arange(len(text)), len(text))]).logprobs()


def repeating_trial(exact: Backend, count: int, length: int) -> Trial:
    """Texts of one token each, like rules or unknown characters. Errors repeat along them, and do not average out."""
    texts = np.random.default_rng(0).integers(exact.vocabulary, size=(count, 1)).repeat(min(length, exact.context), 1)
    return Trial(texts, np.stack([_logprobs(exact, text) for text in texts]))


def sample_trial(exact: Backend, count: int, length: int, after_first: Callable[[], None] = lambda: None) -> Trial:
    """Seeded texts, as many and as long as fit. Each pass is one position of them all; `after_first` follows pass 0."""
    length = min(length, exact.context)
    count = min(count, exact.slots // length)
    tokens = np.empty((count, length + 1), np.int64)
    # Random starts lead to code and other languages too.
    tokens[:, 0] = np.random.default_rng(0).integers(exact.vocabulary, size=count)
    logprobs = np.empty((count, length, exact.vocabulary), np.float32)
    slots = np.arange(count * length).reshape(count, length)
    chances = [Chance(str(i)) for i in range(count)]
    for at in range(length):
        segments = [Segment([tokens[i, at]], slots[i, : at + 1], 1) for i in range(count)]
        logprobs[:, at] = exact.forward(segments).logprobs()
        tokens[:, at + 1] = [chance.draw(at, np.exp(logprobs[i, at])) or 0 for i, chance in enumerate(chances)]
        if at == 0:
            after_first()
    return Trial(tokens[:, :length], logprobs)
