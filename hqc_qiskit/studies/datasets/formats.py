"""Reading each format of file as a table."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from ...maths.memory import require_memory
from .tables import Column, Table, find_table, is_word, listed, tidied

BROKEN_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
# Left to choose among all encodings, chardet takes a few Western accents for Thai or Korean.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# Detecting the delimiter is slow per character, and the top of a file settles it.
_SAMPLE_CHARACTERS = 20_000
_SAVE_AS = "Save it as CSV in UTF-8, or as .xlsx."
# As Weka splits a line: into quoted texts, a comment, braces and words, and then empty cells.
_ARFF_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+|(?<![^,])(?=\s*(?:,|$))"""
)
_ARFF_TYPE = re.compile(r"\{|(numeric|real|integer|string|date)\b", re.IGNORECASE)
# A label and then index:value, once or more.
_LIBSVM_LINE = re.compile(r"\s*([-+]?[\w.]+|[\d,]+)(\s+\w+:[-+\w.]+(,\d+)?)+\s*")
_SAMPLE_LINES = 100
# A cell's text, and its numbers, counts and pointers.
_BYTES_PER_CELL = 130

Rows = list[list[str]]


def read_table(path: Path, label_names: set[str], notes: list[str]) -> Table:
    """Return the table in a file. A row with one of `label_names` is taken for its header."""
    import chardet

    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content, path = gzip.decompress(content), path.with_suffix("")
    except BROKEN_GZIP as error:
        raise ValueError("It is cut off or is not a gzip file. Copy it again.") from error
    except OSError as error:
        raise type(error)(f"Cannot read {path}: {error.strerror}.") from error
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        return find_table(_read_workbook(content, notes), label_names, notes)
    # A text may start with the same letters, but has no NUL.
    if content.startswith(b"PAR1") and b"\0" in content:
        return _read_parquet(content)

    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if not encoding["encoding"] or "\0" in (text := content.decode(encoding["encoding"])):
        raise ValueError(f"It holds NUL or other bytes that are not plain text. {_SAVE_AS}")
    if encoding["encoding"] == "Windows-1252":
        notes.append("Read the text as Windows-1252, since it is not UTF-8.")
    lines = re.split(r"\r\n?|\n", text)
    if any(line.lstrip().lower().startswith("@attribute") for line in lines):
        return _read_arff(lines, notes)
    samples = {n: s for n, line in enumerate(lines, 1) if (s := line.partition("#")[0].strip())}
    # In LIBSVM a row of zeros is a bare label, which shows nothing.
    top = [*islice(filter(is_word, samples.values()), _SAMPLE_LINES)]
    if sum(map(bool, map(_LIBSVM_LINE.fullmatch, top))) > len(top) / 2:
        return _read_libsvm(samples)
    rows, delimiter = _read_delimited(text)
    # Spreadsheets write the other delimiters also in countries where a point marks thousands.
    return replace(find_table(rows, label_names, notes), expects_points=delimiter in ", ")


def _read_workbook(content: bytes, notes: list[str]) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook ({error}). {_SAVE_AS}") from error
    tables = {
        sheet.name: [[*map(_as_text, row)] for row in sheet.to_python(skip_empty_area=False)]
        for sheet in sheets
        if sheet.width > 1
    }
    if not tables:
        raise ValueError("No visible sheet has a table of two or more columns.")
    chosen = _data_sheet(tables)
    if others := [repr(name) for name in book.sheet_names if name != chosen]:
        notes.append(f"Read sheet {chosen!r}, and not {listed(others)}.")
    return tables[chosen]


def _data_sheet(tables: dict[str, Rows]) -> str:
    """Name the first sheet of data. A description is made of texts that occur only once."""
    sizes, numeric = {}, set()
    for name, rows in tables.items():
        counts = Counter(filter(None, chain(*rows)))
        words = [n for cell, n in counts.items() if is_word(cell)]
        sizes[name] = counts.total() - words.count(1)
        if counts.total() - sum(words) > words.count(1):
            numeric.add(name)
    return next(name for name in tables if name in numeric or sizes[name] == max(sizes.values()))


def _read_parquet(content: bytes) -> Table:
    try:
        from pyarrow import ArrowException, BufferReader, parquet, types
    except ImportError as error:
        raise ValueError("Reading Parquet needs pyarrow: pip install pyarrow") from error
    try:
        table = parquet.ParquetFile(BufferReader(content)).read()
    except (ArrowException, OSError) as error:
        raise ValueError("It is cut off or is not a Parquet file. Copy it again.") from error
    columns, rows = [], np.arange(1, len(table) + 1)
    for n, (name, values) in enumerate(zip(table.column_names, table.columns, strict=True), 1):
        cells = np.array([*map(_as_text, values.to_pylist())], dtype=object)
        columns.append(Column(tidied(name), n, cells, rows, types.is_dictionary(values.type)))
    return Table(columns)


def _read_libsvm(lines: dict[int, str]) -> Table:
    """Read numbered lines of a label and index:value pairs. The features are named x1, x2, ..."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO("\n".join(lines.values()).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"It is not valid LIBSVM ({error}). Write rows as +1 1:0.7 2:1."
        ) from error
    _require_cells(*X.shape)
    first = 0 if 0 in X.indices else 1
    values = {"label": y} | {f"x{i}": x for i, x in enumerate(X.T.toarray()) if i >= first}
    cells = {name: np.array([*map(_as_text, x)], dtype=object) for name, x in values.items()}
    rows = np.array([*lines])
    return Table([Column(name, n, cells[name], rows) for n, name in enumerate(cells, 1)])


def _as_text(cell: object) -> str:
    # Every number comes as a float, also a label or a column name such as 1.
    text = "" if cell is None else str(cell)
    return text.removesuffix(".0") if isinstance(cell, float) else text


def _read_delimited(text: str) -> tuple[Rows, str]:
    from clevercsv import Detector

    # Spaces that only pad a cell are no delimiters.
    sample = re.sub(r" *([,;|\s]) *", r"\1", text[:_SAMPLE_CHARACTERS].lstrip())
    dialect = Detector().detect(sample, delimiters=list(",;\t| "))
    delimiter = (dialect and dialect.delimiter) or ","
    if delimiter == " ":
        # NumPy writes the header as a comment.
        text = re.sub(r"(?m)^# ", "", text)
    # Without `strict`, a quote that never closes would swallow the rows after it.
    lines = io.StringIO(text, newline="")
    rows: Rows = []
    try:
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(
            f"Row {len(rows) + 1} has a stray quotation mark ({error}). Close or remove it."
        ) from error
    packed = [list(filter(None, row)) for row in rows]
    # Rows that differ in length only by empty cells were aligned with extra tabs.
    if delimiter == "\t" and len({*map(len, packed)} - {0}) == 1 < len({*map(len, rows)} - {0}):
        return packed, delimiter
    return rows, delimiter


def _read_arff(lines: list[str], notes: list[str]) -> Table:
    """Read Weka's format, or KEEL's form of it, which adds ranges and names its outputs."""
    split = ([token for token in _ARFF_TOKEN.findall(line) if token[:1] != "%"] for line in lines)
    filled = ((n, tokens) for n, tokens in enumerate(split, 1) if any(tokens))
    attributes, outputs = [], []
    for n, (keyword, *words) in takewhile(lambda line: line[1][0].lower() != "@data", filled):
        if keyword.lower() == "@attribute":
            if not (kind := _ARFF_TYPE.match(" ".join(words[1:]))):
                raise ValueError(f"Row {n} needs the type numeric, string, date or {{a, b}}.")
            categories = [*map(_unquoted, words[2:-1])] if kind[0] == "{" else []
            attributes.append((tidied(_unquoted(words[0])), kind[0].lower(), categories))
        elif keyword.lower() in ("@output", "@outputs"):
            outputs = [*map(_unquoted, words)]
    if not (rows := dict(filled)) or not attributes:
        raise ValueError("It needs its @attribute lines, then @data, and then rows.")
    _require_cells(len(rows), len(attributes))
    zeros = [(categories or ["0"])[0] for _, _, categories in attributes]
    cells, weights = zip(*(_arff_row(tokens, zeros, n) for n, tokens in rows.items()), strict=True)
    if len(set(weights)) > 1:
        notes.append(f"Ignored the rows' weights, from {min(weights):g} to {max(weights):g}.")
    columns, grid, numbers = [], np.array(cells, dtype=object), np.array([*rows])
    for i, (name, declared, categories) in enumerate(attributes):
        columns.append(column := Column(name, i + 1, grid[:, i], numbers, declared == "{"))
        texts = column.counts if column.is_nominal else column.words
        if declared not in ("string", "date") and (strays := set(texts) - set(categories)):
            place = column.quote(min(strays))
            raise ValueError(f"{place}, which its @attribute does not allow. Correct one of them.")
    return Table(columns, columns[-1], outputs)


def _arff_row(tokens: list[str], zeros: list[str], row: int) -> tuple[list[str], float]:
    """Return a row's cells and weight. A sparse row, {index value, ...}, leaves out `zeros`."""
    has_weight = len(tokens) > 3 and tokens[-3::2] == ["{", "}"]
    tokens, weight = (tokens[:-3], float(tokens[-2])) if has_weight else (tokens, 1.0)
    words = [*filter(None, tokens)]
    if words[:1] + words[-1:] == ["{", "}"] and len(words) % 2 == 0:
        given = dict(zip(words[1:-1:2], map(_unquoted, words[2::2]), strict=True))
        cells = [given.pop(str(i), zero) for i, zero in enumerate(zeros)] + [*given]
    else:
        # An empty cell is a missing value where one is due, and otherwise a spare comma.
        cells = [*map(_unquoted, tokens if len(tokens) == len(zeros) else words)]
    if len(cells) != len(zeros):
        raise ValueError(
            f"Row {row} has {len(cells)} values for {len(zeros)} attributes. "
            "Give one for each, in quotation marks if it has a space, a comma or a %."
        )
    return cells, weight


def _unquoted(token: str) -> str:
    if len(token) > 1 and token[0] == token[-1] in "'\"":
        return re.sub(r"\\(.)", lambda m: " " if m[1] in "nrt" else m[1], token[1:-1])
    return "" if token in ("?", "<null>") else token


def _require_cells(n_rows: int, n_columns: int) -> None:
    """A sparse file may be far smaller than its table."""
    job = f"A table of {n_rows:,} rows and {n_columns:,} columns"
    require_memory(n_rows * n_columns * _BYTES_PER_CELL, job, "Save fewer rows or features.")
