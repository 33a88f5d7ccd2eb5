"""Finding the table among a file's cells: its header, its rows and its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from .dataset import counted, listed

_LAYOUT_SAMPLE_ROWS = 200
# What pandas calls a column without a name, and writes back as its name.
_PANDAS_UNNAMED = re.compile(r"unnamed: \d+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Column:
    """A column's name and cells, and the file's row number for each cell."""

    name: str
    cells: Sequence[str]
    row_numbers: Sequence[int]

    def quote(self, index: int) -> str:
        """Say where a cell is and what it holds, as the start of a message."""
        cell = self.cells[index].strip()
        content = f"holds {_shortened(cell)!r}" if cell else "is empty"
        return f"Column {self.name!r}, row {self.row_numbers[index]} {content}"

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


@dataclass(frozen=True)
class Table:
    """The named columns under a header."""

    header_row: int
    columns: list[Column]


def tidied(text: str) -> str:
    """Return `text` with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def folded(text: str) -> str:
    """Return the form in which names and labels are compared."""
    return tidied(text).casefold()


def find_table(
    rows: list[list[str]], names_labels: Callable[[list[str]], bool], notes: list[str]
) -> Table:
    """Return the table in `rows`, and add to `notes` whatever lies outside it."""
    filled = {number: row for number, row in enumerate(rows, 1) if any(map(str.strip, row))}
    if not filled:
        raise ValueError("It is empty.")
    header_row = _find_header(filled, names_labels)
    row_numbers = [number for number in filled if number > header_row]
    if not row_numbers:
        raise ValueError(f"It has no data below the header in row {header_row}.")

    titles = [
        f"row {number} ({_shortened(tidied(' '.join(row)))!r})"
        for number, row in filled.items()
        if number < header_row
    ]
    if titles:
        notes.append(f"Skipped above the header: {listed(titles)}.")
    if empty := [number for number in range(1, len(rows) + 1) if number not in filled]:
        notes.append(f"Skipped {counted(len(empty), 'empty row')}: {listed(empty)}.")

    by_column = zip_longest(filled[header_row], *(filled[n] for n in row_numbers), fillvalue="")
    columns = [Column(tidied(cells[0]), cells[1:], row_numbers) for cells in by_column]
    return Table(header_row, _named_columns(columns, header_row, notes))


def _find_header(filled: dict[int, list[str]], names_labels: Callable[[list[str]], bool]) -> int:
    """Return the first row that spans the columns which most rows fill.

    The first of those columns may be blank, as it is above an index. A row that names the label
    column goes first, and may have more such blanks.
    """
    sample = list(filled.items())[:_LAYOUT_SAMPLE_ROWS]
    spans = {number: tuple(i for i, c in enumerate(row) if c.strip()) for number, row in sample}
    frequency = Counter(spans.values())
    usual = max(frequency, key=lambda span: (len(span) > 1, frequency[span], len(span)))
    if len(usual) < 2:
        raise ValueError(
            "It has only one column. It needs features and labels, separated by commas, "
            "semicolons or tabs."
        )
    for number, span in spans.items():
        after_index = {column for column in usual if column >= span[0]}
        if len(after_index) > 1 and after_index <= set(span) and names_labels(filled[number]):
            return number
    return next(number for number, span in spans.items() if set(usual[1:]) <= set(span))


def _named_columns(columns: list[Column], header_row: int, notes: list[str]) -> list[Column]:
    named: list[Column] = []
    empty = []
    for position, column in enumerate(columns, 1):
        if column.name and not _PANDAS_UNNAMED.fullmatch(folded(column.name)):
            named.append(column)
        elif column.is_empty:
            empty.append(position)
        elif not named:
            notes.append(f"Skipped column {position}, which has no name, as a row index.")
        else:
            index = next(i for i, cell in enumerate(column.cells) if cell.strip())
            raise ValueError(
                f"Row {column.row_numbers[index]} has a value in column {position}, which has no "
                f"name in row {header_row}. Name the column, or remove the value."
            )
    if empty:
        notes.append(f"Skipped {counted(len(empty), 'empty column')}: {listed(empty)}.")
    return named


def _shortened(text: str, width: int = 40) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
