"""GPT-1's byte-pair encoding, over the words that it saw in training."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from operator import eq

import tokenizers

from nextword.checkpoint.tokenizer_files import tokenizer_faults
from nextword.text.gpt1.prose import ProseDecoder
from nextword.text.gpt1.words import split_words
from nextword.text.tokenizer import StoredTokenizer, check_encodable, check_token

END_OF_WORD = "</w>"
NEWLINE = "\n" + END_OF_WORD


class Gpt1Tokenizer(StoredTokenizer):
    """Uses only the vocabulary and merges of `backend`: the splitting that is saved with them is BERT's."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend = backend
        self.start_token = backend.token_to_id(NEWLINE)
        self._bpe = backend.model
        self._special = {added.content: token for token, added in backend.get_added_tokens_decoder().items()}

        @cache
        def spell(token: int) -> tuple[str, bool]:
            check_token(token)
            piece = (backend.id_to_token(token) if token < 2**32 else None) or ""
            return piece.removesuffix(END_OF_WORD), piece.endswith(END_OF_WORD) or piece in self._special

        self._spell = spell

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        check_encodable(text)
        if not (special_tokens and self._special):
            return self._encode_words(split_words(text))
        spellings = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True)))
        ids: list[int] = []
        for part in re.split(f"({spellings})", text):
            ids += [self._special[part]] if part in self._special else self._encode_words(split_words(part))
        return ids

    def encode_joined(self, context: str, text: str) -> tuple[list[int], list[int]]:
        check_encodable(context, text)
        words = split_words(context + text)
        ids = self._encode_words(words)
        # Splitting rewrites the text, so the join is found by counting the characters that survive it.
        join = sum(takewhile(bool, map(eq, "".join(split_words(context)), "".join(words), strict=False)))
        lengths = (1 if piece in self._special else len(piece) for piece, _ in map(self._spell, ids))  # <unk> is one
        cut = bisect_right(list(accumulate(lengths)), join)
        return ids[:cut], ids[cut:]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """A piece that ends a word ends in a space."""
        return [text + " " if ends_word and text != "\n" else text for text, ends_word in map(self._spell, ids)]

    def continuation(self, prompt_ids: Sequence[int]) -> ProseDecoder:
        decoder = ProseDecoder(self._spell)
        last_line = list(takewhile(lambda token: token != self.start_token, reversed(prompt_ids)))
        for token in reversed(last_line):
            decoder, _ = decoder.push(token)
        return decoder

    def _encode_words(self, words: list[str]) -> list[int]:
        with tokenizer_faults():
            known = {word: [token.id for token in self._bpe.tokenize(word)] for word in set(words)}
        return [token for word in words for token in known[word]]
