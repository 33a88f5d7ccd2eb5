"""The paper's seven measures, from the counts of a confusion matrix."""

import numpy as np
from numpy.typing import ArrayLike

METRICS = (
    "accuracy",
    "sensitivity",
    "specificity",
    "balanced_accuracy",
    "precision",
    "f_measure",
    "kappa",
)


def confusion_counts(truth: np.ndarray, predicted: np.ndarray) -> list[int]:
    """Count true negatives, false positives, false negatives and true positives of 0/1 labels."""
    return np.bincount(2 * truth + predicted, minlength=4).tolist()


def measure(counts: ArrayLike) -> dict[str, np.ndarray]:
    """Return each measure for counts of shape (..., 4), where both classes occur.

    Precision is 0 where nothing was called positive, as in scikit-learn.
    """
    tn, fp, fn, tp = np.moveaxis(np.asarray(counts, dtype=float), -1, 0)
    total = tn + fp + fn + tp
    accuracy = (tp + tn) / total
    sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
    chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / total**2
    return {
        "accuracy": accuracy,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "precision": tp / np.maximum(tp + fp, 1),
        "f_measure": 2 * tp / (2 * tp + fp + fn),
        "kappa": (accuracy - chance) / (1 - chance),
    }
