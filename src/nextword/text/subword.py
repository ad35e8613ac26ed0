"""Byte-level and SentencePiece-style tokenizers, which the `tokenizers` library runs as their files describe."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from itertools import compress, takewhile

import tokenizers

from nextword.checkpoint.tokenizer_files import tokenizer_faults
from nextword.text.spelling import ByteDecoder, read_spelling
from nextword.text.tokenizer import StoredTokenizer, check_encodable

_LONG = 10_000  # characters: a few milliseconds


class SubwordTokenizer(StoredTokenizer):
    def __init__(self, backend: tokenizers.Tokenizer, start_token: int | None) -> None:
        self.start_token = start_token
        self._spell, self._drops_space = read_spelling(backend)
        self.before, self.after = _frame(backend)
        # The post-processor may also trim spaces from the offsets, which `encode_joined` needs whole.
        backend.post_processor = None
        backend.encode_special_tokens = True  # the library's name for reading them as text
        self._backend = backend

    @cached_property
    def _backend_with_special_tokens(self) -> tokenizers.Tokenizer:
        """A copy, because a switch that is flipped for each call would race between threads."""
        backend = deepcopy(self._backend)
        backend.encode_special_tokens = False
        return backend

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        check_encodable(text)
        backend = self._backend_with_special_tokens if special_tokens else self._backend
        return [*self.before, *_encode(backend, text).ids, *self.after]

    def encode_joined(self, context: str, text: str) -> tuple[list[int], list[int]]:
        check_encodable(context, text)
        joined = _encode(self._backend, context + text)
        cut = next((i for i, (_, end) in enumerate(joined.offsets) if end > len(context)), len(joined))
        return [*self.before, *joined.ids[:cut]], [*joined.ids[cut:], *self.after]

    def encode_bare(self, texts: Sequence[str]) -> list[list[int]]:
        for text in texts:
            check_encodable(text)
        with tokenizer_faults():
            return [encoding.ids for encoding in self._backend.encode_batch_fast(list(texts))]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._spell(token).decode(errors="backslashreplace") for token in ids]

    def continuation(self, prompt_ids: Sequence[int]) -> ByteDecoder:
        at_start = all(token == self.start_token or token in self.before for token in prompt_ids)
        if at_start:
            return ByteDecoder(self._spell, self._drops_space)
        decoder = ByteDecoder(self._spell)
        for token in prompt_ids[-3:]:  # a prompt given as ids may end up to three bytes into a character
            decoder, _ = decoder.push(token)
        return decoder


def _encode(backend: tokenizers.Tokenizer, text: str) -> tokenizers.Encoding:
    """Only a batch lets other threads run meanwhile. It starts a thread pool, which a short text is not worth."""
    with tokenizer_faults():
        return backend.encode(text) if len(text) < _LONG else backend.encode_batch([text])[0]


def _frame(backend: tokenizers.Tokenizer) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after every text."""
    if backend.post_processor is None:
        return [], []
    probe = backend.encode("a")
    before = sum(takewhile(bool, probe.special_tokens_mask))
    return probe.ids[:before], list(compress(probe.ids, probe.special_tokens_mask))[before:]
