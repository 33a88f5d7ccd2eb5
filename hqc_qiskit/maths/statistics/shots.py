"""What finite shots do to the labels, without simulation.

The class with the most shots wins, and a tie goes to the first. With two classes and probability
p of class 1, its count in N shots is binomial, and it wins if the count exceeds N/2.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from .plurality import losing_chance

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
