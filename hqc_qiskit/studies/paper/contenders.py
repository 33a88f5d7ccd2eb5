"""The classifiers that the experiment compares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ...estimators.exact import HelstromClassifier
from ...estimators.nearest_mean import QuantumNearestMeanClassifier

PAPER_RESCALES = tuple(round(0.1 + 0.5 * step, 1) for step in range(20))
PAPER_SETTINGS: dict[str, Any] = {
    "standardize": False,
    "priors": "empirical",
    "null_space": "positive",
}
INNER_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

_EXACT_COPIES = {f"HQC{n}": n for n in (1, 2, 3, 4)}
_SIMULATED_COPIES = {f"Aer{name}": n for name, n in _EXACT_COPIES.items()}
_CLASSICAL: dict[str, Callable[[], BaseEstimator]] = {
    "BernoulliNB": BernoulliNB,
    "LogisticRegression": LogisticRegression,
    "GaussianNB": GaussianNB,
    "KNeighbors": KNeighborsClassifier,
    "RandomForest": RandomForestClassifier,
    "AdaBoost": AdaBoostClassifier,
    "NearestCentroid": NearestCentroid,
    "LDA": LinearDiscriminantAnalysis,
    # The tolerance is absolute and changes no prediction, but refuses features of small variance.
    "QDA": partial(QuadraticDiscriminantAnalysis, tol=0.0),
    "ExtraTrees": ExtraTreesClassifier,
    "GradientBoosting": GradientBoostingClassifier,
}
BASELINES = (*_CLASSICAL, "QNMC")
SIMULATED = tuple(_SIMULATED_COPIES)
CLASSIFIERS_BY_PROTOCOL = {
    "paper": (*_EXACT_COPIES, *BASELINES),
    "nested": (*_EXACT_COPIES, *BASELINES, "HQC-CV", "SVC-CV"),
}


@dataclass(frozen=True)
class Contender:
    """A classifier, and what the protocol tunes for it.

    Attributes
    ----------
    estimator : estimator
        Cloned for each split. Every `random_state` that is None gets the split's seed.
    rescales : sequence of float
        Values of the estimator's `rescale`, of which the protocol chooses one.
    exact_twin : estimator, optional
        For a simulated classifier: the exact one, which chooses `rescale` in its place.
    """

    estimator: BaseEstimator
    rescales: Sequence[float] = ()
    exact_twin: BaseEstimator | None = None


def make_contender(name: str, rescales: Sequence[float] = PAPER_RESCALES) -> Contender:
    """Return the classifier of that name."""
    if name in _CLASSICAL:
        return Contender(_CLASSICAL[name]())
    if name in _EXACT_COPIES:
        return Contender(HelstromClassifier(_EXACT_COPIES[name], **PAPER_SETTINGS), rescales)
    if name == "QNMC":
        return Contender(QuantumNearestMeanClassifier(standardize=False), rescales)
    if name == "SVC-CV":
        return Contender(_tuned_svc())
    if name == "HQC-CV":
        from ...estimators.tuning.classifier import HelstromClassifierCV

        return Contender(HelstromClassifierCV())
    if name in _SIMULATED_COPIES:
        from ...estimators.simulated import AerHelstromClassifier

        n_copies = _SIMULATED_COPIES[name]
        simulated = AerHelstromClassifier(n_copies, **PAPER_SETTINGS)
        return Contender(simulated, rescales, HelstromClassifier(n_copies, **PAPER_SETTINGS))
    known = ", ".join((*CLASSIFIERS_BY_PROTOCOL["nested"], *SIMULATED))
    raise ValueError(f"There is no classifier {name!r}. Choose from {known}.")


def _tuned_svc() -> GridSearchCV:
    grid = {"svc__C": [0.1, 1.0, 10.0, 100.0], "svc__gamma": [0.001, 0.01, 0.1, 1.0, 10.0]}
    pipeline = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    return GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=INNER_FOLDS)
