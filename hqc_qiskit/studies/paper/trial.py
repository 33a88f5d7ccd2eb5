"""Tuning and scoring one classifier on every split of one data set."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import StratifiedShuffleSplit
from threadpoolctl import threadpool_limits

from ...progress import counted
from ..datasets import Dataset
from .contenders import INNER_FOLDS, Contender
from .metrics import confusion_counts, measure
from .record import Record

TEST_SHARE = 0.2

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Trial:
    """Everything that a worker needs, so that the outcome does not depend on who runs it."""

    dataset: Dataset
    classifier: str
    contender: Contender
    protocol: str
    n_splits: int
    seed: int

    @cached_property
    def key(self) -> str:
        """A hash of the data, the classifier's parameters, the protocol and the libraries."""
        data, contender = self.dataset, self.contender
        return joblib.hash(
            [
                [data.name, data.X.shape, data.X.tobytes(), binary_labels(data).tobytes()],
                [self.classifier, clone(contender.estimator), contender.exact_twin],
                [list(map(float, contender.rescales)), self.protocol, self.n_splits, self.seed],
                _library_versions(),
            ],
            hash_name="sha1",
        )


def binary_labels(dataset: Dataset) -> np.ndarray:
    """Return 1 for the positive class, which is the later one in sorted order, and 0 otherwise."""
    return np.unique(dataset.y, return_inverse=True)[1]


def shared_splits(y: np.ndarray, n_splits: int, seed: int) -> list[Split]:
    """Return the stratified 80/20 splits that every classifier gets."""
    state = int(np.random.SeedSequence(seed).generate_state(1)[0])
    splitter = StratifiedShuffleSplit(n_splits, test_size=TEST_SHARE, random_state=state)
    return list(splitter.split(y, y))


def run_trial(trial: Trial) -> Record:
    """Run a trial. Whatever the classifier raises becomes a record of its failure."""
    record = partial(Record, trial.key, trial.protocol, trial.dataset.name, trial.classifier)
    try:
        # One thread, because the order of a sum can decide the label of a borderline row.
        with threadpool_limits(1), warnings.catch_warnings():
            # On raw features, untuned baselines warn of convergence and collinearity at each fit.
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("ignore", RuntimeWarning)
            counts, rescales = _score_splits(trial)
    except Exception as error:
        return record("failed", f"{type(error).__name__}: {' '.join(str(error).split())}")
    return record("finished", "", counts, rescales)


def _score_splits(trial: Trial) -> tuple[list[list[int]], list[float]]:
    X, y = trial.dataset.X, binary_labels(trial.dataset)
    counts: list[list[int]] = []
    rescales: list[float] = []
    splits = shared_splits(y, trial.n_splits, trial.seed)
    for number, split in enumerate(counted(f"{trial.classifier} on {trial.dataset.name}", splits)):
        model = _seeded(trial.contender.estimator, trial.seed, number)
        if len(trial.contender.rescales):
            # The paper's choice sees all rows, so it is the same for every split.
            same = trial.protocol == "paper" and rescales
            rescales.append(rescales[0] if same else _choose_rescale(trial, X, y, split[0]))
            model.set_params(rescale=rescales[-1])
        counts.append(_fit_and_count(model, X, y, split))
    return counts, rescales


def _choose_rescale(trial: Trial, X: np.ndarray, y: np.ndarray, train: np.ndarray) -> float:
    contender = trial.contender
    tuned = contender.estimator if contender.exact_twin is None else contender.exact_twin
    best = partial(_best_rescale, _seeded(tuned, trial.seed, 0), contender.rescales)
    if trial.protocol == "paper":
        every_row = np.arange(len(y))
        return best(X, y, [(every_row, every_row)])
    return best(X[train], y[train], list(INNER_FOLDS.split(train, y[train])))


def _best_rescale(
    model: BaseEstimator,
    rescales: Sequence[float],
    X: np.ndarray,
    y: np.ndarray,
    folds: list[Split],
) -> float:
    """Return the first value with the highest balanced accuracy over the folds' pooled rows."""

    def score(rescale: float) -> float:
        model.set_params(rescale=rescale)
        counts = np.sum([_fit_and_count(model, X, y, fold) for fold in folds], axis=0)
        return round(float(measure(counts)["balanced_accuracy"]), 12)

    return float(max(counted("Choosing rescale", rescales), key=score))


def _fit_and_count(model: BaseEstimator, X: np.ndarray, y: np.ndarray, split: Split) -> list[int]:
    train, test = split
    return confusion_counts(y[test], model.fit(X[train], y[train]).predict(X[test]))


def _seeded(estimator: BaseEstimator, seed: int, split_number: int) -> BaseEstimator:
    state = int(np.random.SeedSequence(seed, spawn_key=[split_number]).generate_state(1)[0])
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, state))


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in ("hqc-qiskit", "scikit-learn", "numpy", "scipy")]
