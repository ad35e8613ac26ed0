"""The bytes that each token stands for, and a decoder that turns those bytes into whole characters.

The `tokenizers` library decodes only whole sequences, or streams through a state that cannot branch. Working from
bytes gives a state of three bytes at most.
"""

import codecs
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import tokenizers

from nextword.errors import NextwordError
from nextword.text.tokenizer import check_token

Spelling = Callable[[int], bytes]

# A byte-level vocabulary writes a visible Latin-1 byte as itself, and the others, in order, from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_INVISIBLE = sorted(set(range(256)) - set(_VISIBLE))
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {chr(0x100 + i): byte for i, byte in enumerate(_INVISIBLE)}
_FALLBACK_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


@dataclass(frozen=True, slots=True)
class ByteDecoder:
    spell: Spelling
    drop_space: bool = False  # the next space is the one that SentencePiece puts before a text's first word
    held: bytes = b""  # the beginning of a character

    def push(self, token: int) -> tuple[ByteDecoder, str]:
        data = self.held + self.spell(token)
        if not data:
            return self, ""
        if self.drop_space:
            data = data.removeprefix(b" ")
        text, used = codecs.utf_8_decode(data, "replace", False)
        return ByteDecoder(self.spell, False, data[used:]), text

    def flush(self) -> str:
        return self.held.decode(errors="replace")


def read_spelling(backend: tokenizers.Tokenizer) -> tuple[Spelling, bool]:
    """Each id's bytes by the tokenizer's own decoding steps, and whether those drop a text's first space."""
    byte_level = byte_fallback = False
    space_mark = " "
    spaced = drops_space = backend.decoder is None  # with no steps, tokens are words
    for step in _steps(json.loads(backend.decoder.__getstate__())) if backend.decoder else []:
        match step:
            case {"type": "ByteLevel"}:
                byte_level = True
            case {"type": "ByteFallback"}:
                byte_fallback = True
            case {"type": "Replace", "pattern": {"String": mark}, "content": " "}:
                space_mark = mark
            case {"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme}:
                space_mark, drops_space = mark, scheme != "never"
            case {"type": "Strip", "content": " ", "start": 1, "stop": 0}:
                drops_space = True
            case {"type": "Fuse"}:
                pass
            case _:
                raise NextwordError(
                    f"The tokenizer decodes with a {step['type']} step, which nextword cannot run exactly. "
                    "Use a model with a byte-level or SentencePiece-style tokenizer."
                )
    added = backend.get_added_tokens_decoder()

    @cache  # filled as tokens come, since a table of the whole vocabulary would slow every start
    def spell(token: int) -> bytes:
        check_token(token)
        piece: str | None = backend.id_to_token(token) if token < 2**32 else None
        if piece is None:
            return b""
        if byte_level and token not in added and all(char in _BYTE_OF for char in piece):
            return bytes(_BYTE_OF[char] for char in piece)
        if byte_fallback and (byte := _FALLBACK_BYTE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        return (" " + piece if spaced else piece.replace(space_mark, " ")).encode()

    return spell, drops_space


def _steps(decoder: dict[str, Any]) -> list[dict[str, Any]]:
    if decoder["type"] != "Sequence":
        return [decoder]
    return [step for inner in decoder["decoders"] for step in _steps(inner)]
