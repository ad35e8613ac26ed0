"""Take a user's path, read a model's JSON files, and write any file whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from nextword.errors import NextwordError

MAX_JSON_BYTES = 64 * 2**20

_REPAIR = "Repair it, or fetch it again."


def as_path(name: object) -> Path:
    if not isinstance(name, str | os.PathLike) or name == "":
        raise NextwordError(f"Expected the path of a file or a folder, not {name!r}.")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path raises for an unknown ~user)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_JSON_BYTES else None
    except OSError as error:
        raise NextwordError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (ValueError, RecursionError) as error:
        raise NextwordError(f"{path} is not valid JSON ({error}). {_REPAIR}") from error
    if not isinstance(content, dict):
        raise NextwordError(f"{path} does not hold a JSON object of at most {MAX_JSON_BYTES >> 20} MiB. {_REPAIR}")
    return content


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if os.path.isfile(path) else {}  # noqa: PTH113 (Path raises for an unreadable name)


def write_json(path: Path, content: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(json.dumps(content, indent=2).encode() + b"\n")


@contextmanager
def replacing(path: Path, publish: Callable[[Path, Path], object] = Path.replace) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole and on the disk."""
    # A folder, since safetensors makes a file of its own beside ours; and a new one, which no other writer shares.
    scratch = path.with_name(f".{os.urandom(8).hex()}.partial")
    partial = scratch / path.name
    try:
        scratch.mkdir()
        partial.touch()
        usual = partial.stat().st_mode
        yield partial
        with suppress(OSError):  # some file systems have no modes
            partial.chmod(usual)  # safetensors' own file is for its owner alone
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        publish(partial, path)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error  # without the scratch folder's name
        raise NextwordError(f"Cannot write {path} ({cause}). Make room, or choose another folder.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def clear_partial(folder: Path) -> None:
    """Remove what `replacing` left in a folder when its process was killed."""
    for scratch in folder.glob(".*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)
