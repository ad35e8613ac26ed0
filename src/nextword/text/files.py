"""Read users' text files, however they were saved."""

import codecs
import io
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

lazy from charset_normalizer import from_bytes

from nextword.errors import NextwordError

MAX_BYTES = 256 * 2**20
CHUNK = 2**20  # how much of a stream is read at a time

# In order of preference. Left to choose among all that it knows, charset-normalizer takes Western text for cp1250.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


class NotTextError(NextwordError):
    """The file is something other than text, such as a picture."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into a message."""
    try:
        yield
    except FileNotFoundError:
        raise NextwordError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise NextwordError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        if path.is_dir():
            raise NextwordError(f"{path} is a folder. Name a text file inside it.")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
    _check_size(data, str(path))
    return data


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, as `decode_bytes` gives it."""
    return decode_bytes(read_bytes(path), encoding, str(path))


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The lines that are not blank, each as it is written."""
    # `splitlines` would also cut at form feeds and Unicode separators, which can stand inside a row.
    return [line for line in read_text(path, encoding).split("\n") if line.strip()]


def decode_bytes(data: bytes, encoding: str | None, name: str) -> str:
    """Text with no byte-order mark and with "\\n" for every line end. `name` is what messages call the source."""
    _check_size(data, name)
    return "".join(decode_stream(io.BytesIO(data), encoding or _detect(data), name))


def _check_size(data: bytes, name: str) -> None:
    if len(data) > MAX_BYTES:
        raise NextwordError(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB. Split it into parts.")


def decode_stream(file: BinaryIO, encoding: str, name: str) -> Iterator[str]:
    """The same text, in chunks that are not empty."""
    try:
        with io.TextIOWrapper(file, encoding) as reader:
            for number, chunk in enumerate(iter(partial(reader.read, CHUNK), "")):
                if "\0" in chunk:
                    raise NotTextError(
                        f"{name} holds binary data, not plain text. Save it as plain text, or, if it is UTF-16 or "
                        "UTF-32, name that with --encoding (such as utf-16-le)."
                    )
                if chunk := chunk if number else chunk.removeprefix("\ufeff"):
                    yield chunk
    except LookupError:
        raise NextwordError(f"{encoding!r} is not a known encoding. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError as error:
        cause = (
            f"{error.reason} in {error.object[error.start :][:20]!r}"
            if isinstance(error, UnicodeDecodeError)
            else error
        )
        raise NextwordError(f"{name} is not {encoding} text ({cause}). Name its encoding with --encoding.") from None


def stream_encoding(file: BinaryIO) -> str:
    """What `decode_bytes` would choose for a file too large to hold. Its very last byte can rule an encoding out."""
    for encoding in _ENCODINGS[:-1]:
        file.seek(0)
        with suppress(UnicodeError):
            deque(codecs.iterdecode(iter(partial(file.read, CHUNK), b""), encoding), maxlen=0)
            return encoding
    return _ENCODINGS[-1]  # it reads any bytes


def _detect(data: bytes) -> str:
    # The library ranks by how much a reading looks like prose, which can put valid UTF-8 second or rule it out.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((name for match in matches for name in match.could_be_from_charset), key=_ENCODINGS.index)
