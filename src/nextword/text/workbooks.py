"""The cells of an Excel workbook, as text."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Set
from contextlib import closing
from typing import Any

lazy import openpyxl

from nextword.errors import NextwordError
from nextword.text.cells import Row, check_size, listed, plain
from nextword.text.delimited import TITLE_ROWS
from nextword.text.files import MAX_BYTES

_ESCAPED = re.compile(r"_x(?!0000)(00[01][0-9A-Fa-f])_")  # how the format stores a control character: _x000D_


def read_workbook(data: bytes, name: str, names: Set[str]) -> list[Row]:
    """The rows of the one visible sheet that has a table. `names` are those that a header is known by."""
    load = openpyxl.load_workbook  # imported here, where a failure is not taken for a damaged file
    try:
        # zipfile never unpacks more than a member declares, so this sum bounds the work.
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_BYTES:
            raise _too_large(name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
            book = load(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            with closing(book):
                sheets = dict(_visible_sheets(book, name))
    except NextwordError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the zip, XML and workbook readers
        raise NextwordError(f"{name} is damaged, or is no xlsx workbook ({error}). Save it as xlsx or CSV.") from None

    filled = [title for title, rows in sheets.items() if rows]
    tables = [title for title in filled if any(len(cells) > 1 for _, cells in sheets[title])]
    headed = [
        title for title in filled if any(plain(cell) in names for _, row in sheets[title][:TITLE_ROWS] for cell in row)
    ]
    chosen = headed or tables or filled
    if len(chosen) > 1:
        raise NextwordError(f"{name} has several sheets of data: {listed(chosen)}. Save one as a file of its own.")
    return sheets[chosen[0]] if chosen else []


def _visible_sheets(book: Any, name: str) -> Iterator[tuple[str, list[Row]]]:
    characters = 0  # cells may share one stored text
    seen = 0  # empty cells and rows count too: a few bytes can stand for millions of them
    for sheet in (sheet for sheet in book if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
        rows = []
        for number, row in enumerate(sheet.iter_rows(), 1):
            seen += len(row) or 10
            check_size(name, seen, 1)
            characters += sum(len(cell.value) for cell in row if isinstance(cell.value, str))
            if characters > MAX_BYTES:
                raise _too_large(name)
            cells = ["" if cell.value is None else _text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((number, cells))
        width = max((len(cells) for _, cells in rows), default=0)
        check_size(name, len(rows), width)
        seen += sum(width - len(cells) for _, cells in rows)
        yield sheet.title, [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _too_large(name: str) -> NextwordError:
    return NextwordError(f"{name} unpacks to over {MAX_BYTES // 2**20} MiB. Split it into parts.")


def _text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) is int and re.fullmatch("0+", cell.number_format):  # 7, shown as 007
        return str(value).zfill(len(cell.number_format))
    return f"{value:.15g}" if isinstance(value, float) else str(value)  # Excel itself shows 15 digits
