"""The chance that a class does not get the most shots, among three classes or more.

The counts of N shots are independent Poisson counts with means N·p, given that they sum to N.
Independent counts are easy: where the class has k, each rival stays below it on its own.
"""

import math

import numpy as np
from scipy.special import gammaln, ndtr, pdtr, xlogy

from ..memory import row_blocks

# Past this many shots, letting their total vary moves no chance by more than 0.001.
_MOST_EXACT_SHOTS = 256
# Past this many, Wilson and Hilferty's cube root is as good as SciPy's series, and far quicker.
_MOST_SERIES_SHOTS = 10_000
_NEGLIGIBLE = 1e-12
# Counts further from their mean than this many standard deviations are left out.
_REACH = 6
# The class's own counts are summed over this many strides a side, of half a deviation each.
_STRIDES = 15
# Blocks of this many complex numbers stay in the processor's cache.
_CACHED_NUMBERS = 2**15


def _poisson(counts: np.ndarray | int, means: np.ndarray | int) -> np.ndarray:
    return np.exp(xlogy(counts, means) - means - gammaln(counts + 1))


def _fixed_total(own: np.ndarray, rivals: np.ndarray, first: np.ndarray, shots: int) -> np.ndarray:
    """The exact chance. A Fourier sum picks out the counts whose total is `shots`."""
    # The sum also picks totals a whole period away, so those must be out of reach.
    period = 2 * math.ceil(_REACH * (math.sqrt(shots) + 1) / 2) + 1
    angles = 2 * np.pi * np.arange(period // 2 + 1) / period
    # With more than half of the shots the class cannot lose.
    most = min(shots // 2, math.ceil(own.max() + _REACH * (math.sqrt(own.max()) + 1)))
    counts = np.arange(most + 1)[:, None, None]
    waves, own_terms = np.exp(1j * counts * angles), _poisson(counts, own[:, None])
    # A rival that comes first wins a tie, so its counts join the sum one step later.
    lags = first.T.astype(int)
    terms = _poisson(np.maximum(counts - lags, 0), rivals.T) * (counts >= lags)
    anyhow = np.exp(np.outer(shots - own, np.expm1(1j * angles)))
    unlag = np.exp(-1j * np.outer(lags.sum(axis=0), angles))

    behind = np.zeros((*lags.shape, len(angles)), dtype=complex)
    won = np.zeros_like(anyhow)
    for count, wave in enumerate(waves):
        behind += terms[count, ..., None] * wave
        if count * (len(lags) + 1) >= shots:
            won += own_terms[count] * wave * behind.prod(axis=0)
    lost = anyhow * (own_terms * waves).sum(axis=0) - unlag * won
    spectrum = (lost * np.exp(-1j * shots * angles)).real
    return (2 * spectrum.sum(axis=1) - spectrum[:, 0]) / (period * _poisson(shots, shots))


def _normal_score(shape: np.ndarray, means: np.ndarray) -> np.ndarray:
    return 3 * np.sqrt(shape) * (1 - 1 / (9 * shape) - np.cbrt(means / shape))


def _at_most(counts: np.ndarray, means: np.ndarray, shots: int) -> np.ndarray:
    """The Poisson distribution function."""
    if shots <= _MOST_SERIES_SHOTS:
        return (counts >= 0) * pdtr(counts.clip(0), means)
    return (counts >= 0) * ndtr(_normal_score(counts.clip(0) + 1, means))


def _exactly(counts: np.ndarray, means: np.ndarray, shots: int) -> np.ndarray:
    """Poisson probabilities. For huge means the usual formula cancels all its digits."""
    if shots <= _MOST_SERIES_SHOTS:
        return (counts >= 0) * _poisson(counts.clip(0), means)
    shape = counts.clip(0) + 0.5
    slope = (3 - np.cbrt(means / shape)).clip(0) / (2 * np.sqrt(shape))
    density = np.exp(-(_normal_score(shape, means) ** 2) / 2) / math.sqrt(2 * np.pi)
    return (counts >= 0) * slope * density


def _free_total(own: np.ndarray, rivals: np.ndarray, first: np.ndarray, shots: int) -> np.ndarray:
    """The chance for independent counts, corrected for the parity of `shots`."""
    stride = np.maximum(1, np.round(np.sqrt(own) / 2))
    counts = np.round(own) + stride * np.arange(-_STRIDES, _STRIDES + 1)[:, None]
    weights = _exactly(counts, own, shots)
    weights /= weights.sum(axis=0)
    ahead = 1 - _at_most(counts[..., None] - first, rivals, shots).prod(axis=2)
    # Two classes that take nearly all shots tie twice as often at an even total, and else never.
    rows, closest = np.arange(len(own)), rivals.argmax(axis=1)
    rest = shots - own - rivals[rows, closest]
    parity = (-1) ** (shots % 2) * np.exp(-2 * rest.clip(0))
    extra_ties = parity * _exactly(counts, rivals[rows, closest], shots)
    return (weights * (ahead + (first[rows, closest] - 0.5) * extra_ties)).sum(axis=0)


def losing_chance(chances: np.ndarray, labels: np.ndarray, shots: int) -> np.ndarray:
    """Each row's chance that the most frequent class, or the first of those, is not its label."""
    n_rows, n_classes = chances.shape
    others = np.arange(n_classes) != labels[:, None]
    own, rivals = chances[~others], chances[others].reshape(n_rows, -1)
    first = np.arange(n_classes - 1) < labels[:, None]

    # Chernoff's bound settles the rows that are far from their closest rival.
    lead = np.sqrt(own) - np.sqrt(rivals.max(axis=1))
    lost = (lead < 0).astype(float)
    unsettled = np.flatnonzero(shots * lead**2 < math.log(n_classes / _NEGLIGIBLE))
    # Rows that are alike need counts up to the same limit.
    unsettled = unsettled[np.argsort(own[unsettled])]
    exact = shots <= _MOST_EXACT_SHOTS
    width = n_classes * (_REACH * (math.isqrt(shots) + 1) // 2 if exact else 2 * _STRIDES)
    for block in row_blocks(len(unsettled), width, _CACHED_NUMBERS):
        rows = unsettled[block]
        means = float(shots) * own[rows], float(shots) * rivals[rows]
        lost[rows] = (_fixed_total if exact else _free_total)(*means, first[rows], shots)
    return lost.clip(0, 1)
