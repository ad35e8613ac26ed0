"""Results to stdout and notes to stderr. Text is data here: never markup, and never a command to the terminal."""

import io
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import typer
lazy from rich.console import Console
lazy from rich.table import Table

from nextword.api.scoring import IMPOSSIBLE
from nextword.text.metrics import Evaluation

MOST_CLASSES_DRAWN = 20

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the newline
_BREAKS = re.compile(r"[\\\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")  # what `splitlines` cuts at, and the escape itself


class Expendable:
    """A stream whose loss ends nothing. Hours of training must outlive a log that is full, or a `tee` that has died."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        self.flush()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def set_encoding(stream: TextIO | None, errors: str) -> None:
    """Windows would give a pipe or a file its local code page, which lacks most of what a text can hold."""
    if isinstance(stream, io.TextIOWrapper):
        settled = stream.isatty() or os.environ.get("PYTHONIOENCODING")
        stream.reconfigure(encoding=None if settled else "utf-8", errors=errors)


def write(text: str, end: str = "\n", *, bold: bool = False) -> None:
    """A pipe gets the text exactly, and a terminal gets its control characters spelt out."""
    if sys.stdout.isatty():
        text = typer.style(printable(text), bold=True) if bold else printable(text)
    print(text, end=end, flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def write_json(fields: Mapping[str, Any]) -> None:
    """Write the fields that apply, which are those that are not None."""
    write(json.dumps(_finite({name: value for name, value in fields.items() if value is not None})))


def write_table(columns: Sequence[str], rows: Iterable[Sequence[str]], align: str, *, spaced: bool = False) -> None:
    """`align` has < or > for each column. Long cells wrap in a terminal; in a pipe a row stays one line."""
    table = Table(box=None, pad_edge=False, show_header=any(columns), padding=(0, 1, spaced, 1))
    for column, side in zip(columns, align, strict=True):
        table.add_column(column, justify="left" if side == "<" else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip(" ") for line in drawn.get().split("\n")), end="", flush=True)


def write_evaluation(result: Evaluation, as_json: bool) -> None:
    fields = asdict(result)
    if as_json:
        write_json(fields)
        return
    figures = [(name, f"{value:,.4f}") for name, value in fields.items() if isinstance(value, float)]
    write_table(["", ""], [("count", f"{result.count:,}"), *figures], "<>")
    if not (result.labels and result.confusion):
        return
    if len(result.labels) > MOST_CLASSES_DRAWN:
        note(f"The confusion matrix of {len(result.labels):,} classes is too wide to draw. --json gives it.")
        return
    labels = [printable(one_line(label)) for label in result.labels]
    rows = [(label, *map(str, counts)) for label, counts in zip(labels, result.confusion, strict=True)]
    write("")
    write_table(["right \\ predicted", *labels], rows, "<" + ">" * len(labels))


def printable(text: str) -> str:
    return _CONTROLS.sub(_spelt, text)


def one_line(text: str) -> str:
    return _BREAKS.sub(_spelt, text)


def quoted(piece: str) -> str:
    """A token's text, with its spaces and line breaks in plain view."""
    return json.dumps(piece, ensure_ascii=False)


def _spelt(character: re.Match[str]) -> str:
    return character[0].encode("unicode_escape").decode()


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {-math.inf: IMPOSSIBLE, math.inf: sys.float_info.max}.get(value)  # NaN becomes null
    return value
