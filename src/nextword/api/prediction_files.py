"""Label every row of a file, and write the rows with their predictions as CSV."""

import csv
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nextword.api import predictions
from nextword.api.keywords import sort_keywords
from nextword.api.model import Model, loaded
from nextword.api.predictions import Prediction
from nextword.api.questions import Questions, about_file
from nextword.api.sources import Name
from nextword.backends import Precision
from nextword.checkpoint.files import as_path, replacing
from nextword.errors import NextwordError
from nextword.progress import meter
from nextword.text.cells import Cell, is_number
from nextword.text.files import reading

# As `write_csv` ends it. A file that a spreadsheet has saved since, or that has gained a column, is the user's own.
_OUR_HEADER = re.compile(rb',"predicted_(label|score)(_new)*"(,"probability([^"]|"")*")*\r\n$')


def predict_file(
    model: Name | Model,
    file: Name,
    *,
    out: Name | None = None,
    task: str | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
    device: str | None = None,
    revision: str | None = None,
    **keywords: Any,
) -> list[Prediction]:
    """A prediction for each row of a CSV, TSV, JSON, JSON Lines, xlsx or plain text file, in order.

    `out` names a CSV file for the rows with their predictions. The other keywords are `text`, `label`, `choices`,
    `no_header` and `encoding` for the columns, and those of `Model.predict` for a model that is not tuned.
    """
    columns, asking = sort_keywords(keywords)
    check_readable(file, asking.examples)
    path = check_out(out, file, asking.examples)
    parts = loaded(model, precision=precision, threads=threads, device=device, revision=revision)._parts
    questions = about_file(parts, file, task, columns, asking, labelled=False)
    results = answer(questions)
    if path:
        write_csv(path, questions, results)
    return results


def check_readable(*files: object) -> None:
    """A mistyped path need not wait for a model's download."""
    for path in _paths(files):
        with reading(path):
            path.stat()


def _paths(values: Sequence[object]) -> list[Path]:
    return [as_path(value) for value in values if isinstance(value, str | os.PathLike)]


def answer(questions: Questions) -> list[Prediction]:
    """Predict, and say on stderr what was read and what was cut."""
    for note in questions.notes:
        print(note, file=sys.stderr)
    answers = predictions.run(questions.works())
    results = list(_metered(answers, len(questions.rows)) if questions.file else answers)
    for count, what in (
        (sum(result.cut for result in results), "were cut, since a text or an answer was too long"),
        (results.count(Prediction()), "lack a text or choices, and have no prediction"),
    ):
        if count:
            print(f"{count:,} of {len(results):,} rows {what}.", file=sys.stderr)
    return results


def _metered(answers: Iterator[Prediction], count: int) -> Iterator[Prediction]:
    with meter(f"Predicting {count:,} rows", count) as advance:
        for result in answers:
            advance(1)
            yield result


def check_out(out: object, *inputs: object) -> Path | None:
    """Before the work starts, make sure that its result can be written, and that nothing else is lost by that."""
    if out is None:
        return None
    if not isinstance(out, str | os.PathLike) or not os.fspath(out).lower().endswith(".csv"):
        raise NextwordError(f"out must name a file that ends in .csv, not {str(out)!r}.")
    path = Path(os.path.realpath(as_path(out)))
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):  # noqa: PTH112
        raise NextwordError(f"{path.parent} is no folder that can be written to. Make it, or choose another --out.")
    with reading(path):
        if path.exists():
            with path.open("rb") as file:
                first = file.readline(2**20)
            if any(map(path.samefile, _paths(inputs))) or (first and not _OUR_HEADER.search(first)):
                raise NextwordError(f"{out} is an input, or holds more than predictions. Choose another --out.")
    try:
        with suppress(FileNotFoundError):
            path.open("rb+").close()  # Windows cannot replace a file that a spreadsheet has open
    except OSError as error:
        raise NextwordError(f"Cannot replace {out} ({error.strerror}). Close it, or choose another --out.") from None
    return path


def write_csv(path: Path, questions: Questions, results: Sequence[Prediction]) -> None:
    columns = [*_inputs(questions), *_outputs(questions, results)]
    names: list[str] = []
    for name, _ in columns:
        while name in names:
            name += "_new"
        names.append(name)
    rows = [list(map(_inert, row)) for row in [names, *zip(*(cells for _, cells in columns), strict=True)]]
    # Excel takes UTF-8 with no byte-order mark for a local code page, and some other readers stumble over the mark.
    encoding = "utf-8" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
    with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def _inputs(questions: Questions) -> list[tuple[str, Sequence[Cell]]]:
    if questions.file:
        return [(column.name, column.cells) for column in questions.file.sheet.columns]
    texts = zip(("text", "pair"), zip(*(row.texts for row in questions.rows), strict=True), strict=False)
    return [*texts, *([("choices", [row.choices for row in questions.rows])] if questions.task == "choice" else [])]


def _outputs(questions: Questions, results: Sequence[Prediction]) -> list[tuple[str, Sequence[Cell]]]:
    def numbers(values: Iterator[float | None]) -> list[str]:
        return ["" if value is None else f"{value:.6g}" for value in values]

    if questions.task == "similarity" and not questions.labels:
        return [("predicted_score", numbers(result.score for result in results))]
    shares = [result.probabilities or {} for result in results]
    columns = {"predicted_label": [result.label or "" for result in results]}
    if questions.task == "choice":
        columns["probability"] = numbers(max(share.values(), default=None) for share in shares)
    for label in questions.labels:
        columns[f"probability_{label}"] = numbers(share.get(label) for share in shares)
    return list(columns.items())


def _inert(cell: Cell) -> str:
    """A spreadsheet would run a cell that starts like a formula. After an apostrophe it is text."""
    text = cell if isinstance(cell, str) else " | ".join(cell)
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if risky and not is_number(text) else text
