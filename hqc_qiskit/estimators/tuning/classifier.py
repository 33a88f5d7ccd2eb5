"""The classifier that tunes itself."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin
from sklearn.model_selection import LeaveOneOut
from sklearn.utils import Tags

from ...maths.centroids.training_set import TrainingSet
from ...progress import shown
from ..exact import HelstromClassifier
from ..recipe import Priors, Recipe
from ..snapshot import Snapshotting
from ..validation import (
    COUNT,
    Rule,
    check_parameter,
    check_parameters,
    check_training_set,
    optional,
)
from .grid import (
    Grid,
    Params,
    count_qubits,
    custom_candidates,
    default_candidates,
    handicap,
    within_budget,
)
from .leave_one_out import obstacle
from .scoring import Scoring, make_score
from .search import Search
from .splits import Split, given_splits, sample_rows, stratified_folds, take_rows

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
        max_qubits: int | None = None,
        max_rows: int | None = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.priors = priors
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
        data, classes, present = check_training_set(self, X, y, sample_weight)
        if data.weights is not None and data.weights.min() == 1:
            data = data._replace(weights=None)
        score = make_score(self.scoring, classes[present])
        candidates = self._candidates(data)
        sample = sample_rows(data, self.max_rows)
        rows = take_rows(data, sample)
        recipes = [Recipe.of(params, classes) for params in candidates]
        obstacles = [obstacle(recipe, rows) for recipe in recipes]
        splits: list[Split] | None = None
        if self.cv is None:
            splits = stratified_folds(rows) if any(obstacles) else None
        elif any(obstacles) or not isinstance(self.cv, LeaveOneOut):
            labels = np.ravel(y)
            weights = np.broadcast_to(1 if sample_weight is None else sample_weight, len(labels))
            splits = given_splits(self.cv, X, labels, groups, np.flatnonzero(weights)[sample])
        scores = np.zeros((len(candidates), 1))
        if data.n_classes > 1:
            with shown(self.verbose):
                scores = Search(rows, present, splits, score).run(recipes, self.n_jobs)
        if self.param_grid is None and self.scoring is None:
            scores -= np.array([handicap(params) for params in candidates])[:, None]
        self._report(data, candidates, scores)
        self.cv_method_ = "leave-one-out" if splits is None else "folds"
        self.n_search_rows_ = len(sample)
        self.classes_ = classes
        with shown(self.verbose):
            self.best_estimator_ = HelstromClassifier(**self.best_params_).fit(X, y, sample_weight)
        self._take_snapshot()
        return self

    def _check_parameters(self, groups: ArrayLike | None) -> None:
        check_parameters(self)
        check_parameter("max_qubits", self.max_qubits, optional(COUNT))
        check_parameter("max_rows", self.max_rows, optional(COUNT))
        check_parameter("n_jobs", self.n_jobs, optional(_JOBS))
        if groups is not None and self.cv is None:
            raise ValueError("groups need a splitter that reads them, such as cv=GroupKFold().")

    def _candidates(self, data: TrainingSet) -> list[Params]:
        grid = self.param_grid
        candidates = (
            default_candidates(data, self.max_qubits) if grid is None else custom_candidates(grid)
        )
        if not (isinstance(self.priors, str) and self.priors == "uniform"):
            candidates = [{"priors": self.priors} | params for params in candidates]
        return within_budget(candidates, data, self.max_qubits)

    def _report(self, data: TrainingSet, candidates: list[Params], scores: np.ndarray) -> None:
        """Set `cv_results_` and name the winner."""
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every candidate.")
        results: dict[str, Any] = {"params": candidates}
        for name in sorted({name for params in candidates for name in params}):
            results[f"param_{name}"] = [params.get(name) for params in candidates]
        qubits = np.array([count_qubits(params, data) for params in candidates])
        results["n_qubits"] = qubits
        if scores.shape[1] > 1:
            results |= {f"split{k}_test_score": fold for k, fold in enumerate(scores.T)}
            results["std_test_score"] = scores.std(axis=1)
        # Rounding error must not break a tie: that goes to the fewest qubits.
        ranks = rankdata(-np.where(np.isnan(means), -np.inf, means.round(12)), method="min")
        self.cv_results_ = results | {"mean_test_score": means, "rank_test_score": ranks}
        self.best_index_ = int(np.lexsort([qubits, ranks])[0])
        self.best_params_ = dict(candidates[self.best_index_])
        self.best_score_ = float(means[self.best_index_])

    def _winner(self) -> HelstromClassifier:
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
        return tags
