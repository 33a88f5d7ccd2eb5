"""The classifier that tunes itself."""

import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags

from ...maths.centroids import TrainingSet
from ...progress import shown
from ..base import MeasuringClassifier, Priors, Snapshotting
from ..validation import (
    COUNT,
    PRECOMPUTED,
    Rule,
    check_parameter,
    check_parameters,
    check_training_set,
    for_host,
    is_precomputed,
    optional,
)
from .holdout import Pool, Scoring, left_out_trial
from .search import Grid, Search

if TYPE_CHECKING:
    from ...circuits.devices.device import Device, Source

_JOBS: Rule = (lambda v: isinstance(v, Integral) and v != 0, "a number of processes, or -1 for all")
_DEFAULT_SHOTS = 1024


def _look_like_states(data: TrainingSet) -> bool:
    """Whether the rows could be real state vectors on qubits, as well as normalised features."""
    rows, width = data.X[:100], data.X.shape[1]
    has_unit_length = np.allclose(np.linalg.norm(rows.clip(-2, 2), axis=1), 1, atol=1e-4)
    return width > 1 and not width & (width - 1) and has_unit_length and bool((rows < 0).any())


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
        ridges, or for circuits scalings, components, copies, margins and budgets of gates.
    scoring : str, callable or None, default=None
        A scikit-learn scorer, which sees only `classes_` and the three prediction methods. None is
        an accuracy in which each class weighs as much as its prior. For circuits it is the one
        expected with the shots. Without them, near misses and near hits get partial credit, so
        that it reads lower than the real one.
    cv : int, splitter, iterable of splits or None, default=None
        The folds, as in `GridSearchCV`, but equal rows are never on both sides. If a fold lacks a
        class, all are scored together. None is five stratified folds, and three for circuits, or
        leave-one-out where no candidate learns a scaling.
    encoding : str or QuantumCircuit, default="stereographic"
        The encoding of every candidate that names none: a feature map, "precomputed" for rows that
        are states, or one of those of `HelstromClassifier`.
    priors : {"uniform", "empirical"}, array of shape (n_classes,) or dict, default="uniform"
        The priors of every candidate that names none, and the classes' weights in the score.
    device : NoiseModel, BackendV2, SamplerV2, Device or None, default=None
        Tune for this device. Candidates are screened by its error rates, and the finalists run in
        Aer. A sampler gets no job from `fit`: the noise of its backend stands in for it.
    shots : int or None, default=None
        Tune for this many shots a row, on ideal gates if there is no device. With a device, None
        means 1,024.
    max_qubits : int or None, default=None
        Try only candidates whose circuits fit, with their ancillas.
    max_rows : int or None, default=1000
        Search on a stratified sample of about this many distinct rows. Without circuits, the
        default search starts on at most 600, and compares its finalists on three times `max_rows`.
        The final fit takes all rows.
    n_jobs : int or None, default=None
        Processes for the search. -1 uses every core.
    verbose : bool, default=False
        Report each long step on standard error, with the time that it will still take.

    Attributes
    ----------
    best_estimator_ : HelstromClassifier or AerHelstromClassifier
        Fitted on all rows. It makes the predictions. For circuits it has `random_state=0`.
    best_params_ : dict
        Its parameters, without the device, the shots, and the `max_rank` that very many rows get.
        `AerHelstromClassifier` takes those of every default search.
    best_score_ : float
        The winner's score. Being the best of many, it is no fair estimate for new rows. It is
        NaN if no row can be held out, as each is alone in its class.
    best_index_ : int
        The winner's place in `cv_results_`.
    cv_results_ : dict
        Columns with one entry per candidate: "params", "param_<name>", "n_qubits",
        "mean_test_score", "rank_test_score", and with several folds "std_test_score" and
        "split<k>_test_score". If there was a final round, "finalist" marks those who were in it.
        They rank first.
    cv_method_ : {"leave-one-out", "folds"}
    n_search_rows_ : int
        The rows that the search used in its last round.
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
        encoding: Any = "stereographic",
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
        self.encoding = encoding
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
        reads_states = self._reads_states()
        data, classes, present = check_training_set(
            self,
            X,
            y,
            sample_weight,
            encoding=PRECOMPUTED if reads_states else None,
            keep_circuits=self._on_circuits,
        )
        if not reads_states and _look_like_states(data):
            warnings.warn(
                "Every row of X has length 1, and is taken as features. If the rows are state "
                "vectors, whose sign must not matter, set encoding='precomputed'.",
                stacklevel=2,
            )
        y = np.asarray(y).ravel()
        weights = None if sample_weight is None else np.asarray(sample_weight) * np.ones(len(y))
        pool = Pool.of(
            data, None if weights is None else np.flatnonzero(weights), states=reads_states
        )
        kind, shots = Search, None
        if self._on_circuits:
            # This imports Qiskit, which the search without circuits does not need.
            from .circuits import CircuitSearch

            kind, shots = CircuitSearch, int(self.shots or _DEFAULT_SHOTS)
        search = kind(pool, classes, present, (X, y, groups), weights, self, shots)
        with shown(self.verbose):
            search.run()
            self._report(search)
            self.best_estimator_ = search.estimator(self.best_params_).fit(X, y, sample_weight)
        self.classes_ = classes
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

    def _reads_states(self) -> bool:
        points = ParameterGrid({} if self.param_grid is None else self.param_grid)
        found = {is_precomputed(params.get("encoding", self.encoding)) for params in points}
        if len(found) > 1:
            raise ValueError(
                "X holds either states or features, so param_grid must have "
                "encoding='precomputed' for every candidate or for none."
            )
        return any(found)

    def _report(self, search: Search) -> None:
        """Set `cv_results_` and name the winner."""
        first = search.rounds[0][1]
        if first.can_score and np.isnan(search.means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every candidate.")
        self.cv_results_, self.best_index_ = search.table(), search.order()[0]
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.best_score_ = float(search.means[self.best_index_])
        self.cv_method_ = "leave-one-out" if first.trial is left_out_trial else "folds"
        self.n_search_rows_ = len(search.rounds[-1][0].distinct)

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
