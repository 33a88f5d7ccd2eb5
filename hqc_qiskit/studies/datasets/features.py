"""Telling features from identifiers, and turning them into numbers."""

import re

import pandas as pd

from .column import Column, folded
from .dataset import DROP, listed
from .labels import merge_spellings, note_merges

# Such as ID, patient_id, PATIENTID, id number and PassengerId, but not acid or LIPID.
_ID_NAME = re.compile(
    r"(?i:^(index|row|rownames|no\.?|#)$|(\b|_)(uu)?id(\b|_)|(code|serial)[ _]n(umber|o)\b"
    r"|^(case|customer|patient|record|sample|subject|user)id$)|[a-z]I[Dd]$"
)
# Infinity, or a number with a decimal or thousands mark, and perhaps a currency or a unit.
_MEASURE = re.compile(r"\W*[\d.,'’\s]+[.,'’\s]\d+\D{0,6}|\W?inf(inity)?", re.IGNORECASE)
# 1,234 or 1.234: a thousand and more, or a little over one.
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# In fewer rows, a measurement could count 1, 2, 3 by chance.
_SHORTEST_COUNTER = 10
# More different numbers than this are amounts or identifiers, and no codes of categories.
_MOST_CODES = 12
# Text of more words than this is a sentence.
_LONGEST_NAME = 8


def is_identifier(column: Column, features: list[Column]) -> bool:
    """Say whether `column` only tells rows apart, so that a model could learn their order."""
    if column.has_fractions or column.has_dates:
        return False
    if _ID_NAME.search(column.name):
        # Several rows may share a patient's, while a few values under such a name are a category.
        return not column.has_few_values or len(column.counts) > _MOST_CODES
    if column.has_few_values:
        return False
    if column.words:
        # Names seldom repeat. Text that always starts with a digit is rather an amount.
        names = {folded(word) for word in column.words if len(word.split()) <= _LONGEST_NAME}
        is_distinct = len(names) > 0.9 * column.counts.total()
        return is_distinct and not all(re.match(r"\W*\d", name) for name in names)
    numbers, n_rows = set(column.numbers[~pd.isna(column.numbers)]), column.counts.total()
    counts_rows = n_rows >= _SHORTEST_COUNTER and max(numbers) - min(numbers) == n_rows - 1
    is_first = all(c.words for c in features[: features.index(column)])
    # R reads row names back as X, which is a coordinate if there is a Y.
    from_r = column.name in ("X", "X.1") and all(folded(c.name) != "y" for c in features)
    return len(numbers) == n_rows and (from_r or (counts_rows and is_first and _may_count(column)))


def _may_count(column: Column) -> bool:
    """Consecutive numbers count rows if they start at 0, 1, 101 or the like. Years do not."""
    return min(column.numbers[~pd.isna(column.numbers)]) in (0, 1, 101, 1001, 10001)


def parse_features(columns: list[Column], delimiter: str | None, notes: list[str]) -> pd.DataFrame:
    """Return the columns as numbers under their names."""
    parts, first = [], columns[0]
    all_differ = len(first.counts) == len(first.cells) >= _SHORTEST_COUNTER
    if first.name == "1" and all_differ and not first.has_fractions:
        notes.append(f"Kept column 1, whose values all differ. If it is an identifier, use {DROP}.")
    for column in columns:
        if not column.words:
            parts.append(pd.Series(column.numbers, name=column.name))
        elif set(map(folded, column.counts)) <= {"true", "false"}:
            parts.append(pd.Series(map(folded, column.cells), name=column.name) == "true")
            notes.append(f"Read true as 1 and false as 0 in {column.name!r}.")
        else:
            _check_categories(column)
            values = merge_spellings(column)
            note_merges(column, values, notes)
            parts.append(hot := pd.get_dummies(values, column.name, "="))
            notes.append(f"Made one-hot columns of {column.name!r}: {listed([*map(repr, hot)])}.")
    _check_decimal_mark([column for column in columns if not column.words], delimiter, notes)
    return pd.concat(parts, axis=1)


def _check_categories(column: Column) -> None:
    many_numbers = len(column.counts) - len(column.words) > _MOST_CODES
    if column.has_dates:
        problem = "which is a date or a time. Turn it into a number"
    # Codes such as 2, 4 and "more" are categories, while a rare word among numbers is a mistake.
    elif column.word_share <= 0.1 or many_numbers or any(map(_MEASURE.fullmatch, column.counts)):
        problem = "which is not a plain, finite number. Remove any text, unit or thousands mark"
    elif not column.has_few_values:
        problem = f"and has {len(column.counts):,} different values. Group them into a few"
    else:
        return
    raise ValueError(f"{column.quote(column.words[0])}, {problem}, or use {DROP}.")


def _check_decimal_mark(columns: list[Column], delimiter: str | None, notes: list[str]) -> None:
    """Refuse numbers unless the file as a whole shows which mark is its decimal one."""
    advice = "Save the file with commas between cells, decimal points and no thousands marks."
    commas, points = ([c for c in columns if mark in "".join(c.counts)] for mark in ",.")
    marked = [(c, mark) for found, mark in ((commas, ","), (points, ".")) for c in found[:1]]
    places = ". ".join(c.quote(next(s for s in c.counts if mark in s)) for c, mark in marked)
    if commas and points:
        raise ValueError(f"Numbers have both commas and points. {places}. {advice}")
    # Spreadsheets write these delimiters also in countries where a point marks thousands.
    doubtful = commas or (points if delimiter in (";", "\t", "|") else [])
    cells = (cell for c in doubtful for cell in c.counts if "," in cell or "." in cell)
    if doubtful and all(map(_MAY_BE_THOUSANDS.fullmatch, cells)):
        raise ValueError(f"{places}, and no cell shows if that is decimals or thousands. {advice}")
    if commas:
        notes.append("Read the commas in numbers as decimal commas.")
