"""The tokenizer of a table model: a listed word is a token."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from nextword.errors import NextwordError
from nextword.text.tokenizer import Tokenizer, check_token


@dataclass(frozen=True)
class _Spacer:
    words: Sequence[str]
    started: bool

    def push(self, token: int) -> tuple[_Spacer, str]:
        check_token(token)
        if token >= len(self.words):
            return self, ""
        return _Spacer(self.words, True), " " * self.started + self.words[token]

    def flush(self) -> str:
        return ""


class WordTokenizer(Tokenizer):
    def __init__(self, words: Sequence[str]) -> None:
        self._words = [normalize("NFC", word) for word in words]  # editors differ in how they store an accent
        self._ids = {word: token for token, word in enumerate(self._words)}
        if len(self._ids) < len(words):
            twice = next(word for token, word in enumerate(self._words) if self._ids[word] != token)
            raise NextwordError(f"{twice!r} is listed twice.")
        self.size = self.start_token = len(words)  # the start is no word, so it can never be generated

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        try:
            return [self._ids[word] for word in normalize("NFC", text).split()]
        except KeyError as error:
            known = ", ".join(self._words[:20]) + (", ..." if self.size > 20 else "")
            raise NextwordError(f"{error.args[0][:80]!r} is not in the table's vocabulary: {known}.") from None

    def encode_joined(self, context: str, text: str) -> tuple[list[int], list[int]]:
        return self.encode(context), self.encode(text)  # a word cannot straddle the join

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.decode([token]) for token in ids]

    def continuation(self, prompt_ids: Sequence[int]) -> _Spacer:
        return _Spacer(self._words, any(token < self.size for token in prompt_ids))
