"""The experiment's parts: its classifiers, its measures, the file of records, and a trial."""

import json
import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from ...atomic import atomic_path, check_not_read_only, is_stream
from ...estimators.exact import HelstromClassifier, QuantumNearestMeanClassifier
from ...progress import counted
from ..datasets import Dataset

# --------------------------------------------------------------------------------------------------
# The classifiers that the experiment compares.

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


# --------------------------------------------------------------------------------------------------
# The paper's seven measures, from the counts of a confusion matrix.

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


# --------------------------------------------------------------------------------------------------
# What one classifier did on one data set, and the file that keeps such records.

FORMAT_VERSION = 1
_FORMAT_NAME = "hqc-qiskit benchmark"


@dataclass(frozen=True)
class Record:
    """The outcome of a trial.

    Attributes
    ----------
    key : str
        A hash of everything that decides the outcome.
    protocol, dataset, classifier : str
    status : {"finished", "failed", "skipped"}
    reason : str
        Why it did not finish. Only release 0.1.0 skipped trials, and its files hold them.
    counts : list of [tn, fp, fn, tp]
        One confusion matrix per split.
    rescales : list of float
        The `rescale` of each split, where the protocol chose it.
    """

    key: str
    protocol: str
    dataset: str
    classifier: str
    status: Literal["finished", "failed", "skipped"]
    reason: str = ""
    counts: list[list[int]] = field(default_factory=list)
    rescales: list[float] = field(default_factory=list)


class RecordFile:
    """A JSON Lines file that only grows: a line with the format's version, then the records.

    A pipe or a device gets the same lines, and has no earlier records to read.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._stream = None
        header = _line({"format": _FORMAT_NAME, "version": FORMAT_VERSION})
        if is_stream(self.path):
            check_not_read_only(self.path)
            # It stays open, because a pipe's reader stops when it is closed.
            self._stream = self.path.open("wb", buffering=0)
            weakref.finalize(self, self._stream.close)
            self._stream.write(header)
        elif not self.path.is_file() or not self.path.stat().st_size:
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(header)

    def read(self) -> dict[str, Record]:
        """Return the latest record of each key, in the order in which they were written."""
        if self._stream:
            return {}
        with self.path.open("rb") as file:
            self._check_header(file.readline())
            records: dict[str, Record] = {}
            for record in filter(None, map(_parse_record, file)):
                records.pop(record.key, None)
                records[record.key] = record
            return records

    def append(self, record: Record) -> None:
        """Add a record in a single write, so that several runs can share the file."""
        if self._stream:
            self._stream.write(_line(asdict(record)))
            return
        check_not_read_only(self.path)
        with self.path.open("ab+") as file:
            file.seek(-1, os.SEEK_END)
            # A run that was killed may have left half a line, which must not spoil this one.
            start = b"" if file.read(1) == b"\n" else b"\n"
            file.write(start + _line(asdict(record)))
            file.flush()
            os.fsync(file.fileno())

    def _check_header(self, line: bytes) -> None:
        try:
            header = json.loads(line)
        except ValueError:
            header = None
        if not isinstance(header, dict) or header.get("format") != _FORMAT_NAME:
            problem = "is not a file of benchmark results"
        elif header.get("version") != FORMAT_VERSION:
            problem = f"has format version {header.get('version')}, not {FORMAT_VERSION}"
        else:
            return
        raise ValueError(f"{self.path} {problem}. Name another file with --results.")


def _line(content: dict[str, object]) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _parse_record(line: bytes) -> Record | None:
    """Return None for a line that was cut off. Its trial then runs again."""
    try:
        return Record(**json.loads(line))
    except (ValueError, TypeError):
        return None


# --------------------------------------------------------------------------------------------------
# A trial: tuning and scoring one classifier on every split of one data set.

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
