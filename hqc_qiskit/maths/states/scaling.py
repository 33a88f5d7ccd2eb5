"""Learning an encoder's scaling from the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from ..linalg import eigh, matmul
from ..memory import require_memory, row_blocks
from .encoding import Encoder, columns_of

# At length 1 the rows x and −x share a density matrix, and beyond it rows fold onto the far side.
STANDARD_LENGTH = 0.5
LONGEST_STEREOGRAPHIC = 0.8
# Added to the correlation matrix before whitening, so that rounding noise is not blown up.
WHITENING_RIDGE = 0.005
# Compression is linear up to about this many standard deviations, and logarithmic beyond.
COMPRESSION_KNEE = 2 / 3


@dataclass(frozen=True)
class _Moments:
    """Weighted means over rows, of what an encoder makes of them before its gain."""

    X: np.ndarray
    shares: np.ndarray

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in row_blocks(*self.X.shape):
            yield columns_of(self.X[rows]), self.shares[rows]

    def mean(self, encoder: Encoder, power: int = 1) -> np.ndarray:
        sums = (np.einsum("ij,j->i", encoder.centred(x) ** power, w) for x, w in self.blocks())
        return reduce(np.add, sums)

    def deviation(self, encoder: Encoder) -> np.ndarray:
        variance = self.mean(encoder, 2)
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def axes(self, encoder: Encoder, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The principal variances, largest first, and directions of the features times `gains`."""
        require_memory(
            40 * len(gains) ** 2,
            "Finding the principal directions",
            "Use standardize=True without n_components, or fewer features.",
        )
        scaled = (encoder.centred(x) * np.sqrt(w) * gains[:, None] for x, w in self.blocks())
        variances, directions = eigh(reduce(np.add, (matmul(z, z.T) for z in scaled)))
        # LAPACK leaves each direction's sign to rounding.
        directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(gains))])
        return np.maximum(variances[::-1], 0), directions[:, ::-1]


def fit_encoder(
    X: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    encoding: str = "stereographic",
    standardize: bool | str = True,
    rescale: ArrayLike = 1.0,
    n_components: int | None = None,
) -> Encoder:
    """Learn the scaling from training rows, whose `weights` are positive."""
    ones = np.ones(X.shape[1])
    if (scales := np.asarray(rescale, dtype=float)).shape not in ((), ones.shape):
        raise ValueError(f"rescale has {scales.size} numbers, but X has {len(ones)} features.")
    if (n_components or 0) > len(ones):
        raise ValueError(f"n_components={n_components}, but X has only {len(ones)} feature(s).")
    scales = scales * ones
    if not standardize and n_components is None:
        return Encoder(encoding, ones, 0 * ones, scales, None)

    weights = np.ones(len(X)) if weights is None else weights
    moments = _Moments(X, weights / weights.sum())
    ranges = np.array([(x.min(axis=1), x.max(axis=1)) for x, _ in moments.blocks()])
    low, high = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    # Working in units of each feature's size keeps squares of 1e±200 finite and non-zero.
    size = np.maximum(np.maximum(-low, high), np.finfo(float).tiny)
    varies = high / size - low / size > 4 * np.finfo(float).eps
    longest = LONGEST_STEREOGRAPHIC if standardize and encoding == "stereographic" else None
    encoder = Encoder(encoding, np.where(varies, size, np.inf), 0 * ones, ones, longest)
    encoder = replace(encoder, centre=moments.mean(encoder))
    if not standardize:
        gains = scales * size / size.max()
        directions = moments.axes(encoder, gains)[1][:, :n_components]
        return replace(encoder, mixing=directions.T * gains, gain=size.max() * ones[:n_components])

    spread = moments.deviation(encoder)
    if standardize == "compress":
        encoder = replace(encoder, knee=COMPRESSION_KNEE * spread)
        encoder = replace(encoder, offset=moments.mean(encoder))
        spread = moments.deviation(encoder)
    if standardize != "whiten" and n_components is None:
        length = np.sqrt(varies.sum() or 1)
        return replace(encoder, gain=scales * STANDARD_LENGTH / (spread * length))

    gains = 1 / spread
    if n_components is not None:
        # A feature's own factor acts before the directions are chosen, and their mean size after.
        typical = np.sqrt(np.mean(np.square(scales)))
        gains, scales = gains * scales / typical, typical * ones[:n_components]
    variances, directions = moments.axes(encoder, gains)
    variances, directions = variances[:n_components], directions[:, :n_components]
    damped = variances + WHITENING_RIDGE if standardize == "whiten" else ones[:n_components]
    mixing = (directions / np.sqrt(damped)).T * gains
    if n_components is None:
        # Turning back keeps each whitened feature nearest to its own, for `rescale`.
        mixing = matmul(directions, mixing)
    length = np.sqrt((variances / damped).sum() or 1)
    return replace(encoder, mixing=mixing, gain=scales * STANDARD_LENGTH / length)
