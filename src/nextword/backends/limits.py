"""What the transformer backends agree on: the size of the cache, and which passes they refuse."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextword.backends import Backend, Segment
from nextword.errors import NextwordError

# The cache holds 64 full contexts, within the first size; it grows toward the second to hold one.
CACHE_CONTEXTS, CACHE_BYTES, MOST_CACHE_BYTES = 64, 2**30, 2**32


class NotFiniteError(NextwordError):
    def __init__(self, cause: str = "its weights are damaged or its training diverged") -> None:
        super().__init__(f"The model's output is not a number: {cause}.")


def context_and_slots(context: int, slot_bytes: int) -> tuple[int, int]:
    context = min(context, MOST_CACHE_BYTES // slot_bytes)
    return context, max(context, min(CACHE_CONTEXTS * context, CACHE_BYTES // slot_bytes))


def check_pass(backend: Backend, segments: Sequence[Segment]) -> NDArray[np.int64]:
    """Return the checked slot tables, end to end.

    An index out of range would corrupt memory in a CPU kernel, and end all use of a GPU in this process.
    """
    for tokens, slots, outputs, *_ in segments:
        if not (0 <= outputs <= len(tokens) <= len(slots) <= backend.context and tokens):
            raise ValueError("A segment must have new tokens, a slot for each, and fit the context.")
        if min(tokens) < 0 or max(tokens) >= backend.vocabulary:
            raise ValueError("A pass has a token outside the vocabulary.")
    tables = np.concatenate([segment.slots for segment in segments], dtype=np.int64)
    rows = sum(len(segment.tokens) for segment in segments)
    if rows > backend.max_rows or tables.view(np.uint64).max() >= backend.slots:
        raise ValueError("A pass has too many rows, or names a slot outside the cache.")
    return tables
