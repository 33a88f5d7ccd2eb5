"""Choosing the label column, and turning it into classes."""

import numpy as np

from .column import Column, folded, tidied
from .dataset import TARGET, listed

LABEL_NAMES = {"target", "class", "label"}
# Names that make a column a likely label, though not a certain one.
_OUTCOME_NAMES = {"outcome", "survived", "died", "diagnosis", "result", "response", "status"}
_MOST_NUMBERED_CLASSES = 10
# With more classes than this, most of them of one row, a column is a measure or an identifier.
_MANY_CLASSES = 20


def find_labels(columns: list[Column], notes: list[str]) -> Column:
    """Return the column that evidently holds the labels, or ask which does."""
    last, possible = columns[-1], list(filter(_looks_like_labels, columns))
    likely = [c for c in possible if c is last or folded(c.name) in _OUTCOME_NAMES]
    named = [c for c in columns if folded(c.name) in LABEL_NAMES]
    # Anywhere but last, y is more likely a coordinate.
    if named := named or [c for c in [last] if folded(c.name) == "y"]:
        # A class may also be a passenger's or a pupil's.
        rivals = [c for c in likely if len(c.counts) == 2 or folded(c.name) in _OUTCOME_NAMES]
        likely = named + (rivals if folded(named[0].name) == "class" else [])
    else:
        likely += [c for c in possible if c.words]
        # Text that comes last outranks numbers, unless it is a usual feature.
        if not (last in likely and last.words) or folded(last.name) in ("sex", "gender"):
            likely += [c for c in possible if c.name == "1"]
            likely += [c for c in possible if len(c.counts) == 2 and likely]
    if len(set(likely)) != 1:
        names = [repr(c.name) for c in dict.fromkeys(likely or possible or columns)]
        raise ValueError(f"Which column holds the labels? Give {TARGET} one of {listed(names)}.")
    if not named:
        notes.append(f"Took the labels from column {likely[0].name!r}, which looks like labels.")
    return likely[0]


def _looks_like_labels(column: Column) -> bool:
    n_values, n_rows = len(column.counts), column.counts.total()
    if column.word_share > 0.5:
        return 2 <= n_values <= n_rows / 2 + 1 and not column.has_dates
    most = min(_MOST_NUMBERED_CLASSES, max(2, n_rows**0.5), n_rows - 1)
    return 2 <= n_values <= most and not column.has_fractions


def parse_labels(column: Column, notes: list[str]) -> np.ndarray:
    """Return the column's classes: integers if all are whole numbers, and otherwise text."""
    advice = f"Name a column of classes with {TARGET}."
    # Long codes stay text, since floats would merge them.
    numeric = all(abs(column.numbers) < 2**53)
    if numeric and column.has_fractions:
        place = column.quote(column.cells[column.numbers % 1 > 0][0])
        raise ValueError(f"{place}, so the target is continuous. {advice}")
    y = column.numbers.astype(np.int64) if numeric else merge_spellings(column)
    classes, starts, sizes = np.unique(y, return_index=True, return_counts=True)
    if not 1 < len(classes) <= max(_MANY_CLASSES, len(y) / 2):
        found = "only one class" if len(classes) == 1 else f"{len(classes):,} different values"
        raise ValueError(f"Column {column.name!r} has {found} in {len(y):,} rows. {advice}")
    note_merges(column, y, notes)
    if lone := [f"{y[i].item()!r} (row {column.rows[i]})" for i in starts[sizes == 1]]:
        notes.append(f"Classes of a single row, which may be mistakes: {listed(lone)}.")
    return y


def note_merges(column: Column, values: np.ndarray, notes: list[str]) -> None:
    for value in np.unique(values).tolist():
        if len(forms := list(map(repr, dict.fromkeys(column.cells[values == value])))) > 1:
            notes.append(f"Read {listed(forms)} in {column.name!r} as one class, {value!r}.")


def merge_spellings(column: Column) -> np.ndarray:
    """Return the cells, each in the commonest spelling among those that fold to the same."""
    # Case is meant where it alone tells pairs of letters apart, as in the genotypes AA, Aa and aa.
    [first, *others] = set(map(folded, column.counts))
    key = folded if others or len(first) != 2 else tidied
    commonest = {key(cell): tidied(cell) for cell, _ in reversed(column.counts.most_common())}
    return np.array([commonest[key(cell)] for cell in column.cells])
