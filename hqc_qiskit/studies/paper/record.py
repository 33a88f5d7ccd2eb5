"""What one classifier did on one data set, and the file that keeps such records."""

import json
import os
import weakref
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ...atomic import atomic_path, check_not_read_only, is_stream

FORMAT_VERSION = 1
_FORMAT_NAME = "hqc-qiskit benchmark"


@dataclass(frozen=True)
class Record:
    """The outcome of a trial.

    Attributes
    ----------
    key : str
        A hash of everything that decides the outcome.
    protocol, dataset, classifier : str
    status : {"finished", "failed", "skipped"}
    reason : str
        Why it did not finish. Only release 0.1.0 skipped trials, and its files hold them.
    counts : list of [tn, fp, fn, tp]
        One confusion matrix per split.
    rescales : list of float
        The `rescale` of each split, where the protocol chose it.
    """

    key: str
    protocol: str
    dataset: str
    classifier: str
    status: Literal["finished", "failed", "skipped"]
    reason: str = ""
    counts: list[list[int]] = field(default_factory=list)
    rescales: list[float] = field(default_factory=list)


class RecordFile:
    """A JSON Lines file that only grows: a line with the format's version, then the records.

    A pipe or a device gets the same lines, and has no earlier records to read.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._stream = None
        header = _line({"format": _FORMAT_NAME, "version": FORMAT_VERSION})
        if is_stream(self.path):
            check_not_read_only(self.path)
            # It stays open, because a pipe's reader stops when it is closed.
            self._stream = self.path.open("wb", buffering=0)
            weakref.finalize(self, self._stream.close)
            self._stream.write(header)
        elif not self.path.is_file() or not self.path.stat().st_size:
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(header)

    def read(self) -> dict[str, Record]:
        """Return the latest record of each key, in the order in which they were written."""
        if self._stream:
            return {}
        with self.path.open("rb") as file:
            self._check_header(file.readline())
            records: dict[str, Record] = {}
            for record in filter(None, map(_parse_record, file)):
                records.pop(record.key, None)
                records[record.key] = record
            return records

    def append(self, record: Record) -> None:
        """Add a record in a single write, so that several runs can share the file."""
        if self._stream:
            self._stream.write(_line(asdict(record)))
            return
        check_not_read_only(self.path)
        with self.path.open("ab+") as file:
            file.seek(-1, os.SEEK_END)
            # A run that was killed may have left half a line, which must not spoil this one.
            start = b"" if file.read(1) == b"\n" else b"\n"
            file.write(start + _line(asdict(record)))
            file.flush()
            os.fsync(file.fileno())

    def _check_header(self, line: bytes) -> None:
        try:
            header = json.loads(line)
        except ValueError:
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT_NAME:
            problem = "is not a file of benchmark results"
        elif header.get("version") != FORMAT_VERSION:
            problem = f"has format version {header.get('version')}, not {FORMAT_VERSION}"
        else:
            return
        raise ValueError(f"{self.path} {problem}. Name another file with --results.")


def _line(content: dict[str, object]) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _parse_record(line: bytes) -> Record | None:
    """Return None for a line that was cut off. Its trial then runs again."""
    try:
        return Record(**json.loads(line))
    except (ValueError, TypeError):
        return None
