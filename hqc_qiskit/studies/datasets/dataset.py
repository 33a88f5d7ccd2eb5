"""The record that every source of data returns."""

import gzip
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BROKEN_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
# The options as messages name them.
TARGET = "--target (target= in Python)"
DROP = "--drop COL (drop= in Python)"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Numeric features and class labels, with an account of how they were read.

    Attributes
    ----------
    name : str
    X : ndarray of shape (n_rows, n_features)
        Finite float64 values.
    y : ndarray of shape (n_rows,)
        Integers if every label is a whole number, and otherwise text.
    feature_names : tuple of str
    target_name : str
    notes : tuple of str
        One sentence for everything that was skipped, merged or retyped.
    """

    name: str
    X: NDArray[np.float64]
    y: np.ndarray
    feature_names: tuple[str, ...]
    target_name: str
    notes: tuple[str, ...] = ()

    def describe(self) -> str:
        """Return one line of plain text with the rows, features and classes."""
        labels, counts = np.unique(self.y, return_counts=True)
        sizes = [f"{label!r}: {n:,}" for label, n in zip(labels.tolist(), counts, strict=True)]
        return (
            f"{self.name}: {counted(len(self.y), 'row')}, {counted(self.X.shape[1], 'feature')}, "
            f"{len(labels)} classes in {self.target_name!r} ({listed(sizes)})"
        )


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], limit: int = 6) -> str:
    """Join the first few items, so that a message stays short whatever the file's size."""
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"
