"""Choosing a table's labels and features, and turning them into arrays."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from .tables import DROP, TARGET, Column, Table, counted, folded, listed, named_columns, tidied

LABEL_NAMES = {"target", "class", "label"}
# Names that make a column a likely label, though not a certain one.
_OUTCOME_NAMES = {"outcome", "survived", "died", "diagnosis", "result", "response", "status"}
# With more classes than this, most of them of one row, a column is a measure or an identifier.
_MANY_CLASSES = 20
# These match names as lower-case words: ID, patient_id and PassengerId, but not acid or LIPID.
_ID_NAME = re.compile(
    r"\b(uu)?id\b|\b(code|serial) n(umber|o)\b"
    r"|^(case|customer|patient|record|sample|subject|user) ?(id|no|number)$"
)
# Names of an index that are also plain words.
_INDEX_NAME = re.compile(r"(s[lr]? ?)?no|row ?(no|number|names?)?|index( level \d)?|#")
# Infinity, or a number with a decimal or thousands mark, and perhaps a currency or a unit.
_MEASURE = re.compile(r"\W*[\d.,'’\s]+[.,'’\s]\d+\D{0,6}|\W?inf(inity)?", re.IGNORECASE)
# In fewer rows, a measurement could look like an identifier by chance.
_FEWEST_ROWS = 10
# Identifiers nearly all differ, since only a few samples are entered twice.
_DISTINCT_SHARE = 0.8
# Without a name to go by, seven digits are a sample's code rather than an amount.
_SMALLEST_CODE = 10**6
# More different numbers than this are amounts or identifiers, and no codes of categories.
_MOST_CODES = 12
# Text of more words than this is a sentence.
_LONGEST_NAME = 8


def split_columns(
    table: Table, target: str | None, drop: list[str], notes: list[str]
) -> list[Column]:
    """Return the column of labels and then those of features, without their incomplete rows."""
    columns = named_columns(table.columns, notes)
    dropped = [_select(columns, name, DROP) for name in drop]
    if len(kept := [column for column in columns if column not in dropped]) < 2:
        raise ValueError("It has no feature beside the labels.")
    labels = _find_labels(kept, table, notes) if target is None else _select(kept, target, TARGET)
    features = [column for column in kept if column is not labels]
    identifiers = [column for column in features if _is_identifier(column, features)]
    for reason, skipped in (("as asked", dropped), ("as identifiers of rows", identifiers)):
        if skipped:
            notes.append(f"Skipped {reason}: {listed([repr(c.name) for c in skipped])}.")
    if not (features := [column for column in features if column not in identifiers]):
        raise ValueError(f"It has no feature beside the labels. {notes[-1]}")
    return _without_incomplete_rows([labels, *features], notes)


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
    gaps = {c: len(c.cells) - c.counts.total() for c in columns}
    if not (gappy := sorted(filter(gaps.get, columns), key=lambda c: -gaps[c])):
        return columns
    lost = np.any([[cell not in c.counts for cell in c.cells] for c in gappy], axis=0)
    labels = columns[0]
    rows = f"{counted(lost.sum(), 'row')} with a missing value ({listed([*labels.rows[lost]])})"
    halved = [k for k, n in Counter(labels.cells[lost]).items() if 0 < labels.counts[k] < 2 * n]
    if (too_many := lost.mean() > 1 / 10) or halved:
        loss = "over a tenth of the rows" if too_many else f"most of class {halved[0]!r}"
        worst = [f"{c.name!r} lacks {gaps[c]:,}" for c in gappy]
        advice = f"Fill in the values, remove those rows, or leave out a feature with {DROP}."
        raise ValueError(f"Skipping {rows} would lose {loss}. Column {listed(worst)}. {advice}")
    notes.append(f"Skipped {rows}.")
    return [replace(c, cells=c.cells[~lost], rows=c.rows[~lost]) for c in columns]


def _find_labels(columns: list[Column], table: Table, notes: list[str]) -> Column:
    """Return the column that evidently holds the labels, or ask which does."""
    last, possible = columns[-1], [c for c in columns if c.may_be_labels]
    outcomes = [c for c in possible if folded(c.name) in _OUTCOME_NAMES]
    likely = [c for c in possible if c is last or c in outcomes]
    named = [c for c in columns if folded(c.name) in LABEL_NAMES]
    if outputs := [c for c in columns if c.name in table.outputs]:
        likely = named = outputs
    # Anywhere but last, y is more likely a coordinate.
    elif named := named or [c for c in [last] if folded(c.name) == "y"]:
        # A class may also be a passenger's or a pupil's.
        rivals = [c for c in likely if len(c.counts) == 2 or c in outcomes]
        likely = named + (rivals if folded(named[0].name) == "class" else [])
    elif usual := [c for c in possible if c is table.usual_labels]:
        likely = usual + outcomes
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


def parse_labels(column: Column, notes: list[str]) -> np.ndarray:
    """Return the column's classes: integers if all are whole numbers, and otherwise text."""
    advice = f"Name a column of classes with {TARGET}."
    # Long codes stay text, since floats would merge them.
    numeric = all(abs(column.numbers) < 2**53)
    if column.is_nominal:
        numeric &= not column.has_fractions and len(set(column.numbers)) == len(column.counts)
    if numeric and column.has_fractions:
        place = column.quote(column.cells[column.numbers % 1 > 0][0])
        raise ValueError(f"{place}, so the target is continuous. {advice}")
    y = column.numbers.astype(np.int64) if numeric else _merge_spellings(column)
    classes, starts, sizes = np.unique(y, return_index=True, return_counts=True)
    if not 1 < len(classes) <= max(_MANY_CLASSES, len(y) / 2):
        found = "only one class" if len(classes) == 1 else f"{len(classes):,} different values"
        raise ValueError(f"Column {column.name!r} has {found} in {len(y):,} rows. {advice}")
    _note_merges(column, y, notes)
    if lone := [f"{y[i].item()!r} (row {column.rows[i]})" for i in starts[sizes == 1]]:
        notes.append(f"Classes of a single row, which may be mistakes: {listed(lone)}.")
    return y


def _note_merges(column: Column, values: np.ndarray, notes: list[str]) -> None:
    for value in np.unique(values).tolist():
        if len(forms := list(map(repr, dict.fromkeys(column.cells[values == value])))) > 1:
            notes.append(f"Read {listed(forms)} in {column.name!r} as one class, {value!r}.")


def _merge_spellings(column: Column) -> np.ndarray:
    """Return the cells, each in the commonest spelling among those that fold to the same."""
    if column.is_nominal:
        return column.cells.astype(str)
    # Case is meant where it alone tells pairs of letters apart, as in the genotypes AA, Aa and aa.
    [first, *others] = set(map(folded, column.counts))
    key = folded if others or len(first) != 2 else tidied
    commonest = {key(cell): tidied(cell) for cell, _ in reversed(column.counts.most_common())}
    return np.array([commonest[key(cell)] for cell in column.cells])


def _is_identifier(column: Column, features: list[Column]) -> bool:
    """Say whether `column` only tells rows apart, so that a model could learn their order."""
    n_rows, numbers = column.counts.total(), column.numbers[~np.isnan(column.numbers)]
    # Counts, as of the word "id" in texts, are often zero.
    if column.has_fractions or column.has_dates or np.sum(numbers == 0) > max(1, n_rows / 4):
        return False
    name = " ".join(re.findall(r"[^\W_]+|#", re.sub(r"([a-z])(?=[A-Z])", r"\1 ", column.name)))
    if _ID_NAME.search(name := name.casefold()):
        # Several rows may share a patient's, while a few values under such a name are a category.
        return not column.has_few_values or len(column.counts) > _MOST_CODES
    is_distinct = len(column.counts) > _DISTINCT_SHARE * n_rows and not column.has_few_values
    if _INDEX_NAME.fullmatch(name):
        # An index repeats where tables were joined, but it still rises from row to row.
        rises = np.isin(np.diff(numbers), (0, 1)).sum() > _DISTINCT_SHARE * n_rows
        return is_distinct or (len(column.counts) > _MOST_CODES and bool(rises))
    if not is_distinct:
        return False
    if column.words:
        # Text that always starts with a digit is rather an amount.
        names = {folded(word) for word in column.words if len(word.split()) <= _LONGEST_NAME}
        are_amounts = all(re.match(r"\W*\d", name) for name in names)
        return len(names) > _DISTINCT_SHARE * n_rows and not are_amounts
    # R reads row names back as X, which is a coordinate if there is a Y.
    from_r = column.name in ("X", "X.1") and all(folded(c.name) != "y" for c in features)
    # Consecutive numbers count rows if they start at 0, 1, 101 or the like. Years do not.
    counts_rows = numbers.min() in (0, 1, 101, 1001, 10001) and np.ptp(numbers) == n_rows - 1
    is_code = column.name == "1" and np.mean(numbers >= _SMALLEST_CODE) > 1 / 4
    is_first = all(c.words for c in features[: features.index(column)])
    all_differ = len(column.counts) == n_rows
    by_values = n_rows >= _FEWEST_ROWS and is_first and (is_code or (counts_rows and all_differ))
    return bool(by_values or (from_r and all_differ))


def parse_features(
    columns: list[Column], expects_points: bool, notes: list[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the columns as a matrix of numbers, and the names of its columns."""
    parts, first = [], columns[0]
    is_distinct = len(first.counts) > max(_FEWEST_ROWS, _DISTINCT_SHARE * len(first.cells))
    if first.name == "1" and is_distinct and not first.has_fractions:
        notes.append(f"Kept column 1, whose values seldom repeat. If they are codes, use {DROP}.")
    commas = _has_decimal_commas([*filter(_is_numeric, columns)], expects_points, notes)
    for column in columns:
        if _is_numeric(column):
            parts.append((column.name, column.by_comma if commas else column.by_point))
        elif set(map(folded, column.counts)) <= {"true", "false"}:
            parts.append((column.name, np.array([folded(c) == "true" for c in column.cells])))
            notes.append(f"Read true as 1 and false as 0 in {column.name!r}.")
        else:
            if not column.is_nominal:
                _check_categories(column)
            values = _merge_spellings(column)
            _note_merges(column, values, notes)
            hot = {f"{column.name}={value}": values == value for value in np.unique(values)}
            parts += hot.items()
            notes.append(f"Made one-hot columns of {column.name!r}: {listed([*map(repr, hot)])}.")
    names, vectors = zip(*parts, strict=True)
    return np.stack(vectors, axis=1, dtype=np.float64), names


def _is_numeric(column: Column) -> bool:
    # Of two numbered categories, one column says as much as two.
    return not (column.words or (column.is_nominal and len(column.counts) > 2))


def _check_categories(column: Column) -> None:
    many_numbers = len(column.counts) - len(column.words) > _MOST_CODES
    if column.has_dates:
        problem = "which is a date or a time. Turn it into a number"
    # Codes such as 2, 4 and "more" are categories, while a rare word among numbers is a mistake.
    elif column.word_share <= 0.1 or many_numbers or any(map(_MEASURE.fullmatch, column.counts)):
        problem = "which is not a plain, finite number. Correct it"
    elif not column.has_few_values:
        problem = f"and has {len(column.counts):,} different values. Group them into a few"
    else:
        return
    raise ValueError(f"{column.quote(column.words[0])}, {problem}, or use {DROP}.")


def _has_decimal_commas(columns: list[Column], expects_points: bool, notes: list[str]) -> bool:
    """Say which decimal mark the numbers have. Cells that can be read in one way only settle it."""

    def places(test: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[str]:
        found = ((c, c.cells[test(c.by_point, c.by_comma)]) for c in columns)
        return [column.quote(cells[0]) for column, cells in found if len(cells)]

    points = places(lambda p, c: np.isnan(c) | (expects_points & (abs(p) < abs(c))))
    commas, doubtful = places(lambda p, _: np.isnan(p)), places(np.not_equal)
    advice = "Save the file with commas between cells, decimal points and no thousands marks."
    if commas and points:
        raise ValueError(f"Numbers have both commas and points. {commas[0]}. {points[0]}. {advice}")
    if doubtful and not (commas or points):
        problem = "and no cell shows if that is decimals or thousands"
        raise ValueError(f"{doubtful[0]}, {problem}. {advice}")
    if commas:
        notes.append("Read the commas in numbers as decimal commas.")
    other = "." if commas else ","
    if grouped := [repr(c.name) for c in columns if other in "".join(c.counts)]:
        notes.append(f"Read {other!r} as a thousands mark in {listed(grouped)}.")
    return bool(commas)
