"""Read a column of answers as classes, as scores, or as the positions of choices."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from nextword.errors import NextwordError
from nextword.text.cells import Column, Sheet, folded, is_number, listed

MAX_CLASSES = 2_000


class UnknownLabelError(NextwordError):
    """A row's label is not among those that the caller knows."""


def read_classes(sheet: Sheet, column: Column, known: Sequence[str] | None) -> tuple[list[str], tuple[str, ...]]:
    """Each row's class, and all the classes: the `known` ones, or else the commonest spelling of each, sorted."""
    cells = sheet.texts(column)
    keys = {spelling: _key(spelling) for spelling, _ in Counter(cells).most_common()}
    classes = {key: spelling for spelling, key in reversed(keys.items())}
    if known is not None:
        classes = {_key(label): label for label in known}
    elif len(classes) > MAX_CLASSES or (len(classes) > 20 and len(classes) > 0.75 * len(cells)):
        raise NextwordError(
            f"Column {column.name!r} of {sheet.name} has {len(classes):,} values in {len(cells):,} rows, which is too "
            f"many for classes. The limit is {MAX_CLASSES:,} and, past 20, three for every four rows. Name another "
            "column with --label. Scores need the task similarity, and answers complete."
        )
    for row, cell in enumerate(cells):
        if keys[cell] not in classes:
            problem = f"Its label {cell[:40]!r} is none of {listed(classes.values())}. Use one of those."
            raise UnknownLabelError(str(sheet.fault(row, problem)))
    names = sorted(classes.values(), key=lambda name: (_number(name) if is_number(name) else math.inf, folded(name)))
    return [classes[keys[cell]] for cell in cells], tuple(names if known is None else known)


def _key(label: str) -> str:
    """Full-width letters and a closing full stop make no new class either."""
    return folded(re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", label)))


def holds_scores(column: Column) -> bool:
    """Numbers are scores, unless they are just two whole ones, such as 0 and 1."""
    numbers = [_number(value) for value in column.sample if is_number(value)]
    graded = len(set(numbers)) > 2 or not all(number.is_integer() for number in numbers)
    return graded and 2 * len(numbers) > len(column.sample)


def read_scores(sheet: Sheet, column: Column) -> list[float]:
    cells = sheet.texts(column)
    # A comma is a decimal one, unless other rows suggest that it may group thousands.
    doubtful = any(re.search(r"\.|^\d{3}$", cell) for cell in cells)
    for row, cell in enumerate(cells):
        if not is_number(cell) or not abs(_number(cell)) < 1e30:
            raise sheet.fault(row, f"Its score {cell[:40]!r} is not a usable number. Write one such as 3.5.")
        if doubtful and re.search(r"[1-9]\d*,\d{3}$", cell):
            raise sheet.fault(row, f"The comma in its score {cell!r} may mark decimals or thousands. Write it without.")
    return list(map(_number, cells))


def _number(text: str) -> float:
    value = float(text.strip().replace(",", ".").replace("−", "-").removesuffix("%"))
    return value / 100 if "%" in text else value


def read_positions(sheet: Sheet, column: Column, offered: list[tuple[str, ...]], keys: Column | None) -> list[int]:
    """The index of each right choice among those that are not empty. One way of reading must fit the whole column."""
    given = [folded(cell) for cell in sheet.texts(column)]
    marks = [re.sub(r"^\((.+)\)$|^(.+)[.)]$", r"\1\2", answer) for answer in given]  # as in (b), b) and b.

    def reading(answers: list[str], name: Callable[[int, int], str]) -> list[int | None]:
        return [
            next((place for place, option in enumerate(options) if option and name(row, place) == answer), None)
            for row, (answer, options) in enumerate(zip(answers, offered, strict=True))
        ]

    readings = {
        "the choices' texts": reading(given, lambda row, place: folded(offered[row][place])),
        "letters": reading(marks, lambda _, place: chr(ord("a") + min(place, 26))),
        "positions from 0": reading(marks, lambda _, place: str(place)),
        "positions from 1": reading(marks, lambda _, place: str(place + 1)),
    }
    if keys:
        by_key = reading(given, lambda row, place: folded("".join(keys.cells[row][place : place + 1])))
        readings = readings if None in by_key else {"keys": by_key}
    way, best = min(readings.items(), key=lambda item: item[1].count(None))
    if None in best:
        row = best.index(None)
        raise sheet.fault(
            row,
            f"Its answer {given[row][:40]!r} is none of its choices, when the column is read as {way}. Write all "
            "answers in one way: as the choice's text, its letter, or its position.",
        )
    if rival := next((name for name, other in readings.items() if None not in other and other != best), None):
        raise NextwordError(
            f"The answers in column {column.name!r} of {sheet.name} may be {way} or {rival}. Write them in a way that "
            "has one meaning, such as the letters A, B, C."
        )
    return [sum(map(bool, options[:place])) for options, place in zip(offered, best, strict=True)]
