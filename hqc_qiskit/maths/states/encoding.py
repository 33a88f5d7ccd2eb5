"""From rows of d features to unit vectors of d + 1 levels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from ..linalg import eigh, matmul
from ..memory import require_memory, row_blocks

# At length 1 the rows x and −x share a density matrix, and beyond it rows fold onto the far side.
STANDARD_LENGTH = 0.5
LONGEST_STEREOGRAPHIC = 0.75
# Added to the correlation matrix before whitening, so that rounding noise is not blown up.
WHITENING_RIDGE = 0.005
# Compression is linear up to about this many standard deviations, and logarithmic beyond.
COMPRESSION_KNEE = 2 / 3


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
    """Scales rows as (x / unit − centre) · gain, shortens them to `longest`, and encodes them.

    Before the gain, x may be compressed to asinh(x / knee) − offset, or whitened to `mixing` · x.
    """

    encoding: str
    unit: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    longest: float | None
    knee: np.ndarray | None = None
    offset: np.ndarray | None = None
    mixing: np.ndarray | None = None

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
            x = self.centred(_columns(X))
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
    standardize: bool | str = True,
    rescale: ArrayLike = 1.0,
) -> Encoder:
    """Learn the scaling from training rows, whose `weights` are positive."""
    ones = np.ones(X.shape[1])
    scales = np.asarray(rescale, dtype=float)
    if scales.shape not in ((), ones.shape):
        raise ValueError(f"rescale has {scales.size} numbers, but X has {len(ones)} features.")
    if not standardize:
        return Encoder(encoding, ones, 0 * ones, scales * ones, None)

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

    def moment(encoder: Encoder, power: int) -> np.ndarray:
        sums = [(encoder.centred(x) ** power * w).sum(axis=1) for x, w in blocks()]
        return np.sum(sums, axis=0) / total

    def deviation(encoder: Encoder) -> np.ndarray:
        variance = moment(encoder, 2)
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    longest = LONGEST_STEREOGRAPHIC if encoding == "stereographic" else None
    encoder = Encoder(encoding, unit, 0 * ones, ones, longest)
    encoder = replace(encoder, centre=moment(encoder, 1))
    spread, squared_length = deviation(encoder), varies.sum()
    if standardize == "compress":
        encoder = replace(encoder, knee=COMPRESSION_KNEE * spread)
        encoder = replace(encoder, offset=moment(encoder, 1))
        spread = deviation(encoder)
    elif standardize == "whiten":
        require_memory(40 * len(ones) ** 2, "Whitening", "Use standardize=True, or fewer features.")
        scaled = (encoder.centred(x) * np.sqrt(w / total) / spread[:, None] for x, w in blocks())
        mixing, squared_length = _whitening(reduce(np.add, (matmul(z, z.T) for z in scaled)))
        encoder, spread = replace(encoder, mixing=mixing / spread), ones
    length = np.sqrt(squared_length or 1)
    return replace(encoder, gain=scales * STANDARD_LENGTH / (spread * length))


def _whitening(correlation: np.ndarray) -> tuple[np.ndarray, float]:
    """The symmetric map that decorrelates features, and the rows' mean squared length after it."""
    values, vectors = eigh(correlation)
    damped = values + WHITENING_RIDGE
    return matmul(vectors / np.sqrt(damped), vectors.T), float((values / damped).sum())
