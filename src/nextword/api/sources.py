"""From a model's name to its files, and from those to the parts that run it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from nextword.api.devices import load_backend
from nextword.backends import PROMISES, Precision
from nextword.backends.table import Table, TableBackend, read_table
from nextword.checkpoint import Checkpoint, open_checkpoint
from nextword.checkpoint.weights import TaskHead
from nextword.errors import NextwordError, check_number
from nextword.runtime import Engine
from nextword.spec import ModelSpec
from nextword.text import Tokenizer, load_tokenizer
from nextword.text.files import NotTextError
from nextword.text.tasks import TASK_TOKENS, TUNING_FILE, Tuning, read_tuning

Name = str | os.PathLike[str]
Prompt = str | Sequence[int]

EXAMPLES = {"coffee": Path(__file__).parent.parent / "examples" / "coffee.json"}
MAX_THREADS = 256


def open_source(name: Name, revision: str | None) -> Checkpoint | Table:
    if not isinstance(name, str | os.PathLike):
        raise NextwordError(f"A model is named by a string or a path, not by {name!r}.")
    if not isinstance(revision, str | None):
        raise NextwordError(f"revision must be a string that names a branch, a tag or a commit, not {revision!r}.")
    path = os.path.expanduser(name)  # noqa: PTH111 (Path raises for an unknown ~user)
    if name in EXAMPLES and not os.path.exists(path):  # noqa: PTH110 (Path raises for an overlong name)
        path = str(EXAMPLES[path])
    if not path.lower().endswith(".json") or os.path.isdir(path):  # noqa: PTH112
        return open_checkpoint(name, revision)
    if revision is not None:
        raise NextwordError(f"{name} is a table model, which has no revisions. Leave out the revision.")
    try:
        return read_table(Path(path))
    except NotTextError:  # its advice is --encoding, which is for a command's texts and not for its model
        raise NextwordError(f"{name} holds binary data, not a table model. Save the table as UTF-8 text.") from None


def tokenizer_of(source: Checkpoint | Table) -> Tokenizer:
    if isinstance(source, Table):
        return source.tokenizer
    return load_tokenizer(source.tokenizer_folder(), source.spec.family)


def encode(tokenizer: Tokenizer, text: str, special_tokens: bool) -> list[int]:
    if not isinstance(text, str):
        raise NextwordError(f"Expected text, not {type(text).__name__}.")
    return tokenizer.encode(text, special_tokens=special_tokens)


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def each[P, T](noun: str, read: Callable[[P], T], prompts: Sequence[P]) -> list[T]:
    """Read them all before any work starts, and say which of several is at fault."""
    results = []
    for number, prompt in enumerate(prompts, 1):
        try:
            results.append(read(prompt))
        except NextwordError as error:
            raise NextwordError(f"{noun} {number}: {error}" if len(prompts) > 1 else str(error)) from None
    return results


@dataclass(frozen=True)
class Parts:
    """A loaded model, as generating and scoring see it."""

    name: str
    source: Checkpoint | Table  # what it was loaded from
    engine: Engine
    tokenizer: Tokenizer
    vocabulary: int
    start_token: int | None
    stop_tokens: frozenset[int]
    spec: ModelSpec | None = None  # a table model has none
    tuning: Tuning | None = None
    head: TaskHead | None = None

    def checked(self, ids: object) -> list[int]:
        """The ids as plain integers, if the model has them all."""
        if not is_list(ids):
            expected = "a list of token ids" if isinstance(ids, str) else "text or a list of token ids"
            raise NextwordError(f"Expected {expected}, not {type(ids).__name__}.")
        for token in ids:
            if type(token) is not int or not 0 <= token < self.vocabulary:
                check_number(f"A token id of {self.name}", token, 0, self.vocabulary - 1, whole=True)
        return [int(token) for token in ids]

    def ids(self, prompt: Prompt, special_tokens: bool = False) -> list[int]:
        return self.checked(encode(self.tokenizer, prompt, special_tokens) if isinstance(prompt, str) else prompt)

    def start(self) -> list[int]:
        """What stands for an empty prompt or context."""
        if self.start_token is None:
            raise NextwordError(f"{self.name} names no start token, so it needs a prompt or a context to start from.")
        return [self.start_token]

    @cached_property
    def spelling(self) -> int:
        """Equal for models whose token ids mean the same."""
        return hash((self.vocabulary, *self.tokenizer.pieces(range(min(self.vocabulary, self.tokenizer.size)))))


def load_parts(name: str, source: Checkpoint | Table, precision: Precision, threads: int | None, device: str) -> Parts:
    if isinstance(source, Checkpoint):
        load = partial(load_backend, source, precision, threads, device)
        return checkpoint_parts(name, source, lambda: Engine(load(), source.spec.parameters, device == "cpu"))
    engine, tokenizer = Engine(TableBackend(source), cost=len(source.rows) + 1), source.tokenizer
    return Parts(name, source, engine, tokenizer, tokenizer.size, tokenizer.start_token, source.stop_tokens)


def checkpoint_parts(name: str, source: Checkpoint, load: Callable[[], Engine]) -> Parts:
    """The engine comes last, so that a fault in the small files is found before the weights are packed."""
    spec, tokenizer = source.spec, tokenizer_of(source)
    tuning, head = _tuning_and_head(source, tokenizer)
    stops = source.stop_tokens | ({tuning.end} if tuning and tuning.task == "complete" else set())
    starts = (token for token in (source.start_token, tokenizer.start_token) if token in range(spec.vocabulary))
    return Parts(name, source, load(), tokenizer, spec.vocabulary, next(starts, None), stops, spec, tuning, head)


def _tuning_and_head(checkpoint: Checkpoint, tokenizer: Tokenizer) -> tuple[Tuning | None, TaskHead | None]:
    last_ids = range(checkpoint.spec.vocabulary)[-TASK_TOKENS:]
    if not any(tokenizer.pieces(last_ids)):  # task tokens have no text; other models need not ask the hub
        checkpoint.source.optional(TUNING_FILE)
    if (tuning := read_tuning(checkpoint.source.folder)) is None:
        return None, None
    head = checkpoint.weights().task_head()
    tokens = {tuning.start, tuning.delimiter, tuning.end} & set(range(tokenizer.size, checkpoint.spec.vocabulary))
    if len(tokens) != TASK_TOKENS or tuning.outputs != (len(head[1]) if head else 0):
        raise NextwordError(
            f"The {TUNING_FILE} of {checkpoint.name} does not describe its weights: the head or the task tokens "
            "differ. Use the files that were saved together, or tune the model again."
        )
    return tuning, head


def check_hardware(precision: str, threads: int | None) -> None:
    if precision not in tuple(PROMISES):
        raise NextwordError(f"precision must be one of {', '.join(PROMISES)}, not {precision!r}.")
    check_threads(threads)


def check_threads(threads: int | None) -> None:
    if threads is not None:
        check_number("threads", threads, 1, MAX_THREADS, whole=True)
