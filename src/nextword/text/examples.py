"""`read_examples`: the one reader of labelled files. `sheets.py` reads the cells and `columns.py` finds their roles."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from nextword.checkpoint.files import as_path
from nextword.errors import NextwordError
from nextword.text import labels as answers
from nextword.text.cells import Column, Sheet, clean
from nextword.text.columns import TASKS, ColumnName, Columns, Found, Task, find_columns, named_columns
from nextword.text.sheets import read_sheet


@dataclass(frozen=True, slots=True)
class Example:
    texts: tuple[str, ...]  # two for "entail" and "similarity", and otherwise one
    choices: tuple[str, ...] = ()
    label: str | float | int | None = None  # a class, a score, the index of a choice, or the answer to "complete"
    line: int = 0


@dataclass(frozen=True)
class Examples:
    task: Task
    rows: list[Example]
    columns: Columns
    labels: tuple[str, ...]  # the classes; none for scores, choices and answers
    sheet: Sheet

    @property
    def summary(self) -> str:
        """What was read, so that a user can see a wrong guess."""
        roles = {"text": self.columns.text, "choices": self.columns.choices, "label": [self.columns.label]}
        named = "; ".join(f"{role}: {', '.join(map(repr, names))}" for role, names in roles.items() if any(names))
        return " ".join([f"Read {len(self.rows):,} rows from {self.sheet.name} ({named}).", *self.sheet.notes])


def read_examples(
    path: str | os.PathLike[str],
    task: Task,
    *,
    text: ColumnName | Sequence[ColumnName] | None = None,
    label: ColumnName | None = None,
    choices: ColumnName | Sequence[ColumnName] | None = None,
    header: bool = True,
    encoding: str | None = None,
    labelled: bool = True,
    labels: Sequence[str] | None = None,
    remembered: Columns | None = None,
) -> Examples:
    """Read CSV, TSV, JSON, JSON Lines or xlsx. A column that is not named is found, if only one fits.

    With `header`, a first row that is plainly data is still read as data. Without `labelled`, no label is read and a
    row with no text is kept. For a second file of the same task, give the first one's `labels` and its columns as
    `remembered`: any other class is then refused, and no labels at all mean scores.
    """
    if task not in TASKS:
        raise NextwordError(f"task must be one of {', '.join(TASKS)}, not {task!r}.")
    named = named_columns(task, text, label, choices)
    expected = [*named.names, *(remembered.names if remembered else ())]
    sheet = read_sheet(as_path(path), encoding, header, expected)
    found = find_columns(sheet, task, named, remembered, labelled)

    if found.label:
        _refuse_spills(sheet, found)
    texts = list(zip(*(sheet.texts(column, required=labelled) for column in found.text), strict=True))
    if task == "choice":
        texts = [(" ".join(parts).strip(),) for parts in texts]
    offered = _choices(sheet, found.choices, labelled)
    classes: tuple[str, ...] = ()
    values: Sequence[str | float | int | None]
    if found.label is None:
        values = [None] * len(texts)
    elif task == "choice":
        values = answers.read_positions(sheet, found.label, offered, found.keys)
    elif task == "complete":
        values = sheet.texts(found.label)
    elif task == "similarity" and (answers.holds_scores(found.label) if labels is None else not labels):
        values = answers.read_scores(sheet, found.label)
    else:
        values, classes = answers.read_classes(sheet, found.label, labels)
    rows = [
        Example(parts, tuple(filter(None, options)), value, line)
        for parts, options, value, line in zip(texts, offered, values, sheet.lines, strict=True)
    ]
    return Examples(task, rows, found.columns, classes, sheet)


def _refuse_spills(sheet: Sheet, found: Found) -> None:
    """An unquoted separator in a text pushes its rest into the label, and the label into a column with no heading."""
    place = {column: place for place, column in enumerate(sheet.columns)}
    label = place.get(found.label, 0) if found.label else 0
    if all(place.get(column, 0) >= label for column in found.text + found.choices):
        return
    for after in sheet.columns[label + 1 : label + 2]:
        if found.label and after.name == str(label + 2) and not all(after.cells):
            labels = {cell for cell, extra in zip(found.label.cells, after.cells, strict=True) if not extra}
            for row, (cell, extra) in enumerate(zip(found.label.cells, after.cells, strict=True)):
                if extra and cell not in labels:
                    raise sheet.fault(row, "It has a cell under no heading. Quote a text that holds the separator.")


def _choices(sheet: Sheet, columns: Sequence[Column], required: bool) -> list[tuple[str, ...]]:
    """Each row's choices. An empty one keeps its place for now, since letters and positions count it."""
    offered = []
    for row in range(len(sheet.lines)):
        cells = [column.cells[row] for column in columns]
        options = tuple(clean(option) for cell in cells for option in ([cell] if isinstance(cell, str) else cell))
        if columns and required and sum(map(bool, options)) < 2:
            raise sheet.fault(row, "It has fewer than two choices. Add some, or remove it.")
        offered.append(options)
    return offered
