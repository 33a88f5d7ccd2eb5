"""Turning columns of text into features and labels."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .dataset import listed
from .table import Column, folded, tidied

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}
# 1,234 or 1.234: a thousand and more, or a little over one.
_MAY_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_HAS_THOUSANDS = re.compile(r"[-+]?\d{1,3}([.,' ]\d{3})+([.,]\d+)?")
_PLAIN_NUMBERS = "Save the file with commas between cells, decimal points and no thousands marks."
# With more classes than this, most of them of one row, a column is a measure or an identifier.
_MANY_CLASSES = 20


def as_number(cell: str) -> float | None:
    """Return the finite number in `cell`, whether it has a decimal point or a decimal comma."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    # Python reads 2020_01 as a number, and nobody else does.
    return number if math.isfinite(number) and "_" not in cell else None


def is_missing(cell: str) -> bool:
    """Say whether `cell` is empty, or one of the usual marks for a missing value."""
    return folded(cell) in _MISSING


def holds_text(column: Column) -> bool:
    """Say whether `column` has values, and no number among them."""
    return not column.is_empty and not any(
        as_number(cell) is not None or _HAS_THOUSANDS.fullmatch(folded(cell))
        for cell in column.cells
    )


def parse_features(
    columns: list[Column], delimiter: str | None, notes: list[str]
) -> NDArray[np.float64]:
    """Return the columns as a matrix, and add to `notes` what was retyped."""
    X = np.empty((len(columns[0].cells), len(columns)))
    truth_columns = []
    for position, column in enumerate(columns):
        if all(folded(cell) in _TRUTH_VALUES for cell in column.cells):
            X[:, position] = [_TRUTH_VALUES[folded(cell)] for cell in column.cells]
            truth_columns.append(repr(column.name))
        else:
            X[:, position] = _parse_numbers(column)
    if truth_columns:
        notes.append(f"Read true as 1 and false as 0 in {listed(truth_columns)}.")
    _check_decimal_mark(columns, delimiter, notes)
    return X


def parse_labels(column: Column, notes: list[str]) -> np.ndarray:
    """Return the column's classes, and add to `notes` the spellings that were merged."""
    frequency = Counter(column.cells)
    for spelling in frequency:
        if is_missing(spelling):
            raise ValueError(
                f"{column.quote(column.cells.index(spelling))}, so its label is missing. "
                "Give it a class name, or delete the row."
            )

    label_of = _whole_number_labels(column, frequency) or _text_labels(frequency)
    spellings: dict[int | str, list[str]] = {}
    for spelling, label in label_of.items():
        spellings.setdefault(label, []).append(repr(spelling))
    _check_class_count(column, len(spellings))
    notes.extend(
        f"Read the labels {listed(forms)} as one class, {label!r}."
        for label, forms in spellings.items()
        if len(forms) > 1
    )
    return np.array([label_of[cell] for cell in column.cells])


def _parse_numbers(column: Column) -> NDArray[np.float64]:
    # NumPy turns None into NaN.
    numbers = np.array([as_number(cell) for cell in column.cells], dtype=np.float64)
    faulty = np.flatnonzero(np.isnan(numbers))
    if not len(faulty):
        return numbers

    cell = folded(column.cells[faulty[0]])
    if is_missing(cell):
        advice = "so a value is missing. Fill it in, or delete the row or the column."
    elif _HAS_THOUSANDS.fullmatch(cell):
        advice = f"which has a thousands mark. {_PLAIN_NUMBERS}"
    elif len(faulty) == len(numbers):
        advice = (
            "and features must be numbers. Code the column as numbers, delete it, "
            "or name it with --target if it holds the labels."
        )
    else:
        advice = "which is not a finite number. Correct it, or delete the row."
    others = f" The column has {len(faulty):,} unreadable cells." if len(faulty) > 1 else ""
    raise ValueError(f"{column.quote(faulty[0])}, {advice}{others}")


def _check_decimal_mark(columns: list[Column], delimiter: str | None, notes: list[str]) -> None:
    """Refuse numbers unless the file as a whole shows which mark is its decimal one."""

    def cells_with(mark: str) -> Iterator[tuple[Column, int]]:
        for column in columns:
            if mark in "".join(column.cells):
                yield from ((column, i) for i, cell in enumerate(column.cells) if mark in cell)

    comma, point = next(cells_with(","), None), next(cells_with("."), None)
    if comma and point:
        raise ValueError(
            f"Numbers have both commas and points. {Column.quote(*comma)}. "
            f"{Column.quote(*point)}. {_PLAIN_NUMBERS}"
        )
    # Files with semicolons come from places where a point may mark thousands.
    mark, doubtful = (",", comma) if comma else (".", point if delimiter == ";" else None)
    if doubtful and all(_MAY_BE_THOUSANDS.fullmatch(c.cells[i]) for c, i in cells_with(mark)):
        raise ValueError(
            f"{Column.quote(*doubtful)}, and no cell shows whether {mark!r} marks decimals or "
            f"thousands. {_PLAIN_NUMBERS}"
        )
    if comma:
        notes.append("Read the commas in numbers as decimal commas.")


def _whole_number_labels(column: Column, frequency: Counter[str]) -> dict[str, int | str] | None:
    numbers = {cell: number for cell in frequency if (number := as_number(cell)) is not None}
    # Long codes stay text, since floats would merge them.
    if len(numbers) < len(frequency) or max(map(abs, numbers.values())) >= 2**53:
        return None
    for cell, number in numbers.items():
        if not number.is_integer():
            raise ValueError(
                f"{column.quote(column.cells.index(cell))}, so the target is continuous. Name a "
                "column of classes with --target, or group these values into named classes."
            )
    return {cell: int(number) for cell, number in numbers.items()}


def _text_labels(frequency: Counter[str]) -> dict[str, int | str]:
    commonest: dict[str, str] = {}
    for cell, _ in frequency.most_common():
        commonest.setdefault(folded(cell), tidied(cell))
    return {cell: commonest[folded(cell)] for cell in frequency}


def _check_class_count(column: Column, n_classes: int) -> None:
    n_rows = len(column.cells)
    if n_classes == 1:
        problem = "and so does every other row: there is only one class"
    elif n_classes > max(_MANY_CLASSES, n_rows / 2):
        problem = (
            f"one of {n_classes:,} different values in {n_rows:,} rows: "
            "the target is continuous or an identifier"
        )
    else:
        return
    raise ValueError(f"{column.quote(0)}, {problem}. Name a column of classes with --target.")
