"""Learning an encoder's scaling from the training rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, beside, namespace, on_host, row_slice
from ..linalg import eigh, matmul, outer_sum, row_dots, to_host
from ..memory import require_memory, row_blocks
from ..threads import in_threads
from .encoding import Encoder, columns_of

# At length 1 the rows x and −x share a density matrix, and beyond it rows fold onto the far side.
STANDARD_LENGTH = 0.5
LONGEST_STEREOGRAPHIC = 0.8
# Added to the correlation matrix before whitening, so that rounding noise is not blown up.
WHITENING_RIDGE = 0.005
# Compression is linear up to about this many standard deviations, and logarithmic beyond.
COMPRESSION_KNEE = 2 / 3
_CACHED_NUMBERS = 2**17


class _Moments:
    """Weighted means over rows, of what an encoder makes of them before its gain."""

    def __init__(self, X: Array, shares: np.ndarray) -> None:
        self._X, self._shares = X, beside(X, shares[None])
        self._blocks = list(row_blocks(len(shares), X.shape[1], _CACHED_NUMBERS, X))

    def _reduce(self, join: np.ufunc, work: Callable[[Array, Array], Array]) -> np.ndarray:
        """`work` on the columns and shares of each block of rows, joined on the host."""

        def on_block(rows: slice) -> np.ndarray:
            return to_host(work(columns_of(row_slice(self._X, rows)), self._shares[:, rows]))

        if len(self._blocks) == 1:
            return on_block(self._blocks[0])
        most = math.inf if on_host(self._X) else 1
        return in_threads(on_block, self._blocks, partial(reduce, join), most)

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        xp = namespace(self._X)
        negated_low, high = self._reduce(
            np.maximum, lambda x, _: xp.concat([-xp.min(x, axis=1), xp.max(x, axis=1)])
        ).reshape(2, -1)
        return -negated_low, high

    def mean(self, encoder: Encoder, *, squared: bool = False) -> np.ndarray:
        def moment(x: Array, shares: Array) -> Array:
            x = encoder.centred(x)
            if squared:
                x *= x
            return row_dots(x, shares)

        return self._reduce(np.add, moment)

    def deviation(self, encoder: Encoder) -> np.ndarray:
        variance = self.mean(encoder, squared=True)
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def axes(self, encoder: Encoder, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The principal variances, largest first, and directions of the features times `gains`."""
        require_memory(
            40 * len(gains) ** 2,
            "Finding the principal directions",
            "Use standardize=True without n_components, or fewer features.",
        )

        def covariance(x: Array, shares: Array) -> Array:
            scaled = encoder.centred(x) * namespace(x).sqrt(shares) * beside(x, gains[:, None])
            return outer_sum(scaled.T)

        variances, directions = eigh(self._reduce(np.add, covariance))
        # LAPACK leaves each direction's sign to rounding.
        directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(gains))])
        return np.maximum(variances[::-1], 0), directions[:, ::-1]


def fit_encoder(
    X: Array,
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

    weights = np.ones(X.shape[0]) if weights is None else weights
    moments = _Moments(X, weights / weights.sum())
    low, high = moments.ranges()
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
    if standardize == "common" and varies.any():
        relative = np.where(varies, size, 0) / size[varies].max()
        typical = np.sqrt(np.mean(np.square(relative * spread)[varies]))
        with np.errstate(divide="ignore", over="ignore"):
            spread = np.where(varies, typical / relative, 1.0)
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
