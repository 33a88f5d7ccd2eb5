"""From rows of d features to unit vectors of d + 1 levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Array, beside, namespace, on_host
from ..linalg import matmul, squared_lengths

# How sharply lengths bend as they near their limit. Infinity would cut them off there.
BEND = 4.0
_LARGEST = float(np.finfo(float).max)


def _with_last_level(x: Array, last: Array, length: Array) -> Array:
    states = namespace(x).concat([x, last[None, :]])
    states /= length
    return states


def _stereographic(x: Array, squared: Array) -> Array:
    return _with_last_level(x, (squared - 1) / 2, (squared + 1) / 2)


def _amplitude(x: Array, squared: Array) -> Array:
    xp = namespace(x)
    return _with_last_level(x, xp.ones_like(squared), xp.sqrt(squared + 1))


def _informative(x: Array, squared: Array) -> Array:
    # A zero row has no direction, so it gets the one state that favours none: (0, …, 0, 1).
    xp = namespace(x)
    length = xp.where(squared > 0, xp.sqrt(squared), 1.0)
    return _with_last_level(x / length, length, xp.sqrt(squared + 1))


ENCODINGS: dict[str, Callable[[Array, Array], Array]] = {
    "stereographic": _stereographic,
    "amplitude": _amplitude,
    "informative": _informative,
}


def columns_of(X: Array) -> Array:
    """A float64 copy with one row per feature: NumPy is slow along a short last axis."""
    if on_host(X):
        return np.array(np.asarray(X).T, dtype=np.float64, order="C")
    xp = namespace(X)
    return xp.astype(X.T, xp.float64, copy=True)


class Encoding(Protocol):
    """Any way from validated rows to one register's states."""

    @property
    def levels(self) -> int: ...

    def __call__(self, X: Array) -> Array:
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

    def centred(self, x: Array) -> Array:
        """Every step before the gain, for one row per feature. It may overwrite `x`."""
        xp = namespace(x)
        x /= beside(x, self.unit[:, None])
        x -= beside(x, self.centre[:, None])
        if self.knee is not None:
            x = xp.asinh(_finite(x / beside(x, self.knee[:, None])))
        if self.offset is not None:
            x -= beside(x, self.offset[:, None])
        if self.mixing is not None:
            x = matmul(beside(x, self.mixing), xp.clip(x, -1e150, 1e150))
        return x

    def _shrinkage(self, length: Array, longest: float) -> Array:
        xp = namespace(length)
        # Written with the larger of the two in front, no power can overflow.
        larger = xp.maximum(length, longest)
        ratio = xp.minimum(length, longest) / larger
        if self.bend == BEND:
            # Squares and their roots are many times faster than other powers.
            return longest / (larger * xp.sqrt(xp.sqrt(1 + xp.square(ratio * ratio))))
        return longest / larger / (1 + ratio**self.bend) ** (1 / self.bend)

    def __call__(self, X: Array) -> Array:
        """The state ψ of each row, shape (rows, levels)."""
        xp = namespace(X)
        with np.errstate(over="ignore"):
            x = self.centred(columns_of(X))
            x *= beside(x, self.gain[:, None])
            squared = squared_lengths(x.T)
        if xp.count_nonzero(extreme := (squared > 1e280) | (squared < 1e-280)):
            x = xp.where(extreme, _with_representable_square(x), x)
            squared = squared_lengths(x.T)
        if self.longest is not None:
            length = xp.sqrt(squared)
            shrink = self._shrinkage(length, self.longest)
            x *= shrink
            squared = xp.square(length * shrink)
        return ENCODINGS[self.encoding](x, squared).T


def _finite(x: Array) -> Array:
    xp = namespace(x)
    return xp.clip(xp.where(xp.isnan(x), 0.0, x), -_LARGEST, _LARGEST)


def _with_representable_square(x: Array) -> Array:
    """Bring lengths into 1e±130 and keep directions. No state moves by more than 1e-130."""
    xp, x = namespace(x), _finite(x)
    largest = xp.max(xp.abs(x), axis=0)
    return x / xp.where(largest > 0, largest, 1.0) * xp.clip(largest, 1e-130, 1e130)
