"""What nextword keeps on disk to start fast: compiled kernels, packed weights and tokens. All of it can be rebuilt.

An entry is one file: a line of JSON, then its arrays end to end. It is written under a lock and renamed into place,
so a reader sees all of it or none, and programs that start together build it once.
"""

import hashlib
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
lazy from tempfile import TemporaryFile

import numpy as np
import platformdirs
from numpy.typing import DTypeLike, NDArray
lazy from filelock import FileLock

from nextword.errors import NextwordError

Contents = dict[str, NDArray[Any]]

FORMAT = 1
_LINE = 64  # bytes in a cache line; every array starts on one
_OURS = re.compile(r"(kernels|weights|tokens)-[0-9a-f]{20}\.(nextword|partial)")
_REMEDY = "Set NEXTWORD_CACHE to a folder with room"
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)  # from a damaged entry


@dataclass(frozen=True)
class Entry:
    kind: str  # "kernels", "weights" or "tokens"
    label: str  # for people
    subject: str  # with the label, what is stored; it names the file
    version: str  # what it was built from; an entry of another version is replaced

    @property
    def path(self) -> Path:
        return folder() / f"{self.kind}-{digest(self.label, self.subject)}.nextword"


@dataclass(frozen=True)
class Stored:
    kind: str
    label: str
    bytes: int
    path: Path


def folder() -> Path:
    return Path(os.environ.get("NEXTWORD_CACHE") or platformdirs.user_cache_dir("nextword", appauthor=False))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def aligned(size: int) -> NDArray[np.uint8]:
    """Zeroed bytes that start on a cache line. NumPy asks for huge pages, which read faster than a mapped file."""
    memory = np.zeros(size + _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    return memory[start : start + size]


def fetch(entry: Entry, build: Callable[[], Contents]) -> Contents:
    """Read the entry; or build and keep it, if it is missing, out of date or damaged."""
    if (contents := _read(entry)) is not None:
        return contents
    with _locked(entry):
        if (contents := _read(entry)) is not None:
            return contents
        index, payload = _join(build())
        with _replacing(entry) as partial, _created(partial) as file:
            file.write(_header(entry, index=index, checksum=_checksum(index, payload)) + b"\n")
            file.write(payload.data)
        return _split(index, payload)


def fetch_mapped(entry: Entry, dtype: DTypeLike, build: Callable[[], Iterable[NDArray[Any]]]) -> NDArray[Any]:
    """Like `fetch`, for one array that may outgrow memory: it is built in parts, and comes back as a read-only map."""
    if (array := _map(entry, dtype)) is not None:
        return array
    with _locked(entry):
        if (array := _map(entry, dtype)) is not None:
            return array
        with _replacing(entry) as partial, _created(partial) as file:
            _write_parts(file, entry, dtype, build())
        if (array := _map(entry, dtype)) is not None:  # only now, since Windows cannot rename a mapped file
            return array
    try:
        with TemporaryFile() as temporary:  # its map outlives it
            _write_parts(temporary, entry, dtype, build())
            return _array_in(temporary, entry, dtype)
    except OSError as error:
        raise NextwordError(
            f"Cannot write the {entry.kind} to a temporary file either ({error.strerror}). {_REMEDY}."
        ) from error


def listing() -> Iterator[Stored]:
    for path in sorted(folder().glob("*")):
        if match := _OURS.fullmatch(path.name):
            label = "(unfinished or damaged)"
            with suppress(*_DAMAGE), path.open("rb") as file:
                label = str(json.loads(file.readline())["label"])
            with suppress(FileNotFoundError):
                yield Stored(match[1], label, path.stat().st_size, path)


def clear() -> list[Stored]:
    """Remove our entries, and nothing else that the folder may hold. Running programs have their own copies."""
    removed = list(listing())
    for stored in removed:
        stored.path.unlink(missing_ok=True)
    return removed


@contextmanager
def _locked(entry: Entry) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # a folder that cannot be written is reported by `_replacing`
            stack.enter_context(FileLock(entry.path.with_suffix(".lock")))
        yield


@contextmanager
def _replacing(entry: Entry) -> Iterator[Path]:
    """A path to write, which then becomes the entry. A failure to write is reported, and is not fatal."""
    partial = entry.path.with_suffix(".partial")
    try:
        yield partial
        partial.replace(entry.path)
    except OSError as error:
        problem = f"Could not keep the {entry.kind} in {folder()} ({error.strerror})"
        print(f"{problem}. {_REMEDY}, to start faster next time.", file=sys.stderr)
    finally:
        with suppress(OSError):
            partial.unlink()


def _created(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb")


def _header(entry: Entry, **fields: object) -> bytes:
    return json.dumps({"format": FORMAT, "label": entry.label, "version": entry.version} | fields).encode()


def _mapped_header(entry: Entry, checksum: int) -> bytes:
    """Its length does not depend on the checksum, so it can be filled in last."""
    line = _header(entry, checksum=f"{checksum:08x}")
    return line + b" " * (-(len(line) + 1) % _LINE) + b"\n"


def _write_parts(file: IO[bytes], entry: Entry, dtype: DTypeLike, parts: Iterable[NDArray[Any]]) -> None:
    file.write(_mapped_header(entry, 0))
    checksum = 0
    for part in parts:
        data = np.ascontiguousarray(part, dtype).data
        file.write(data)
        checksum = zlib.crc32(data, checksum)
    file.seek(0)
    file.write(_mapped_header(entry, checksum))
    file.flush()


def _array_in(file: IO[bytes], entry: Entry, dtype: DTypeLike) -> NDArray[Any]:
    return np.memmap(file, np.uint8, "r")[len(_mapped_header(entry, 0)) :].view(dtype)


def _map(entry: Entry, dtype: DTypeLike) -> NDArray[Any] | None:
    with suppress(*_DAMAGE), entry.path.open("rb") as file:
        header, checksum = file.read(len(_mapped_header(entry, 0))), 0
        while block := file.read(2**20):  # not through the map, whose pages would count as this program's memory
            checksum = zlib.crc32(block, checksum)
        if header == _mapped_header(entry, checksum):
            return _array_in(file, entry, dtype)
    return None


def _join(contents: Contents) -> tuple[dict[str, Any], NDArray[np.uint8]]:
    index, size = {}, 0
    for name, array in contents.items():
        index[name] = [array.dtype.str, size, array.nbytes]
        size += array.nbytes + -array.nbytes % _LINE
    payload = aligned(size)
    for name, target in _split(index, payload).items():
        target[:] = contents.pop(name)  # freed as it goes, so that a large model is not held twice
    return index, payload


def _split(index: dict[str, Any], payload: NDArray[np.uint8]) -> Contents:
    return {name: payload[start : start + size].view(dtype) for name, (dtype, start, size) in index.items()}


def _checksum(index: dict[str, Any], payload: NDArray[np.uint8]) -> str:
    """Floats are summed, at the speed of memory: a hash of them would take longer than the rest of a start.

    A sum misses words that change places, so code and sizes, which could send a kernel astray, also get a CRC.
    """
    words = payload.view(np.uint64)
    steering = [zlib.crc32(payload[at : at + size].data) for dtype, at, size in index.values() if "f" not in dtype]
    return digest(index, steering, np.add.reduceat(words, np.arange(0, len(words), 4096)).tobytes())


def _read(entry: Entry) -> Contents | None:
    with suppress(*_DAMAGE), entry.path.open("rb") as file:
        header = json.loads(file.readline())
        if (header["format"], header["version"]) == (FORMAT, entry.version):
            payload = aligned(os.fstat(file.fileno()).st_size - file.tell())
            file.readinto(payload.data)
            if header["checksum"] == _checksum(header["index"], payload):
                return _split(header["index"], payload)
    return None
