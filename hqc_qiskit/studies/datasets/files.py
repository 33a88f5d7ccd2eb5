"""Reading a data set from a user's file."""

from difflib import get_close_matches
from functools import partial
from pathlib import Path

from .cells import read_cells
from .dataset import Dataset, listed
from .table import Column, Table, find_table, folded, tidied
from .values import as_number, holds_text, is_missing, parse_features, parse_labels

_TARGET_NAMES = ("target", "class", "label")


def load_file(path: Path, target: str | None) -> Dataset:
    """Return the data set in `path`. Every complaint about its content starts with the path."""
    try:
        return _read_dataset(path, target)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_dataset(path: Path, target: str | None) -> Dataset:
    cells = read_cells(path)
    notes = list(cells.notes)
    table = find_table(cells.rows, partial(_names_labels, target), notes)
    _check_header(table, target)
    if target is None:
        labels = _evident_target(table.columns, notes)
    else:
        labels = _named_target(table.columns, target)

    others = [column for column in table.columns if column is not labels]
    features = [column for column in others if not column.is_empty]
    if empty := [repr(column.name) for column in others if column.is_empty]:
        notes.append(f"Skipped for having no values: {listed(empty)}.")
    if not features:
        raise ValueError(f"It has no feature beside the labels in {labels.name!r}.")

    X = parse_features(features, cells.delimiter, notes)
    y = parse_labels(labels, notes)
    names = tuple(column.name for column in features)
    return Dataset(path.name, X, y, names, labels.name, tuple(notes))


def _names_labels(target: str | None, row: list[str]) -> bool:
    """Say whether `row` is all names, and the label column's is among them."""
    wanted = _TARGET_NAMES if target is None else (folded(target),)
    return any(folded(cell) in wanted for cell in row) and not any(
        as_number(cell) is not None or (cell.strip() and is_missing(cell)) for cell in row
    )


def _check_header(table: Table, target: str | None) -> None:
    """Refuse a first row that could be data, which would be lost as column names."""
    names = [column.name for column in table.columns]
    worded = [column for column in table.columns if as_number(column.name) is None]
    numbered_by_pandas = len(names) > 2 and names == [str(i) for i in range(len(names))]
    if numbered_by_pandas or len(worded) == len(names):
        return
    # Features may be named by numbers, such as years or wavelengths, if another name shows that
    # the row is a header: a word above numbers, or the name of the target.
    for column in worded:
        name = folded(column.name)
        is_target = name in (*_TARGET_NAMES, "y", folded(target or ""))
        could_be_value = is_missing(name) or name in map(folded, set(column.cells))
        if (is_target or not holds_text(column)) and not could_be_value:
            return
    raise ValueError(
        f"Row {table.header_row} ({listed(names, 4)}) looks like data, not like column names. "
        "Put a row above the data that names every column, or name the labels with --target "
        "if this is that row."
    )


def _named_target(columns: list[Column], target: str) -> Column:
    matches = [column for column in columns if column.name == tidied(target)] or [
        column for column in columns if folded(column.name) == folded(target)
    ]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are named {target!r}. Rename all but one.")
    if not matches:
        names = [column.name for column in columns]
        near = get_close_matches(target, names, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(
            f"It has no column {target!r}.{hint} "
            f"Give --target one of {listed([repr(name) for name in names], 12)}."
        )
    return matches[0]


def _evident_target(columns: list[Column], notes: list[str]) -> Column:
    candidates = [column for column in columns if folded(column.name) in _TARGET_NAMES]
    # Anywhere else, y is more likely a coordinate.
    if not candidates and folded(columns[-1].name) == "y":
        candidates = columns[-1:]
    if len(candidates) == 1:
        return candidates[0]

    candidates = candidates or [column for column in columns if holds_text(column)]
    if len(candidates) == 1:
        notes.append(f"Took the labels from {candidates[0].name!r}, the only column of text.")
        return candidates[0]

    # Those with the fewest different values are the likeliest.
    likely = sorted(candidates or columns, key=lambda column: len(set(column.cells)))
    raise ValueError(
        "It does not say which column holds the labels. Name it with --target: "
        f"{listed([repr(column.name) for column in likely])}."
    )
