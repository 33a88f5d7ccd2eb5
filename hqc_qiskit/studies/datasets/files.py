"""Reading a data set from a user's file."""

from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from .cells import read_cells
from .column import Column, folded, tidied
from .dataset import DROP, TARGET, Dataset, counted, listed
from .features import is_identifier, parse_features
from .labels import LABEL_NAMES, find_labels, parse_labels
from .table import find_columns


def load_file(path: Path, target: str | None, drop: list[str]) -> Dataset:
    """Return the data set in `path`."""
    notes: list[str] = []
    rows, delimiter = read_cells(path, notes)
    columns = find_columns(rows, LABEL_NAMES | {"y"} if target is None else {folded(target)}, notes)
    dropped = [_select(columns, name, DROP) for name in drop]
    if len(kept := [column for column in columns if column not in dropped]) < 2:
        raise ValueError("It has no feature beside the labels.")
    labels = find_labels(kept, notes) if target is None else _select(kept, target, TARGET)
    features = [column for column in kept if column is not labels]
    identifiers = [column for column in features if is_identifier(column, features)]
    for reason, skipped in (("as asked", dropped), ("as identifiers of rows", identifiers)):
        if skipped:
            notes.append(f"Skipped {reason}: {listed([repr(c.name) for c in skipped])}.")
    if not (features := [column for column in features if column not in identifiers]):
        raise ValueError(f"It has no feature beside the labels. {notes[-1]}")
    labels, *features = _without_incomplete_rows([labels, *features], notes)
    y, table = parse_labels(labels, notes), parse_features(features, delimiter, notes)
    X = table.to_numpy(float).copy()
    return Dataset(path.name, X, y, tuple(table), labels.name, tuple(notes))


def _select(columns: list[Column], name: str, option: str) -> Column:
    matches = [c for c in columns if c.name == tidied(name)]
    matches = matches or [c for c in columns if folded(c.name) == folded(name)]
    if len(matches := matches or [c for c in columns if str(c.number) == name]) == 1:
        return matches[0]
    near = get_close_matches(name, [c.name for c in columns if not matches], n=1)
    raise ValueError(
        f"It has {counted(len(matches), 'column')} named {name!r}."
        f"{f' Did you mean {near[0]!r}?' if near else ''} Give {option} a name or a number: "
        f"{listed([f'{c.name!r} ({c.number})' for c in matches or columns], 12)}."
    )


def _without_incomplete_rows(columns: list[Column], notes: list[str]) -> list[Column]:
    """Skip the rows with a missing value, if they are few. The labels come first in `columns`."""
    if not (gappy := [c for c in columns if c.counts.total() < len(c.cells)]):
        return columns
    gaps = pd.DataFrame({c: [cell not in c.counts for cell in c.cells] for c in gappy})
    lost, labels = gaps.any(axis=1).to_numpy(), columns[0]
    rows = f"{counted(lost.sum(), 'row')} with a missing value ({listed([*labels.rows[lost]])})"
    shares = pd.Series(lost).groupby(labels.cells).mean()[list(labels.counts)]
    if (too_many := lost.mean() > 1 / 10) or shares.max() > 1 / 2:
        loss = "over a tenth of the rows" if too_many else f"most of class {shares.idxmax()!r}"
        worst = [f"{c.name!r} lacks {n:,}" for c, n in gaps.sum().nlargest(len(gappy)).items()]
        advice = f"Fill in the values, or use {DROP}."
        raise ValueError(f"Skipping {rows} would lose {loss}. Column {listed(worst)}. {advice}")
    notes.append(f"Skipped {rows}.")
    return [Column(c.name, c.number, c.cells[~lost], c.rows[~lost]) for c in columns]
