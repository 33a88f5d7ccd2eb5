"""The classifier that tunes itself."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from ...maths.centroids.training_set import TrainingSet
from ...progress import shown
from ..base import MeasuringClassifier
from ..placement import for_host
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
from .splits import Splitter

if TYPE_CHECKING:
    from ...circuits.devices.device import Device, Source

_JOBS: Rule = (lambda v: isinstance(v, Integral) and v != 0, "a number of processes, or -1 for all")


class HelstromClassifierCV(ClassifierMixin, Snapshotting):
    """A classifier that chooses its own parameters on held-out rows.

    The winner is a `HelstromClassifier`, or with `device` or `shots` the `AerHelstromClassifier`
    that is expected to be most accurate there. The same rows always give the same result.

    Parameters
    ----------
    param_grid : dict, list of dicts or None, default=None
        Values to try for any parameters of `HelstromClassifier`, as in `GridSearchCV`. Those not
        named keep their defaults. With `device` or `shots` it may also name `max_gates`, and the
        defaults are `measurement="margin"` and `max_gates=12`. None tries scalings, copies and
        measurements, and for circuits also components, margins and budgets of gates.
    scoring : str, callable or None, default=None
        A scikit-learn scorer, which sees only `classes_` and the three prediction methods. None is
        a balanced accuracy. For circuits it is the one expected with the shots. Without them, near
        misses and near hits get partial credit, so that it reads lower than the real one.
    cv : int, splitter, iterable of splits or None, default=None
        The folds, as in `GridSearchCV`. If one lacks a class, all are scored together. None is
        leave-one-out where it has a shortcut, else five stratified folds, and three for circuits.
    priors : {"uniform", "empirical"} or array of shape (n_classes,), default="uniform"
        The priors of every candidate that names none.
    device : NoiseModel, BackendV2, SamplerV2, Device or None, default=None
        Tune for this device. Candidates are screened by its error rates, and the finalists run in
        Aer. A sampler gets no job from `fit`: the noise of its backend stands in for it.
    shots : int or None, default=None
        Tune for this many shots a row, on ideal gates if there is no device. With a device, None
        means 1,024.
    max_qubits : int or None, default=None
        Try only candidates whose circuits fit, with their ancillas.
    max_rows : int or None, default=1000
        Search on a stratified sample of about this many rows. Without circuits, the default search
        compares its finalists on ten times as many. The final fit takes all rows.
    n_jobs : int or None, default=None
        Processes for the search. -1 uses every core.
    verbose : bool, default=False
        Report each long step on standard error, with the time that it will still take.

    Attributes
    ----------
    best_estimator_ : HelstromClassifier or AerHelstromClassifier
        Fitted on all rows. It makes the predictions. For circuits it has `random_state=0`.
    best_params_ : dict
        Its parameters, without the device and the shots. `AerHelstromClassifier` takes those of
        every default search.
    best_score_ : float
        The winner's score. Being the best of many, it is no fair estimate for new rows.
    best_index_ : int
        The winner's place in `cv_results_`.
    cv_results_ : dict
        Columns with one entry per candidate: "params", "param_<name>", "n_qubits",
        "mean_test_score", "rank_test_score", and with several folds "std_test_score" and
        "split<k>_test_score". If there was a final round, "finalist" marks those who were in it.
        They rank first.
    cv_method_ : {"leave-one-out", "folds"}
    n_search_rows_ : int
        The rows that the search used, before any final round.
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
        y, sample_weight, groups = for_host(y), for_host(sample_weight), for_host(groups)
        self._check_parameters(groups)
        encoding = given_encoding(self.param_grid)
        data, classes, present = check_training_set(
            self, X, y, sample_weight, encoding=encoding, keep_circuits=self._on_circuits
        )
        if data.weights is not None and data.weights.min() == 1:
            data = data._replace(weights=None)
        splitter = self._splitter(data, X, np.asarray(y).ravel(), sample_weight, groups)
        plan = self._plan(splitter)
        score, first = plan.score(classes[present]), plan.start()
        search = Search(splitter.rows, classes, present, None, score, self.n_jobs)
        if not (splitter.allows_shortcut and all(plan.has_shortcut(p, search) for p in first)):
            search = replace(search, splits=splitter.splits(plan.n_folds))
        with shown(self.verbose):
            self._report(plan.run(search, first))
            self.best_estimator_ = plan.estimator(self.best_params_).fit(X, y, sample_weight)
        self.cv_method_ = "leave-one-out" if search.splits is None else "folds"
        self.n_search_rows_, self.classes_ = len(search.data.X), classes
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

    def _splitter(
        self, data: TrainingSet, X: Any, y: np.ndarray, sample_weight: Any, groups: Any
    ) -> Splitter:
        cv = None if self.cv is None else check_cv(self.cv, y, classifier=True)
        weights = np.broadcast_to(1 if sample_weight is None else np.asarray(sample_weight), len(y))
        return Splitter(data, self.max_rows, cv, (X, y, groups), np.flatnonzero(weights))

    def _plan(self, splitter: Splitter) -> Plan:
        shared = splitter, self.param_grid, self.scoring, self.priors, self.max_qubits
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
        self.best_params_, self.best_score_ = dict(results.leader), results.best_score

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
