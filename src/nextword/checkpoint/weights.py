"""`Weights`: safetensors files, checked against a `ModelSpec` and read by our names."""

import hashlib
import json
import mmap
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from nextword.checkpoint.names import BUFFERS, LAYOUTS, stacked_rows
from nextword.errors import NextwordError
from nextword.spec import ModelSpec

TaskHead = tuple[NDArray[np.float32], NDArray[np.float32]]

LARGEST_WEIGHT = 1e12  # far above any trained one; sums of their squares still fit fp32

_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "bfloat16"}
_MISMATCH = "Use the config.json that was saved with these weights."


class _Watch:
    """Writing over a file changes what its map reads, or kills the reader. Renaming or deleting it does no harm."""

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._opened = os.fstat(self._descriptor)

    def map(self) -> mmap.mmap:
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def check(self) -> None:
        now = os.fstat(self._descriptor)
        if now.st_size != self._opened.st_size or now.st_mtime_ns != self._opened.st_mtime_ns:
            raise NextwordError(f"{self._path} changed while it was loaded. Load the model again.")


@dataclass(frozen=True)
class _Stored:
    path: Path
    watch: _Watch
    key: str
    data: Any  # safetensors' lazy slice of a mapped file: indexing it copies only what is indexed

    @cached_property
    def rows(self) -> NDArray[np.uint8]:
        """A table's bytes in place. safetensors has checked its header, but takes too long over a single row."""
        file = self.watch.map()
        start = 8 + int.from_bytes(file[:8], "little")
        first, end = json.loads(file[8:start])[self.key]["data_offsets"]
        return np.frombuffer(file, np.uint8, end - first, start + first).reshape(self.data.get_shape()[0], -1)

    def read(self) -> NDArray[np.float32]:
        self.watch.check()
        values = np.asarray(self.data[:], np.float32)
        if not -LARGEST_WEIGHT <= float(values.min()) <= float(values.max()) <= LARGEST_WEIGHT:
            raise NextwordError(
                f"{self.key} in {self.path} holds NaN or infinity, or a value beyond {LARGEST_WEIGHT:g}. "
                "Use an undamaged checkpoint."
            )
        return values


class Weights:
    """Opening reads only the files' headers. `fingerprint` changes whenever the files or the spec do."""

    def __init__(self, spec: ModelSpec, paths: Sequence[Path]) -> None:
        self.spec = spec
        self._layout = LAYOUTS[spec.family]
        self._folder = paths[0].parent
        stored: dict[str, _Stored] = {}
        digest = hashlib.sha256(repr(spec).encode())
        for path in paths:
            try:
                watch = _Watch(path)
                digest.update(_identity(path))
                file: Any = safe_open(path, framework="numpy")
            except OSError as error:
                raise NextwordError(f"Cannot read {path}: {error.strerror or error}. Check its permissions.") from error
            except SafetensorError as error:
                raise NextwordError(
                    f"{path} is cut off or damaged ({error}). Delete {path.resolve()} and fetch it again."
                ) from error
            for key in file.keys():  # noqa: SIM118 (not a dict)
                if (bare := key.removeprefix(self._layout.prefix)) in stored:
                    raise NextwordError(f"{self._folder} holds {bare} twice. Save the model again, to an empty folder.")
                stored[bare] = _Stored(path, watch, key, file.get_slice(key))
        self.fingerprint = digest.hexdigest()[:32]

        # A tied table may be stored under the embedding's name, the head's, or both.
        self._tied_copy = stored.pop("lm_head.weight", None) if spec.tied_head else None
        [tokens] = self._layout.names("tokens.weight")
        if self._tied_copy:
            _check(self._tied_copy, [spec.vocabulary, spec.width])
        if self._tied_copy and tokens not in stored:
            stored[tokens], self._tied_copy = self._tied_copy, None
        # There cannot be more layers than tensors, so an absurd count fails here without a huge table of shapes.
        shapes = replace(spec, layers=min(spec.layers, len(stored) + 1)).shapes()
        self._parts = {name: self._take(stored, name, shape) for name, shape in shapes.items()}
        for bare, extra in stored.items():  # other heads, such as a classifier's, do not touch the next word
            if bare.startswith((f"{self._layout.blocks}.", "lm_head.")) and not bare.endswith(BUFFERS):
                raise NextwordError(f"{extra.path} holds {extra.key}, which config.json has no place for. {_MISMATCH}")
        self._others = stored

    def task_head(self) -> TaskHead | None:
        """A tuned model's [outputs, width] weight and [outputs] bias."""
        weight, bias = self._others.get("task_head.weight"), self._others.get("task_head.bias")
        if weight is None or bias is None:
            return None
        outputs = max([1, *bias.data.get_shape()])
        _check(weight, [outputs, self.spec.width])
        _check(bias, [outputs])
        return weight.read(), bias.read()

    def tensor(self, name: str) -> NDArray[np.float32]:
        """One parameter of `spec.shapes()`. It may be a transposed view."""
        parts = [part.read() for part in self._parts[name]]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if name == "tokens.weight" and self._tied_copy and not np.array_equal(values, self._tied_copy.read()):
            raise NextwordError(
                f"lm_head.weight in {self._folder} differs from the token embeddings, to which config.json ties it. "
                "Set tie_word_embeddings to false there."
            )
        return values.T if self._layout.is_transposed(name) else values

    def rows(self, name: str, ids: Sequence[int] | NDArray[np.integer[Any]]) -> NDArray[np.float32]:
        """[len(ids), width] from an embedding table or the head, touching only those rows."""
        [table] = self._parts[name]
        table.watch.check()
        if len(ids) and not 0 <= min(ids) <= max(ids) < len(table.rows):
            raise IndexError(f"{name} has no row for some of {ids}")
        rows = np.asarray(table.rows.take(ids, axis=0).view(_DTYPES[table.data.get_dtype()]), np.float32)
        if not np.isfinite(rows).all():
            table.read()  # refuses the table by name
        return rows

    def _take(self, stored: dict[str, _Stored], name: str, shape: tuple[int, ...]) -> list[_Stored]:
        """Remove one parameter's tensors from `stored`, and check them."""
        keys = self._layout.names(name)
        parts = []
        for key, rows in zip(keys, stacked_rows(self.spec, shape[0], len(keys)), strict=True):
            if (part := stored.pop(key, None)) is None:
                raise NextwordError(f"The weights in {self._folder} lack {key}. {_MISMATCH}")
            _check(part, [rows, *shape[1:]][:: -1 if self._layout.is_transposed(name) else 1])
            parts.append(part)
        return parts


def _check(part: _Stored, shape: list[int]) -> None:
    dtype = part.data.get_dtype()
    if dtype not in _DTYPES:
        raise NextwordError(f"{part.key} in {part.path} is stored as {dtype}. Use weights in F32, F16 or BF16.")
    if (found := part.data.get_shape()) != shape:
        raise NextwordError(f"{part.key} in {part.path} has shape {found}, but the model needs {shape}. {_MISMATCH}")
    if dtype == "BF16":
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16; slow to import, so only when it is needed)


def _identity(path: Path) -> bytes:
    """Tell versions of a file apart without reading it.

    No program can set the change time back. The samples serve where that clock is coarse, or is the creation time.
    """
    status = path.stat()
    identity = [repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)).encode()]
    with path.open("rb", buffering=0) as file:
        for offset in range(0, status.st_size, max(status.st_size // 16, 4096)):
            file.seek(offset)
            identity.append(file.read(4096))
    return b"".join(identity)
