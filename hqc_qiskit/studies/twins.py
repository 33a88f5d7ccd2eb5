"""What the studies share: a simulated classifier's exact twin, its rows, and scores of answers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..estimators.exact import HelstromClassifier
from ..estimators.simulated import AerHelstromClassifier
from ..estimators.validation import for_host
from ..maths.shots import score_weights

# A device that keeps less of the contrast needs 400 times the shots for the same labels.
LEAST_CONTRAST = 0.05
# Leads this small are rounding error.
_NO_LEADS = 1e-20


def exact_twin(estimator: Any) -> HelstromClassifier:
    """An unfitted `HelstromClassifier` with the parameters that both estimators share."""
    if not isinstance(estimator, AerHelstromClassifier):
        raise TypeError(f"This needs an AerHelstromClassifier, not a {type(estimator).__name__}.")
    shared = HelstromClassifier().get_params().keys() - {"random_state"}
    return HelstromClassifier(
        **{k: v for k, v in estimator.get_params(deep=False).items() if k in shared}
    )


def split_pipeline(estimator: Any, X: Any, y: ArrayLike, X_test: Any) -> tuple[Any, Any, Any]:
    """A `Pipeline`'s last step, and both sets of rows as its other steps, fitted on X, leave them.

    Any other estimator comes back with its rows as they are. `X_test` may be None.
    """
    X, y, X_test = for_host(X), for_host(y), for_host(X_test)
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            head = clone(estimator[:-1])
            X = head.fit_transform(X, y)
            X_test = None if X_test is None else head.transform(X_test)
        estimator = estimator[-1]
    return estimator, X, X_test


def accuracy(predicted: np.ndarray, truth: np.ndarray, *, balanced: bool) -> np.ndarray:
    """The accuracy, or the mean over classes of it, along the last axis of `predicted`."""
    return np.einsum("...i,i->...", predicted == truth, score_weights(truth, balanced))


def split_by_class(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows: a fifth of each class is held out, and at least one row."""
    labels, sizes = np.unique(y, return_counts=True)
    if sizes.min() < 2:
        raise ValueError(
            f"The class {labels.tolist()[sizes.argmin()]!r} has one row, and each needs one to "
            "train on and one to test. Correct its label or remove the row."
        )
    rng = np.random.default_rng(seed)
    held = np.zeros(len(y), dtype=bool)
    for label, size in zip(labels, sizes, strict=True):
        held[rng.choice(np.flatnonzero(y == label), max(1, round(size / 5)), replace=False)] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def contrast(proba: np.ndarray, before: np.ndarray) -> float | None:
    """The slope of the leads over an even guess, against those without noise, if there were any."""
    decision_values, were = proba - 1 / proba.shape[1], before - 1 / proba.shape[1]
    scale = np.square(were).sum()
    return float((decision_values * were).sum() / scale) if scale > _NO_LEADS else None
