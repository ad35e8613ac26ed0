"""What every tokenizer offers, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol, Self

import tokenizers

from nextword.errors import NextwordError

MAX_CHARACTERS = 10_000_000  # of a text that is tokenized whole, which takes about 180 bytes for each

SPARSE_SIZE = 2**16  # in a larger vocabulary, at most half of the ids may be left out


class Decoder(Protocol):
    """A point in the decoding of a stream of tokens. It never changes, so a search may branch from it."""

    def push(self, token: int) -> tuple[Self, str]:
        """The state after `token`, and the text that has become certain."""

    def flush(self) -> str:
        """The text that is still held back, for when no more tokens will come."""


class Tokenizer(ABC):
    """Text to token ids and back. Safe to call from several threads."""

    size: int  # one more than the highest id; a vocabulary may leave lower ones out
    start_token: int | None  # stands for an empty prompt
    before: Sequence[int] = ()  # the ids that `encode` puts around every text
    after: Sequence[int] = ()

    @abstractmethod
    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        """The ids of `text`. The spelling of a special token is ordinary text unless `special_tokens` is set."""

    @abstractmethod
    def encode_joined(self, context: str, text: str) -> tuple[list[int], list[int]]:
        """`encode(context + text)`, cut before the first token that reaches into `text`."""

    @abstractmethod
    def pieces(self, ids: Sequence[int]) -> list[str]:
        """A readable string for each id."""

    @abstractmethod
    def continuation(self, prompt_ids: Sequence[int]) -> Decoder:
        """A decoder whose text reads on from the prompt's."""

    def encode_bare(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text without `before` and `after`, on all cores where the tokenizer can use them."""
        return [self.encode(text) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, special tokens included. An id at or past `size` has none."""
        decoder, parts = self.continuation([]), []
        for token in ids:
            decoder, text = decoder.push(token)
            parts.append(text)
        return "".join(parts) + decoder.flush()


class StoredTokenizer(Tokenizer):
    """One whose vocabulary the `tokenizers` library holds."""

    _backend: tokenizers.Tokenizer

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        """Found only if it is needed, since listing the vocabulary would slow every start."""
        ids: list[int] = list(self._backend.get_vocab().values())
        size = max(ids, default=-1) + 1
        if size > max(2 * len(ids), SPARSE_SIZE):  # a model would be given a row for every id in the gap
            raise NextwordError(
                f"The tokenizer is damaged: it has {len(ids):,} tokens, but one has the id {size - 1:,}. "
                "Download or copy its files again."
            )
        return size


def check_encodable(*parts: str) -> None:
    """Refuse a text, given in parts, that would fill the memory before anything could count its tokens."""
    if (size := sum(map(len, parts))) > MAX_CHARACTERS:
        raise NextwordError(
            f"The text has {size:,} characters, and the limit for one text is {MAX_CHARACTERS:,}. Shorten it or split "
            "it. `eval` measures a file of any size."
        )
    for part in parts:
        check_text(part)


def check_text(text: str) -> None:
    """Refuse a lone surrogate, which is how Python passes on a command-line byte that is not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise NextwordError(
            f"The text is not valid Unicode: character {error.start + 1} is a lone surrogate "
            f"(U+{ord(text[error.start]):04X}). Remove it, or convert the text to UTF-8."
        ) from None


def check_token(token: int) -> None:
    if token < 0:
        raise NextwordError(f"Token id {token} is negative. Ids count from 0.")
