"""Split CSV, TSV and their relatives into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import islice

from nextword.errors import NextwordError
from nextword.text.cells import Row, check_size, plain
from nextword.text.files import MAX_BYTES

TITLE_ROWS = 20  # how far down a header may stand

_SEPARATORS = "\t;|,"  # in order of preference: prose is full of commas
_NO_SEPARATOR = "\0"  # text never holds it
_QUOTED = re.compile(r' *"(?:[^"]++|"")*+"')


def read_delimited(text: str, name: str, suffix: str, names: Set[str]) -> tuple[list[Row], bool]:
    """The rows, and whether the file is just one text a line. `names` are those that a header is known by."""
    csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))
    tabular = suffix in (".csv", ".tsv")
    if declared := re.match(r'"?sep=([^"\n])"?[^\w\n]*(?=\n)', text, re.IGNORECASE):  # Excel's hint
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _find_separator(text[: 2**20], tabular, names)
    check_size(name, text.count("\n") + text.count(separator), 1)
    if separator == _NO_SEPARATOR and not tabular:
        return _split(text, separator), True
    if separator == "\t" or (separator == _NO_SEPARATOR and suffix == ".tsv"):
        return _read_tabs(text, name, separator), False
    if separator == _NO_SEPARATOR:  # one column, where a comma outside quotes can only be part of the text
        return [(line, [",".join(cells)]) for line, cells in _parse(text, name, ",", trim=False)], False
    return list(_parse(text, name, separator)), False


def _find_separator(text: str, tabular: bool, names: Set[str]) -> str:
    first = text.lstrip().partition("\n")[0]
    alone = plain(first) in names and not any(separator in first for separator in _SEPARATORS)

    def fit(separator: str) -> tuple[int, float]:
        """How many known names a header has, and what share of the rows have the usual number of cells."""
        parsed = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        split = (line.split(separator) for line in text.split("\n") if line.strip())
        rows = list(islice((cells for cells in (split if separator == "\t" else parsed) if any(cells)), 200))
        heads = [cells for cells in rows[: TITLE_ROWS if tabular else 1] if len(cells) > 1]
        known = max((sum(plain(cell) in names for cell in cells) for cells in heads), default=0)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        if known < 2 and (alone or share < 0.5 or not (known or tabular or separator == "\t")):
            return 0, 0.0
        return known, share

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if any(fits[best]) else _NO_SEPARATOR


def _read_tabs(text: str, name: str, separator: str) -> list[Row]:
    """Spreadsheets quote a TSV's cells as in CSV. Most data sets never do, so a quote there is part of the text."""
    bare = _split(text, separator)
    if '"' not in text:
        return bare
    widths = [len(cells) for _, cells in bare]
    usual = Counter(widths).most_common(1)[0][0]
    regular = usual > 1 and set(widths[widths.index(usual) :]) == {usual}
    if regular and not all(_QUOTED.fullmatch(cell) for _, cells in bare for cell in cells if '"' in cell):
        if not all(_QUOTED.fullmatch(cell) for cell in bare[widths.index(usual)][1] if cell):
            return bare
        return list(_parse(text, name, separator))  # a file that quotes everything has a mistake
    with suppress(NextwordError):
        return list(_parse(text, name, separator))
    return bare


def _split(text: str, separator: str) -> list[Row]:
    return [(number, line.split(separator)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _parse(text: str, name: str, separator: str, trim: bool = True) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=trim, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise NextwordError(
            f"{name}, line {line}: A cell opens with a double quote and does not end with one. Put quotes around the "
            'whole cell and double those inside it, as in """Yes"" she said".'
        ) from None
