"""Table models: next-word probabilities listed in a JSON file, so that a search can be checked by hand."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from nextword.backends import Outputs, Segment
from nextword.errors import NextwordError, check_number
from nextword.text import read_text
from nextword.text.tokenizer import check_text
from nextword.text.words import WordTokenizer

CONTEXT = 4096
MAX_WORDS = 100_000
SUM_TOLERANCE = 0.0011  # room for thirds that are written 0.333


@dataclass(frozen=True)
class Table:
    tokenizer: WordTokenizer
    stop_tokens: frozenset[int]
    rows: dict[tuple[int, ...], list[float]]  # by whole context; any other context is uniform


def read_table(path: Path, encoding: str | None = None) -> Table:
    text = read_text(path, encoding)
    try:
        return _parse(json.loads(text, object_pairs_hook=_without_repeats))
    except NextwordError as error:
        raise NextwordError(f"{path} is not a table model. {error}") from None
    except (ValueError, RecursionError) as error:
        raise NextwordError(f"{path} is not valid JSON ({error}). Name a table model, or a model's folder.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(" ".join(normalize("NFC", key).split()) for key, _ in pairs).items():
        if count > 1:
            raise NextwordError(f"{name!r} is listed twice.")
    return dict(pairs)


def _parse(table: Any) -> Table:
    if not isinstance(table, dict) or not {"vocabulary", "next"} <= table.keys() <= {"vocabulary", "next", "stop"}:
        raise NextwordError('It must have the keys "vocabulary" and "next", may have "stop", and has no others.')
    words, listed, stop = table["vocabulary"], table["next"], table.get("stop")
    if not isinstance(words, list) or not 0 < len(words) <= MAX_WORDS:
        raise NextwordError(f'"vocabulary" must be a list of 1 to {MAX_WORDS:,} words.')
    for word in words:
        if not isinstance(word, str) or word.split() != [word]:
            raise NextwordError(f'{word!r} in "vocabulary" must be one word in quotes, with no spaces.')
        check_text(word)
    tokenizer = WordTokenizer(words)
    if stop is not None and stop not in words:
        raise NextwordError(f'The stop word {stop!r} is not in "vocabulary".')
    if not isinstance(listed, dict):
        raise NextwordError('"next" must map each context to a list of probabilities.')
    for context, row in listed.items():
        if not isinstance(row, list) or len(row) != len(words):
            raise NextwordError(f"The context {context!r} must have {len(words)} probabilities, one for each word.")
        name = f"A probability after {context!r}"
        for probability in row:
            check_number(name, probability, 0, 1)
        if abs(math.fsum(row) - 1) > SUM_TOLERANCE:
            raise NextwordError(f"The probabilities after {context!r} add up to {math.fsum(row):g}, not 1.")
    rows = {tuple(tokenizer.encode(context)): row for context, row in listed.items()}
    return Table(tokenizer, frozenset(tokenizer.encode(stop or "")), rows)


class TableBackend:
    """Its cache holds tokens where a transformer's holds keys and values, so a scheduler's mistake shows here too."""

    def __init__(self, table: Table, slots: int = 16 * CONTEXT) -> None:
        self._start = table.tokenizer.size
        self.vocabulary, self.context, self.slots, self.max_rows = self._start + 1, min(CONTEXT, slots), slots, 256
        self._rows, self._longest = table.rows, max(map(len, table.rows), default=0)
        self._cache = np.zeros(slots, np.int64)

    def forward(self, segments: Sequence[Segment]) -> Outputs:
        for tokens, slots, *_ in segments:
            self._cache[slots[-len(tokens) :]] = tokens
        # A context that is too long to be listed is cut to one that is still too long.
        contexts = [
            self._cache[slots[: min(end, self._longest + 2)]].tolist()
            for _, slots, outputs, *_ in segments
            for end in range(len(slots) - outputs + 1, len(slots) + 1)
        ]
        probabilities = np.zeros((len(contexts), self.vocabulary))
        for row, context in zip(probabilities, contexts, strict=True):
            row[:-1] = self._rows.get(tuple(context[context[0] == self._start :]), 1 / self._start)
        with np.errstate(divide="ignore"):
            return Outputs(np.log(probabilities).astype(np.float32), np.log(probabilities.sum(axis=1)).tolist())
