"""Reading each format of file as a table."""

import csv
import gzip
import io
import re
import zlib
from pathlib import Path

from .tables import listed

BROKEN_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
# Left to choose among all encodings, chardet takes a few Western accents for Thai or Korean.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# Detecting the delimiter is slow per character, and the top of a file settles it.
_SAMPLE_CHARACTERS = 20_000
_SAVE_AS = "Save it as CSV in UTF-8, or as .xlsx."

Rows = list[list[str]]


def read_cells(path: Path, notes: list[str]) -> tuple[Rows, str | None]:
    """Return every row of a file, empty ones too, and the delimiter if it has one."""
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
        return _read_workbook(content, notes), None

    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if not encoding["encoding"] or "\0" in (text := content.decode(encoding["encoding"])):
        raise ValueError(f"It holds NUL or other bytes that are not plain text. {_SAVE_AS}")
    if encoding["encoding"] == "Windows-1252":
        notes.append("Read the text as Windows-1252, since it is not UTF-8.")
    return (_read_arff(text), None) if path.suffix.lower() == ".arff" else _read_delimited(text)


def _read_workbook(content: bytes, notes: list[str]) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        # A narrower sheet is empty, or a cover with a title.
        if not (sheet := next((sheet for sheet in sheets if sheet.width > 1), None)):
            raise ValueError("No visible sheet has a table of two or more columns.")
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook ({error}). {_SAVE_AS}") from error
    if others := [repr(name) for name in book.sheet_names if name != sheet.name]:
        notes.append(f"Read sheet {sheet.name!r}, and not {listed(others)}.")
    return [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]


def _read_arff(text: str) -> Rows:
    import arff

    # The library has no type for dates.
    text = re.sub(r"(?im)^(@attribute\s+(?:'.*?'|\S+)\s+)date\b.*", r"\1string", text)
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(f"It is not valid ARFF. {error}") from error
    names = [name for name, _ in content["attributes"]]
    return [names, *(list(map(_as_text, row)) for row in content["data"])]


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
