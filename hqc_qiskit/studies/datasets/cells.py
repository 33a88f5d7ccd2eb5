"""Turning a file into rows of text cells."""

import csv
import gzip
import io
import zlib
from dataclasses import dataclass
from pathlib import Path

from .dataset import listed

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
BROKEN_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)

_DELIMITERS = [",", ";", "\t", "|"]
# Detecting the delimiter is slow per character, and the top of a file settles it.
_SAMPLE_CHARACTERS = 20_000
_SAVE_AS = "Save it as CSV in UTF-8, or as .xlsx."


@dataclass(frozen=True)
class Cells:
    """Every row of a file, empty ones too, so that a position is a spreadsheet's row number."""

    rows: list[list[str]]
    delimiter: str | None = None
    notes: tuple[str, ...] = ()


def read_cells(path: Path) -> Cells:
    """Read a workbook or a delimited text file, which may be gzipped."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise type(error)(f"Cannot read {path}: {error.strerror}.") from error
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.decompress(content)
        except BROKEN_GZIP as error:
            raise ValueError("It is cut off or is not a gzip file. Copy it again.") from error
        path = path.with_suffix("")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _read_workbook(content)
    return _read_delimited(content)


def _read_workbook(content: bytes) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            # A narrower sheet is empty, or a cover with a title.
            if sheet.width > 1:
                values = sheet.to_python(skip_empty_area=False)
                break
        else:
            raise ValueError("No sheet has a table of two or more columns.")
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook ({error}). {_SAVE_AS}") from error

    # Workbooks hold every number as a float, also a label or a column name such as 1.
    rows = [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in values
    ]
    others = [repr(other) for other in workbook.sheet_names if other != name]
    return Cells(rows, notes=(f"Read sheet {name!r}, and not {listed(others)}.",) if others else ())


def _read_delimited(content: bytes) -> Cells:
    from clevercsv import Detector

    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} is not UTF-8 text. {_SAVE_AS}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"Line {line} holds a NUL byte, so it is not plain text. {_SAVE_AS}")

    dialect = Detector().detect(text[:_SAMPLE_CHARACTERS], delimiters=_DELIMITERS)
    delimiter = (dialect and dialect.delimiter) or ","
    # Without `strict`, a quote that never closes would swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise ValueError(
            f"Row {len(rows) + 1} has a stray quotation mark ({error}). Close or remove it."
        ) from error
    return Cells(rows, delimiter)
