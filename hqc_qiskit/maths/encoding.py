"""From rows of d features to unit vectors of d + 1 levels: the scaling, and the encodings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from .linalg import (
    Array,
    eigh,
    lower_outer_sum,
    matmul,
    move_to,
    namespace,
    on_host,
    outer_sum,
    row_dots,
    row_slice,
    squared_lengths,
    thin_qr,
    to_host,
)
from .memory import CACHED_NUMBERS, require_memory, row_blocks
from .threads import in_threads

# --------------------------------------------------------------------------------------------------
# From rows of d features to unit vectors of d + 1 levels.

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
    `mixing` · x. Whitening of more features than rows is `unmixing` · `mixing` · x + `bypass` · x,
    which needs no square matrix.

    A length r becomes r / (1 + (r / longest)^bend)^(1/bend), which is one to one.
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
    unmixing: np.ndarray | None = None
    bypass: np.ndarray | None = None

    @property
    def levels(self) -> int:
        return len(self.gain) + 1

    def centred(self, x: Array) -> Array:
        """Every step before the gain, for one row per feature. It may overwrite `x`."""
        xp = namespace(x)
        x /= move_to(x, self.unit[:, None])
        x -= move_to(x, self.centre[:, None])
        if self.knee is not None:
            x = xp.asinh(_finite(x / move_to(x, self.knee[:, None])))
        if self.offset is not None:
            x -= move_to(x, self.offset[:, None])
        if self.mixing is None:
            return x
        mixed = matmul(move_to(x, self.mixing), x := xp.clip(x, -1e150, 1e150))
        if self.unmixing is None or self.bypass is None:
            return mixed
        return matmul(move_to(x, self.unmixing), mixed) + move_to(x, self.bypass[:, None]) * x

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
            x *= move_to(x, self.gain[:, None])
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


# --------------------------------------------------------------------------------------------------
# Learning an encoder's scaling from the training rows.

# At length 1 the rows x and −x share a density matrix, and beyond it rows fold onto the far side.
STANDARD_LENGTH = 0.5
LONGEST_STEREOGRAPHIC = 0.8
# Added to the correlation matrix before whitening, so that rounding noise is not blown up.
WHITENING_RIDGE = 0.005
# Compression is linear up to about this many standard deviations, and logarithmic beyond.
COMPRESSION_KNEE = 2 / 3


class _Moments:
    """Weighted means over rows, of what an encoder makes of them before its gain."""

    def __init__(self, X: Array, shares: np.ndarray) -> None:
        self._X, self._shares = X, move_to(X, shares[None])
        self._blocks = list(row_blocks(len(shares), X.shape[1], 4 * CACHED_NUMBERS, X))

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

    def axes(
        self, encoder: Encoder, gains: np.ndarray, count: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The largest principal variances, and directions, of the features times `gains`.

        Without a `count` they are all that the rows can span.
        """
        n_rows, n_features = self._X.shape
        side = min(n_rows, n_features)
        require_memory(
            40 * max(side, count or 0) * n_features,
            "Finding the principal directions",
            "Use standardize=True without n_components, or fewer features.",
        )

        def weighted(x: Array, shares: Array) -> Array:
            return encoder.centred(x) * namespace(x).sqrt(shares) * move_to(x, gains[:, None])

        if n_features <= n_rows:
            variances, directions = eigh(self._reduce(np.add, lambda *b: outer_sum(weighted(*b).T)))
            variances, directions = variances[::-1][:count], directions[:, ::-1][:, :count]
        else:
            # The rows' own Gram matrix is smaller, and has the same variances.
            x = to_host(weighted(columns_of(row_slice(self._X, slice(0, n_rows))), self._shares))
            variances, mixtures = eigh(lower_outer_sum(x))
            missing = max(0, (count or 0) - n_rows)
            variances = np.pad(variances[::-1][:count], (0, missing))
            spanned = matmul(x, mixtures[:, ::-1][:, :count])
            directions = thin_qr(np.pad(spanned, [(0, 0), (0, missing)]))[0]
        # LAPACK leaves each direction's sign to rounding.
        largest = directions[np.abs(directions).argmax(axis=0), np.arange(len(variances))]
        return np.maximum(variances, 0), directions * np.sign(largest)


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
        directions = moments.axes(encoder, gains, n_components)[1]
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
    variances, directions = moments.axes(encoder, gains, n_components)
    damped = variances + WHITENING_RIDGE if standardize == "whiten" else ones[:n_components]
    length = np.sqrt((variances / damped).sum() or 1)
    encoder = replace(encoder, gain=scales * STANDARD_LENGTH / length)
    if n_components is not None:
        return replace(encoder, mixing=(directions / np.sqrt(damped)).T * gains)
    # Turning back keeps each whitened feature nearest to its own, for `rescale`.
    if len(variances) == len(ones):
        return replace(encoder, mixing=matmul(directions / np.sqrt(damped), directions.T * gains))
    unspanned = WHITENING_RIDGE**-0.5
    back = directions * (damped**-0.5 - unspanned)
    return replace(encoder, mixing=directions.T * gains, unmixing=back, bypass=unspanned * gains)
