"""Columns of text cells, and finding the table that they form among a file's rows."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from ... import progress

# The options as messages name them.
TARGET = "--target (target= in Python)"
DROP = "--drop COL (drop= in Python)"

_MISSING = re.compile(r"|[?.]|na|nan|null|<na>|<null>|#?n/a|#div/0!|#value!", re.IGNORECASE)
# A number in groups of thousands, for each decimal mark.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d?\d?([{other}'’\s])\d\d\d(\1\d\d\d)*([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_DATE_OR_TIME = re.compile(r"\d+([-/.])\w+\1\d+|\d:\d\d|\b[A-Za-z]{3,9}\.? (\d\d?, )\d{4}$")
_MOST_CATEGORIES = 50
_MOST_NUMBERED_CLASSES = 10
_SAMPLE_ROWS = 1000
# What pandas and R call a column without a name, and write back as its name.
_NO_NAME = re.compile(r"(unnamed: \d+(\.\d+)?|\.\.\.\d+)?")
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|mean|median|sd|std\.?( ?dev\.?)?)( ?\(.*\))?:?"
)


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], limit: int = 6) -> str:
    """Join the first few items, so that a message stays short whatever the file's size."""
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def tidied(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def folded(text: str) -> str:
    """Return the form in which names and labels are compared."""
    return tidied(text).casefold()


def _as_number(cell: str, decimal_mark: str) -> float:
    """Return the finite number in `cell`, which may have thousands marks, or else NaN."""
    if grouped := _GROUPED[decimal_mark].fullmatch(cell := cell.replace("−", "-")):
        cell = cell.replace(grouped[1], "")
    # Python reads 2020_01 as a number, and nobody else does.
    if "_" in cell or ("," if decimal_mark == "." else ".") in cell:
        return math.nan
    try:
        return number if math.isfinite(number := float(cell.replace(",", "."))) else math.nan
    except ValueError:
        return math.nan


def is_word(cell: str) -> bool:
    return not _MISSING.fullmatch(cell) and all(math.isnan(_as_number(cell, m)) for m in ".,")


@dataclass(eq=False)
class Column:
    """A column's name and number, and its cells with their rows. `counts` omits missing values.

    A column is nominal if its file declares it so. Each cell but an empty one is then a category,
    exactly as written.
    """

    name: str
    number: int
    cells: np.ndarray
    rows: np.ndarray
    is_nominal: bool = False

    def __post_init__(self) -> None:
        cells = self.cells
        # Only the whole table can tell which decimal mark is meant, so both readings are kept.
        self.by_point, self.by_comma = (np.array([_as_number(c, m) for c in cells]) for m in ".,")
        self.numbers = np.where(np.isnan(self.by_point), self.by_comma, self.by_point)
        others = dict.fromkeys(cells[np.isnan(self.numbers)])
        self.words = list(filter(None if self.is_nominal else is_word, others))
        self.counts = Counter(cells)
        for missing in others.keys() - self.words:
            del self.counts[missing]
        self.word_share = sum(self.counts[w] for w in self.words) / max(1, self.counts.total())
        self.has_few_values = len(self.counts) <= min(_MOST_CATEGORIES, len(cells) / 2 + 1)
        self.has_fractions = bool(np.any(self.numbers % 1 > 0))
        self.has_dates = self.word_share > 0.5 and all(map(_DATE_OR_TIME.search, self.words))

    @property
    def may_be_labels(self) -> bool:
        n_values, n_rows = len(self.counts), self.counts.total()
        if self.is_nominal:
            return n_values >= 2
        if self.word_share > 0.5:
            return 2 <= n_values <= n_rows / 2 + 1 and not self.has_dates
        most = min(_MOST_NUMBERED_CLASSES, max(2, n_rows**0.5), n_rows - 1)
        return 2 <= n_values <= most and not self.has_fractions

    def quote(self, cell: str) -> str:
        """Say where a value first occurs, as the start of a message."""
        row = self.rows[self.cells == cell][0]
        return f"Column {self.name or self.number!r}, row {row} holds {cell[:40]!r}"


@dataclass(frozen=True)
class Table:
    """A file's columns, and what its format says about them."""

    columns: list[Column]
    # Where the labels are if no name says otherwise.
    usual_labels: Column | None = None
    # The names of the columns that the file declares as its labels.
    outputs: Sequence[str] = ()
    # Whether 1.234 has a decimal point even if no other cell shows it.
    expects_points: bool = True


def find_table(rows: list[list[str]], label_names: set[str], notes: list[str]) -> Table:
    """Return the table among `rows`, and add to `notes` whatever lies outside it."""
    filled = {n: cells for n, row in enumerate(rows, 1) if any(cells := list(map(str.strip, row)))}
    if not filled:
        raise ValueError("It is empty.")
    if empty := [n for n in range(1, len(rows) + 1) if n not in filled]:
        notes.append(f"Skipped {counted(len(empty), 'empty row')}: {listed(empty)}.")
    seen = Counter(chain(*filled.values()))

    def is_label_name(cell: str) -> bool:
        return is_word(cell) and folded(cell) in label_names and seen[cell] == 1

    def columns_under(names: list[str], body: list[int]) -> list[Column]:
        grid = np.array([*zip_longest(names, *map(filled.get, body), fillvalue="")], dtype=object)
        numbers = np.array(body)
        columns = progress.counted("Reading columns", grid)
        return [Column(tidied(c[0]), n, c[1:], numbers) for n, c in enumerate(columns, 1)]

    top = _first_full_row(filled, is_label_name)
    above, body, below = [n for n in filled if n < top], [n for n in filled if n > top], []
    while body and _is_footer(filled[body[-1]], lambda c: seen[c] == 1 + (c in filled[top])):
        below.append(body.pop())
    if not body:
        raise ValueError(f"It has no data below row {top}.")
    names, sample, header = filled[top], body[:_SAMPLE_ROWS], None
    again = [n for n in body if filled[n] == names]
    if again and all(map(is_word, names)) and not all(map(is_word, filled[body[0]])):
        raise ValueError(f"Row {again[0]} repeats the header, as in joined files. Remove it.")
    if not any(map(is_label_name, names)) and _is_data(columns_under(names, sample), label_names):
        body.insert(0, top)
        if above and sum(map(is_word, filled[above[-1]])) >= max(2, len(names) - 1):
            header = filled[above.pop()]
            names = _aligned(header, columns_under([], body), any(map(is_label_name, header)))
        else:
            names = [str(c.number) if c.counts else "" for c in columns_under([], body)]
            notes.append("Found no header, so the columns are named by their numbers.")
    if outside := [f"row {n} ({tidied(' '.join(filled[n]))[:40]!r})" for n in above + below]:
        notes.append(f"Skipped outside the table: {listed(outside)}.")
    columns = columns_under(names, body)
    return Table(columns, columns[0] if header and names == ["1", *header] else None)


def _first_full_row(filled: dict[int, list[str]], is_label_name: Callable[[str], bool]) -> int:
    """The first row that fills the usual columns but an index. One that names the labels wins."""
    spans = {n: [i for i, c in enumerate(filled[n]) if c] for n in list(filled)[:_SAMPLE_ROWS]}
    frequency = Counter(map(tuple, spans.values()))
    usual = max(frequency, key=lambda span: (len(span) > 1, frequency[span], len(span)))
    if len(usual) < 2:
        raise ValueError("It has only one column. It needs features and labels, as in 1.5,2,oak.")
    for n, span in spans.items():
        words = [cell for cell in filled[n] if is_word(cell)]
        is_full = {column for column in usual if column >= span[0]} <= set(span)
        if is_full and len(words) == len(span) > 1 and any(map(is_label_name, words)):
            return n
    return next(n for n, span in spans.items() if set(usual[1:]) <= set(span))


def _aligned(header: list[str], columns: list[Column], names_labels: bool) -> list[str]:
    """Move a header that is one cell short past R's row names, or past labels that come first."""
    first, last = columns[0], columns[-1]
    if len(first.counts) == len(first.cells) and not first.has_fractions:
        return [""] * (len(header) < len(columns)) + header
    is_short = [n for n, name in enumerate(header, 1) if name] == [*range(1, len(columns))]
    labels_lead = first.may_be_labels and not (last.may_be_labels or names_labels)
    return ["1", *header] if is_short and labels_lead else header


def _is_footer(row: list[str], is_unique: Callable[[str], bool]) -> bool:
    """Say whether `row` is a remark or a summary such as Total, and not of a class so named."""
    words = [folded(cell) for cell in row if is_word(cell) and is_unique(cell)]
    return len(words) == sum(map(bool, row)) == 1 or any(map(_SUMMARY.fullmatch, words))


def _is_data(columns: list[Column], label_names: set[str]) -> bool:
    """Say whether the columns' names are really one more row of their cells."""
    names = [column.name for column in columns if column.name]
    worded = [column for column in columns if is_word(column.name)]
    unseen = [column for column in worded if folded(column.name) not in map(folded, column.counts)]
    numbered_by_pandas = len(names) > 2 and names == list(map(str, range(len(names))))
    # A word above numbers is a name, unless the row also holds a class of the rows below.
    above_numbers = any(column.counts and column.word_share < 0.5 for column in unseen)
    has_class = unseen != worded or columns[-1].name in columns[-1].counts
    if len(worded) == len(names):
        return not above_numbers and len(unseen) <= len(names) / 2
    if numbered_by_pandas or (above_numbers and not has_class):
        return False
    # Features may be named by numbers, such as years, and a class may have a single row.
    by_number = any(map(str.isdecimal, label_names))
    if unseen == worded and any(column.has_few_values for column in unseen) and not by_number:
        raise ValueError(
            f"The row {listed([*map(repr, names)], 4)} may be data or the header. Give {TARGET} "
            "the label column's name if it is the header, and its number if it is data."
        )
    return True


def named_columns(columns: list[Column], notes: list[str]) -> list[Column]:
    """Return the columns but for empty ones and a row index."""
    named: list[Column] = []
    for column in filter(lambda column: column.counts, columns):
        if not _NO_NAME.fullmatch(folded(column.name)):
            named.append(column)
        elif not named:
            notes.append(f"Skipped column {column.number}, which has no name, as a row index.")
        else:
            place = column.quote(next(iter(column.counts)))
            raise ValueError(f"{place}, but has no name. Complete the header, or remove the value.")
    if empty := [repr(c.name) if c.name else c.number for c in columns if not c.counts]:
        notes.append(f"Skipped {counted(len(empty), 'empty column')}: {listed(empty)}.")
    return named
