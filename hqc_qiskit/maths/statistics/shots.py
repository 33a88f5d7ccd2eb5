"""What finite shots do to the labels of two classes, in closed form.

With probability p of class 1, its count in N shots is binomial. It wins if the count exceeds N/2,
so a tie goes to class 0.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

_MOST_SHOTS = 10**15


class Expectation(NamedTuple):
    """The mean of a score over repeated runs, and its standard deviation."""

    mean: float
    std: float


def _class_one(proba: ArrayLike) -> np.ndarray:
    values = np.asarray(proba, dtype=float)
    if values.ndim == 2 and values.shape[1] != 2:
        raise ValueError("The closed forms cover two classes. For more, simulate with shot_sweep.")
    if values.ndim > 2 or not (values.size and ((values >= 0) & (values <= 1)).all()):
        raise ValueError("proba must hold probabilities, as from predict_proba.")
    return values[:, 1] if values.ndim == 2 else np.atleast_1d(values)


def _is_one(labels: ArrayLike, n_rows: int) -> np.ndarray:
    values = np.asarray(labels)
    if values.shape != (n_rows,) or not np.isin(values, (0, 1)).all():
        raise ValueError("Give one label per row, as 0 and 1: for example y == model.classes_[1].")
    return values == 1


def flip_probability(
    proba: ArrayLike, shots: int, *, labels: ArrayLike | None = None
) -> np.ndarray:
    """Each row's chance that `shots` shots give another label than `labels`.

    `proba` is the output of `predict_proba` without shots, or its second column. `labels` are 0
    and 1, and by default the labels of infinitely many shots.

    >>> flip_probability([0.4, 0.6], shots=2).round(2)
    array([0.16, 0.64])
    """
    chance = _class_one(proba)
    if shots != int(shots) or shots < 1:
        raise ValueError(f"shots must be a whole number from 1 up, not {shots!r}.")
    is_one = chance > 0.5 if labels is None else _is_one(labels, len(chance))
    # The other class needs half of the shots, and more than half if it is class 1.
    too_few = np.where(is_one, (shots - 1) // 2, shots // 2)
    return binom.sf(too_few, shots, np.where(is_one, 1 - chance, chance))


def expected_accuracy(
    proba: ArrayLike, labels: ArrayLike, shots: int, *, balanced: bool = False
) -> Expectation:
    """The accuracy against `labels` (0 and 1) with `shots` shots a row: its mean and its spread.

    >>> expected_accuracy([0.2, 0.8], [0, 1], shots=1).mean
    0.8
    """
    wrong = flip_probability(proba, shots, labels=labels)
    weights = score_weights(_is_one(labels, len(wrong)), balanced)
    mean, variance = 1 - (weights * wrong).sum(), (weights**2 * wrong * (1 - wrong)).sum()
    return Expectation(float(mean), math.sqrt(variance))


def score_weights(labels: np.ndarray, balanced: bool) -> np.ndarray:
    """Each row's share of the accuracy, or of the balanced accuracy."""
    _, index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[index]) if balanced else np.full(len(labels), 1 / len(labels))


def shots_needed(
    proba: ArrayLike, agreement: float = 0.99, *, labels: ArrayLike | None = None
) -> int | None:
    """The fewest shots at which a share `agreement` of rows is expected to get `labels`.

    The answer is odd, which rules out ties. It is None if no number is enough, as when noise has
    moved too many rows to the other side of `labels`.

    >>> shots_needed([0.6], agreement=0.95)
    67
    """
    if not 0 < agreement < 1:
        raise ValueError(f"agreement must lie between 0 and 1, not {agreement!r}.")

    def enough(pairs: int) -> bool:
        return bool(flip_probability(proba, 2 * pairs + 1, labels=labels).mean() <= 1 - agreement)

    low, high = -1, 0
    while not enough(high):
        low, high = high, 2 * high + 1
        if high > _MOST_SHOTS:
            return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return 2 * high + 1
