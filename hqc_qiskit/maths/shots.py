"""What finite shots do to the labels, and whether counts fit their probabilities."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp, ndtr, pdtr, xlogy
from scipy.stats import binom, chi2, norm

from .memory import CACHED_NUMBERS, row_blocks

# --------------------------------------------------------------------------------------------------
# The chance that a class does not get the most shots, among three classes or more.
#
# The counts of N shots are independent Poisson counts with means N·p, given that they sum to N.
# Independent counts are easy: where the class has k, each rival stays below it on its own.

# Past this many shots, letting their total vary moves no chance by more than 0.001.
_MOST_EXACT_SHOTS = 256
# Past this many, Wilson and Hilferty's cube root is as good as SciPy's series, and far quicker.
_MOST_SERIES_SHOTS = 10_000
_NEGLIGIBLE = 1e-12
# Counts further from their mean than this many standard deviations are left out.
_REACH = 6
# The class's own counts are summed over this many strides a side, of half a deviation each.
_STRIDES = 15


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
    for block in row_blocks(len(unsettled), width, CACHED_NUMBERS):
        rows = unsettled[block]
        means = float(shots) * own[rows], float(shots) * rivals[rows]
        lost[rows] = (_fixed_total if exact else _free_total)(*means, first[rows], shots)
    return lost.clip(0, 1)


# --------------------------------------------------------------------------------------------------
# What finite shots do to the labels, without simulation.
#
# The class with the most shots wins, and a tie goes to the first. With two classes and probability
# p of class 1, its count in N shots is binomial, and it wins if the count exceeds N/2.

_MOST_SHOTS = 10**15
# Probabilities that were rounded for print still pass.
_SUM_TOLERANCE = 0.02


class Expectation(NamedTuple):
    """The mean of a score over repeated runs, and its standard deviation."""

    mean: float
    std: float


def _chances(proba: ArrayLike) -> np.ndarray:
    """The probability of class 1 where there are two classes, and else a column for each."""
    values = np.atleast_1d(np.asarray(proba, dtype=float))
    if values.ndim > 2 or not (values.size and ((values >= 0) & (values <= 1)).all()):
        raise ValueError("proba must hold probabilities, as from predict_proba.")
    if values.ndim == 1:
        return values
    if values.shape[1] == 2:
        return values[:, 1]
    totals = values.sum(axis=1, keepdims=True)
    if values.shape[1] == 1 or np.abs(totals - 1).max() > _SUM_TOLERANCE:
        raise ValueError("proba must have a column for every class, and rows that sum to 1.")
    return values / totals


def _checked_labels(labels: ArrayLike | None, chances: np.ndarray) -> np.ndarray:
    """Each row's class index, which for two classes is whether it is class 1."""
    two = chances.ndim == 1
    if labels is None:
        return chances > 0.5 if two else chances.argmax(axis=1)
    values, indices = np.asarray(labels), range(2 if two else chances.shape[1])
    known = np.isin(values, indices).all() and (two or values.dtype != bool)
    if values.shape != (len(chances),) or not known:
        raise ValueError(
            f"Give one label per row, as class indices between 0 and {indices[-1]}: for example "
            "np.searchsorted(model.classes_, y)."
        )
    return values == 1 if two else values.astype(np.intp)


def _flips(chances: np.ndarray, labels: np.ndarray, shots: int) -> np.ndarray:
    if shots != int(shots) or shots < 1:
        raise ValueError(f"shots must be a whole number from 1 up, not {shots!r}.")
    if chances.ndim == 2:
        return losing_chance(chances, labels, int(shots))
    # The other class needs half of the shots, and more than half if it is class 1.
    too_few = np.where(labels, (shots - 1) // 2, shots // 2)
    return binom.sf(too_few, shots, np.where(labels, 1 - chances, chances))


def flip_probability(
    proba: ArrayLike, shots: int, *, labels: ArrayLike | None = None
) -> np.ndarray:
    """Each row's chance that `shots` shots give another label than `labels`.

    `proba` is the output of `predict_proba` without shots, or for two classes its second column.
    `labels` are class indices, and by default the labels of infinitely many shots. A tie goes to
    the first class. The result is exact for two classes, and within 0.001 for more.

    >>> flip_probability([0.4, 0.6], shots=2).round(2)
    array([0.16, 0.64])
    >>> flip_probability([[0.2, 0.5, 0.3]], shots=2).round(2)
    array([0.45])
    """
    chances = _chances(proba)
    return _flips(chances, _checked_labels(labels, chances), shots)


def expected_accuracy(
    proba: ArrayLike, labels: ArrayLike, shots: int, *, balanced: bool = False
) -> Expectation:
    """The accuracy against class indices `labels` with `shots` shots a row: mean and spread.

    >>> expected_accuracy([0.2, 0.8], [0, 1], shots=1).mean
    0.8
    """
    chances = _chances(proba)
    truth = _checked_labels(np.asarray(labels), chances)
    wrong, weights = _flips(chances, truth, shots), score_weights(truth, balanced)
    mean, variance = 1 - (weights * wrong).sum(), (weights**2 * wrong * (1 - wrong)).sum()
    return Expectation(float(mean), math.sqrt(variance))


def score_weights(labels: np.ndarray, balanced: bool) -> np.ndarray:
    """Each row's share of the accuracy, or of the balanced accuracy."""
    _, index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[index]) if balanced else np.full(len(labels), 1 / len(labels))


def _bisect(enough: Callable[[int], bool], low: int, high: int) -> int:
    """The least count with `high`'s parity that is enough, given that `low` is not."""
    while high - low > 2:
        middle = low + (high - low) // 4 * 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def shots_needed(
    proba: ArrayLike, agreement: float = 0.99, *, labels: ArrayLike | None = None
) -> int | None:
    """The fewest shots at which a share `agreement` of rows is expected to get `labels`.

    For two classes the answer is odd, which rules out ties. It is None if no number is enough, as
    when noise has moved too many rows away from `labels`.

    >>> shots_needed([0.6], agreement=0.95)
    67
    """
    if not 0 < agreement < 1:
        raise ValueError(f"agreement must lie between 0 and 1, not {agreement!r}.")
    chances = _chances(proba)
    wanted = _checked_labels(labels, chances)

    def enough(shots: int) -> bool:
        return bool(_flips(chances, wanted, shots).mean() <= 1 - agreement)

    # Ties make the agreement zigzag, so odd and even counts are searched apart.
    low, high = -1, 1
    while not enough(high):
        low, high = high, 2 * high + 1
        if high > 2 * _MOST_SHOTS:
            return None
    odd = _bisect(enough, low, high)
    if chances.ndim == 2 and odd > 1 and enough(odd - 1):
        return _bisect(enough, 0, odd - 1)
    return odd


# --------------------------------------------------------------------------------------------------
# Whether counts fit their probabilities, at an exactly known false-alarm rate.


def _normal_scores(
    counts: np.ndarray, trials: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Binomial counts as exactly standard normal values: a random point in each one's step."""
    share = rng.random(len(counts)) * binom.pmf(counts, trials, chances)
    below = binom.cdf(counts - 1, trials, chances) + share
    return np.clip(norm.ppf(np.clip(below, 0, 1)), -40, 40)


def counts_p_value(counts: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> float:
    """A p-value for each row of `counts` being an independent multinomial draw from `chances`.

    It joins, by Bonferroni's rule, tests for too much or too little scatter, for one stray row,
    and for each class a bias toward it and a loss or gain of contrast.
    """
    trials, left = counts.sum(axis=1), np.ones(len(counts))
    scores, biases = [], []
    for label in range(counts.shape[1] - 1):
        # Given the earlier classes' counts, the next one's is binomial.
        chance = np.clip(chances[:, label] / np.maximum(left, 1e-300), 1e-15, 1 - 1e-15)
        z = _normal_scores(counts[:, label], trials, chance, rng)
        side = np.where(chance > 1 / (counts.shape[1] - label), 1, -1)
        biases += [z.sum() / np.sqrt(len(z)), (z * side).sum() / np.sqrt(len(z))]
        scores.append(z)
        trials, left = trials - counts[:, label], left - chances[:, label]
    z = np.concatenate(scores)
    scatter = np.square(z).sum()
    p_values = [
        2 * min(chi2.sf(scatter, len(z)), chi2.cdf(scatter, len(z))),
        2 * len(z) * norm.sf(np.abs(z).max()),
        *(2 * norm.sf(np.abs(biases))),
    ]
    return float(min(1.0, len(p_values) * min(p_values)))


def mixing_p_value(counts: np.ndarray, chances: np.ndarray) -> float:
    """A bound on the p-value of multinomial `counts`, against more or less noise than `chances`.

    Noise shows most in the unlikely outcomes, so each shot scores about 1/chance. Chernoff's bound
    on the total holds at any number of shots.
    """
    scores = 1 / (chances + 0.1 / chances.shape[1])
    scores -= (chances * scores).sum(axis=1, keepdims=True)
    trials, total = counts.sum(axis=1), float((counts * scores).sum())
    if (variance := trials @ (chances * scores**2).sum(axis=1)) < _NEGLIGIBLE:
        return 1.0

    def log_bound(share: float) -> float:
        tilt = share * total / variance
        return trials @ logsumexp(tilt * scores, b=chances, axis=1) - tilt * total

    return min(1.0, 2 * math.exp(min(0, minimize_scalar(log_bound, bounds=(0, 2)).fun)))


def repeats_p_value(
    counts: np.ndarray, rows: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> float:
    """The same where each row of `counts` is a draw from `chances[rows]`, and rows may recur.

    A stray row shows best in its draws added up, and wrong scatter in each by itself.
    """
    apart = counts_p_value(counts, chances[rows], rng)
    distinct, index = np.unique(rows, return_inverse=True)
    if len(distinct) == len(rows):
        return apart
    totals = np.zeros((len(distinct), counts.shape[1]), dtype=counts.dtype)
    np.add.at(totals, index, counts)
    return min(1.0, 2 * apart, 2 * counts_p_value(totals, chances[distinct], rng))
