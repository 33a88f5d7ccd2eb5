"""The classifier that tunes itself."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.model_selection import LeaveOneOut
from sklearn.utils import Tags

from ...maths.centroids.training_set import TrainingSet
from ...progress import shown
from ..base import MeasuringClassifier
from ..recipe import Priors
from ..snapshot import Snapshotting
from ..validation import (
    COUNT,
    Rule,
    check_parameter,
    check_parameters,
    check_training_set,
    optional,
)
from .exact_plan import ExactPlan
from .plan import Grid, Plan, given_encoding
from .results import Results
from .scoring import Scoring
from .search import Search
from .splits import given_splits, sample_rows, stratified_folds, take_rows

if TYPE_CHECKING:
    from ...circuits.devices.device import Device, Source

_JOBS: Rule = (lambda v: isinstance(v, Integral) and v != 0, "a number of processes, or -1 for all")


class HelstromClassifierCV(ClassifierMixin, Snapshotting):
    """A `HelstromClassifier` that chooses its own parameters on held-out rows.

    Two classes are scored by leave-one-out, at the price of about three fits a candidate. Where
    that shortcut does not apply, five stratified folds do. Nothing is random.

    Parameters
    ----------
    param_grid : dict, list of dicts or None, default=None
        Values to try for any parameters of `HelstromClassifier`, as in `GridSearchCV`. Those not
        named keep their defaults. None tries copies, `rescale`, whitening, compression and
        one scale per feature, with the pretty good measurement.
    scoring : str, callable or None, default=None
        A scikit-learn scorer, which sees only `classes_` and the three prediction methods. None is
        a balanced accuracy that gives near misses and near hits partial credit, which makes the
        choice steadier. It reads lower than the real one.
    cv : int, splitter, iterable of splits or None, default=None
        The folds, as in `GridSearchCV`. If one lacks a class, all are scored together.
    priors : {"uniform", "empirical"} or array of shape (n_classes,), default="uniform"
        The priors of every candidate that names none.
    max_qubits : int or None, default=None
        Try only candidates whose circuits fit: n_copies · ⌈log₂(features + 1)⌉ qubits, and
        ⌈log₂ classes⌉ ancillas for the pretty good measurement.
    max_rows : int or None, default=1000
        Search on a stratified sample of about this many rows. The final fit takes all of them.
    n_jobs : int or None, default=None
        Processes for the search. -1 uses every core.
    verbose : bool, default=False
        Report each long step on standard error, with the time that it will still take.

    Attributes
    ----------
    best_estimator_ : HelstromClassifier
        Fitted on all rows. It makes the predictions.
    best_params_ : dict
        Its parameters. `AerHelstromClassifier` takes those of the default grid too.
    best_score_ : float
        The winner's score. Being the best of many, it is no fair estimate for new rows.
    best_index_ : int
        The winner's place in `cv_results_`.
    cv_results_ : dict
        Columns with one entry per candidate: "params", "param_<name>", "n_qubits",
        "mean_test_score", "rank_test_score", and with several folds "std_test_score" and
        "split<k>_test_score".
    cv_method_ : {"leave-one-out", "folds"}
    n_search_rows_ : int
        The rows that the search used.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> model = HelstromClassifierCV().fit(X[:100], y[:100])
    >>> model.score(X[100:], y[100:]) > 0.9
    True
    """

    _live_parameters = ("n_jobs", "verbose")

    def __init__(
        self,
        param_grid: Grid | None = None,
        *,
        scoring: Scoring = None,
        cv: Any = None,
        priors: Priors = "uniform",
        device: "Source | Device | None" = None,
        shots: int | None = None,
        max_qubits: int | None = None,
        max_rows: int | None = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.priors = priors
        self.device = device
        self.shots = shots
        self.max_qubits = max_qubits
        self.max_rows = max_rows
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, and fit the winner. Weights count in fits and scores, and `groups` go to `cv`."""
        self._forget_fit()
        self._check_parameters(groups)
        encoding = given_encoding(self.param_grid)
        data, classes, present = check_training_set(
            self, X, y, sample_weight, encoding=encoding, keep_circuits=self._on_circuits
        )
        if data.weights is not None and data.weights.min() == 1:
            data = data._replace(weights=None)
        plan, sample = self._plan(data), sample_rows(data, self.max_rows)
        score, first = plan.score(classes[present]), plan.start()
        search = Search(take_rows(data, sample), classes, present, None, score, self.n_jobs)
        shortcut = all(plan.has_shortcut(params, search) for params in first)
        if self.cv is None and not shortcut:
            search = replace(search, splits=stratified_folds(search.data, plan.n_folds))
        elif self.cv is not None and not (shortcut and isinstance(self.cv, LeaveOneOut)):
            labels = np.ravel(y)
            weights = np.broadcast_to(1 if sample_weight is None else sample_weight, len(labels))
            used = np.flatnonzero(weights)[sample]
            search = replace(search, splits=given_splits(self.cv, X, labels, groups, used))
        with shown(self.verbose):
            self._report(plan.run(search, first))
            self.best_estimator_ = plan.estimator(self.best_params_).fit(X, y, sample_weight)
        self.cv_method_ = "leave-one-out" if search.splits is None else "folds"
        self.n_search_rows_, self.classes_ = len(sample), classes
        self._take_snapshot()
        return self

    def _check_parameters(self, groups: ArrayLike | None) -> None:
        check_parameters(self)
        check_parameter("max_qubits", self.max_qubits, optional(COUNT))
        check_parameter("max_rows", self.max_rows, optional(COUNT))
        check_parameter("n_jobs", self.n_jobs, optional(_JOBS))
        if groups is not None and self.cv is None:
            raise ValueError("groups need a splitter that reads them, such as cv=GroupKFold().")

    @property
    def _on_circuits(self) -> bool:
        return self.device is not None or self.shots is not None

    def _plan(self, data: TrainingSet) -> Plan:
        shared = data, self.param_grid, self.scoring, self.priors, self.max_qubits
        if not self._on_circuits:
            return ExactPlan(*shared)
        # This imports Qiskit, which the search without circuits does not need.
        from .circuit_plan import DEFAULT_SHOTS, CircuitPlan

        return CircuitPlan(*shared, self.device, int(self.shots or DEFAULT_SHOTS))

    def _report(self, results: Results) -> None:
        """Set `cv_results_` and name the winner."""
        if np.isnan(results.means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every candidate.")
        self.cv_results_, self.best_index_ = results.table(), results.order()[0]
        self.best_params_ = dict(results.leader)
        self.best_score_ = float(results.means[self.best_index_])

    def _winner(self) -> MeasuringClassifier:
        self._check_fit()
        return self.best_estimator_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row, from `best_estimator_`."""
        return self._winner().predict(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The chance that its measurement names each class, shape (rows, classes)."""
        return self._winner().predict_proba(X)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Its decision values: for two classes one per row, positive for `classes_[1]`."""
        return self._winner().decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.non_deterministic = self._on_circuits
        return tags
