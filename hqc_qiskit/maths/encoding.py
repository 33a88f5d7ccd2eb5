"""From rows of d features to unit vectors of d + 1 levels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .memory import row_blocks

# At length 1 the rows x and −x share a density matrix, and beyond it rows fold onto the far side.
STANDARD_LENGTH = 0.5
LONGEST_STEREOGRAPHIC = 0.75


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


def _columns(X: np.ndarray) -> np.ndarray:
    """A float64 copy with one row per feature: NumPy is slow along a short last axis."""
    return np.array(X.T, dtype=np.float64, order="C")


@dataclass(frozen=True)
class Encoder:
    """Scales rows as (x / unit − centre) · gain, shortens them to `longest`, and encodes them."""

    encoding: str
    unit: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    longest: float | None

    @property
    def levels(self) -> int:
        return len(self.gain) + 1

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The state ψ of each row, shape (rows, levels)."""
        x = _columns(X)
        with np.errstate(over="ignore"):
            x /= self.unit[:, None]
            x -= self.centre[:, None]
            x *= self.gain[:, None]
            squared = np.einsum("ij,ij->j", x, x)
        extreme = (squared > 1e280) | (squared < 1e-280)
        if extreme.any():
            x[:, extreme] = tamed = _with_representable_square(x[:, extreme])
            squared[extreme] = np.einsum("ij,ij->j", tamed, tamed)
        if self.longest is not None:
            x *= self.longest / np.maximum(np.sqrt(squared), self.longest)
            squared = np.minimum(squared, self.longest**2)
        return ENCODINGS[self.encoding](x, squared).T


def _with_representable_square(x: np.ndarray) -> np.ndarray:
    """Bring lengths into 1e±130 and keep directions. No state moves by more than 1e-130."""
    x = np.nan_to_num(x)
    largest = np.abs(x).max(axis=0)
    return x / np.where(largest > 0, largest, 1.0) * np.clip(largest, 1e-130, 1e130)


def fit_encoder(
    X: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    encoding: str = "stereographic",
    standardize: bool = True,
    rescale: float = 1.0,
) -> Encoder:
    """Learn the scaling from training rows, whose `weights` are positive."""
    ones = np.ones(X.shape[1])
    if not standardize:
        return Encoder(encoding, ones, 0 * ones, rescale * ones, None)

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
        for rows in row_blocks(*X.shape):
            yield _columns(X[rows]), 1.0 if weights is None else weights[rows]

    ranges = np.array([(x.min(axis=1), x.max(axis=1)) for x, _ in blocks()])
    low, high = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    # Working in units of each feature's size keeps squares of 1e±200 finite and non-zero.
    unit = np.maximum(np.maximum(-low, high), np.finfo(float).tiny)
    varies = high / unit - low / unit > 4 * np.finfo(float).eps
    unit = np.where(varies, unit, np.inf)
    total = len(X) if weights is None else weights.sum()

    def mean(transform: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        sums = [(transform(x / unit[:, None]) * w).sum(axis=1) for x, w in blocks()]
        return np.sum(sums, axis=0) / total

    centre = mean(lambda x: x)
    variance = mean(lambda x: (x - centre[:, None]) ** 2)
    spread = np.sqrt(np.where(variance > 0, variance * varies.sum(), 1.0))
    longest = LONGEST_STEREOGRAPHIC if encoding == "stereographic" else None
    return Encoder(encoding, unit, centre, rescale * STANDARD_LENGTH / spread, longest)
