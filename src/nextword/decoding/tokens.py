"""Sequences that grow by one element in constant time, and can branch."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Alternatives = tuple[tuple[int, float], ...]  # the likeliest tokens at one position, with their log-probabilities

_UNWRITTEN = -1


class SharedArray:
    """An array of ids that never changes. Its extensions share its memory until two of them differ."""

    __slots__ = ("_memory", "length", "values")

    def __init__(self, memory: NDArray[np.int64], length: int) -> None:
        self._memory, self.length, self.values = memory, length, memory[:length]

    def plus(self, value: int, apart: bool = False) -> SharedArray:
        """`apart` makes a copy, which leaves the shared memory to an extension that is likelier to last."""
        memory, length = self._memory, self.length
        if apart or length == len(memory) or memory.item(length) not in (_UNWRITTEN, value):
            memory = np.empty(length + 16 + length // 8, np.int64)
            memory[:length], memory[length:] = self.values, _UNWRITTEN
        memory[length] = value
        return SharedArray(memory, length + 1)


class Tokens:
    """A prompt and the tokens generated after it. `then` makes a longer one, and leaves this one as it is."""

    __slots__ = ("__weakref__", "_ids", "alternatives", "generated", "ids", "logprob", "parent", "total")

    def __init__(self, prompt: Sequence[int] | NDArray[np.int64] | SharedArray) -> None:
        self._ids = prompt if isinstance(prompt, SharedArray) else SharedArray(np.array(prompt, np.int64), len(prompt))
        self.ids = self._ids.values
        self.parent: Tokens | None = None
        self.generated = 0
        self.logprob = 0.0  # the model's own, of the last token
        self.alternatives: Alternatives = ()
        self.total = 0.0  # what a search ranks by: the sum of its scores for the generated tokens

    def then(self, token: int, logprob: float = 0.0, alternatives: Alternatives = (), score: float = 0.0) -> Tokens:
        longer = Tokens(self._ids.plus(token))
        longer.parent, longer.generated, longer.total = self, self.generated + 1, self.total + score
        longer.logprob, longer.alternatives = logprob, alternatives
        return longer

    def perhaps(self, token: int) -> Tokens:
        """A longer one that is only to be asked about."""
        longer = Tokens(self._ids.plus(token, apart=True))
        longer.parent = self
        return longer

    def __len__(self) -> int:
        return self._ids.length

    @property
    def last(self) -> int:
        return self.ids.item(-1)

    @property
    def new_ids(self) -> list[int]:
        return list(self.ids[len(self) - self.generated :].tolist())

    def lineage(self) -> Iterator[Tokens]:
        """This sequence, then each shorter one that it grew from, back to the prompt."""
        tokens: Tokens | None = self
        while tokens is not None:
            yield tokens
            tokens = tokens.parent
