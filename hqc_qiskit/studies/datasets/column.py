"""A column of text cells, and what they look like."""

import math
import re
import unicodedata
from collections import Counter

import numpy as np

_MISSING = {"", "?", ".", "na", "n/a", "#n/a", "#div/0!", "#value!", "<na>", "nan", "null"}
_DATE_OR_TIME = re.compile(r"\d+([-/.])\w+\1\d+|\d:\d\d|\b[A-Za-z]{3,9}\.? (\d\d?, )\d{4}$")
_MOST_CATEGORIES = 50


def tidied(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def folded(text: str) -> str:
    """Return the form in which names and labels are compared."""
    return tidied(text).casefold()


def as_number(cell: str) -> float:
    """Return the finite number in `cell`, which may have a decimal comma, or else NaN."""
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
    # Python reads 2020_01 as a number, and nobody else does.
    return number if math.isfinite(number) and "_" not in cell else math.nan


def is_word(cell: str) -> bool:
    return math.isnan(as_number(cell)) and cell.casefold() not in _MISSING


class Column:
    """A column's name and number, and its cells with their rows. `counts` omits missing values."""

    def __init__(self, name: str, number: int, cells: np.ndarray, rows: np.ndarray) -> None:
        self.name, self.number, self.cells, self.rows = name, number, cells, rows
        self.numbers = np.fromiter(map(as_number, cells), float)
        others = dict.fromkeys(cells[np.isnan(self.numbers)])
        self.words = list(filter(is_word, others))
        self.counts = Counter(cells)
        for missing in others.keys() - self.words:
            del self.counts[missing]
        self.word_share = sum(self.counts[w] for w in self.words) / max(1, self.counts.total())
        self.has_few_values = len(self.counts) <= min(_MOST_CATEGORIES, len(cells) / 2 + 1)
        self.has_fractions = bool(np.any(self.numbers % 1 > 0))
        self.has_dates = self.word_share > 0.5 and all(map(_DATE_OR_TIME.search, self.words))

    def quote(self, cell: str) -> str:
        """Say where a value first occurs, as the start of a message."""
        row = self.rows[self.cells == cell][0]
        return f"Column {self.name or self.number!r}, row {row} holds {cell[:40]!r}"
