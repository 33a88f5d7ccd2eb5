"""From rows of d features to unit vectors of d + 1 levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..linalg import matmul

# How sharply lengths bend as they near their limit. Infinity would cut them off there.
BEND = 4.0


def _stereographic(x: np.ndarray, squared: np.ndarray) -> np.ndarray:
    return np.vstack([2 * x, squared - 1]) / (squared + 1)


def _amplitude(x: np.ndarray, squared: np.ndarray) -> np.ndarray:
    return np.vstack([x, np.ones_like(squared)]) / np.sqrt(squared + 1)


def _informative(x: np.ndarray, squared: np.ndarray) -> np.ndarray:
    # A zero row has no direction, so it gets the one state that favours none: (0, …, 0, 1).
    length = np.where(squared > 0, np.sqrt(squared), 1.0)
    return np.vstack([x / length, length]) / np.sqrt(squared + 1)


ENCODINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "stereographic": _stereographic,
    "amplitude": _amplitude,
    "informative": _informative,
}


def columns_of(X: np.ndarray) -> np.ndarray:
    """A float64 copy with one row per feature: NumPy is slow along a short last axis."""
    return np.array(np.asarray(X).T, dtype=np.float64, order="C")


class Encoding(Protocol):
    """Any way from validated rows to one register's states."""

    @property
    def levels(self) -> int: ...

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Vectors of shape (rows, levels), or density matrices (rows, levels, levels)."""


@dataclass(frozen=True)
class Encoder:
    """Scales rows as (x / unit − centre) · gain, shortens them, and encodes them.

    Before the gain, x may be compressed to asinh(x / knee) − offset, and whitened or projected to
    `mixing` · x. A length r becomes r / (1 + (r / longest)^bend)^(1/bend), which is one to one.
    """

    encoding: str
    unit: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    longest: float | None
    knee: np.ndarray | None = None
    offset: np.ndarray | None = None
    mixing: np.ndarray | None = None
    bend: float = BEND

    @property
    def levels(self) -> int:
        return len(self.gain) + 1

    def centred(self, x: np.ndarray) -> np.ndarray:
        """Every step before the gain, for one row per feature. It may overwrite `x`."""
        x /= self.unit[:, None]
        x -= self.centre[:, None]
        if self.knee is not None:
            x = np.arcsinh(np.nan_to_num(x / self.knee[:, None]))
        if self.offset is not None:
            x -= self.offset[:, None]
        if self.mixing is not None:
            x = matmul(self.mixing, np.clip(x, -1e150, 1e150))
        return x

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The state ψ of each row, shape (rows, levels)."""
        with np.errstate(over="ignore"):
            x = self.centred(columns_of(X))
            x *= self.gain[:, None]
            squared = np.einsum("ij,ij->j", x, x)
        extreme = (squared > 1e280) | (squared < 1e-280)
        if extreme.any():
            x[:, extreme] = tamed = _with_representable_square(x[:, extreme])
            squared[extreme] = np.einsum("ij,ij->j", tamed, tamed)
        if self.longest is not None:
            length = np.sqrt(squared)
            # Written with the larger of the two in front, no power can overflow.
            larger = np.maximum(length, self.longest)
            ratio = np.minimum(length, self.longest) / larger
            shrink = self.longest / larger / (1 + ratio**self.bend) ** (1 / self.bend)
            x *= shrink
            squared = np.square(length * shrink)
        return ENCODINGS[self.encoding](x, squared).T


def _with_representable_square(x: np.ndarray) -> np.ndarray:
    """Bring lengths into 1e±130 and keep directions. No state moves by more than 1e-130."""
    x = np.nan_to_num(x)
    largest = np.abs(x).max(axis=0)
    return x / np.where(largest > 0, largest, 1.0) * np.clip(largest, 1e-130, 1e130)
