"""Running the experiment: planning its trials, resuming, and collecting their records."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sklearn.base import BaseEstimator

from ...estimators.validation import COUNT, check_parameter, one_of
from ...progress import shown, step
from ..datasets import Dataset, load_dataset
from ..parallel import run_tasks
from .result import BenchmarkResult
from .trial import (
    CLASSIFIERS_BY_PROTOCOL,
    PAPER_RESCALES,
    SIMULATED,
    Contender,
    RecordFile,
    Trial,
    make_contender,
    run_trial,
)

PAPER_DATASETS = (
    "banana",
    "prnn_synth",
    "analcatdata_aids",
    "haberman",
    "moons",
    "lupus",
    "gaussian",
    "titanic",
    "analcatdata_boxing1",
    "analcatdata_asbestos",
    "appendicitis",
    "analcatdata_boxing2",
    "Hill_Valley_with_noise",
    "Hill_Valley_without_noise",
)
QUICK_DATASETS = ("moons", "gaussian", "breast_cancer")

# With fewer, a test set or one of the five inner folds could lack the class.
_LEAST_ROWS_PER_CLASS = 7


def run_paper_benchmark(
    protocol: str = "nested",
    *,
    datasets: Sequence[str | os.PathLike[str] | Dataset] | None = None,
    classifiers: Sequence[str] | None = None,
    extra_classifiers: Mapping[str, BaseEstimator | Contender] | None = None,
    simulated: bool = False,
    quick: bool = False,
    n_splits: int | None = None,
    seed: int = 0,
    results_file: str | os.PathLike[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    verbose: bool = False,
) -> BenchmarkResult:
    """Compare HQC with twelve baselines, as in Sergioli, Giuntini and Freytes (2019), section 4.

    Parameters
    ----------
    protocol : {"nested", "paper"}, default="nested"
        "paper" chooses `rescale` on all rows, test rows included. "nested" chooses it by
        cross-validation on each split's training rows, and adds `HelstromClassifierCV` and a
        tuned `SVC`.
    datasets : sequence of names, paths or Dataset, optional
        Sets of two classes. By default, the paper's fourteen.
    classifiers : sequence of str, optional
        Names such as "HQC4" or "GaussianNB". By default, all of the protocol's.
    extra_classifiers : mapping, optional
        Your own estimators by name. Wrap one in a `Contender` to have its `rescale` chosen.
    simulated : bool, default=False
        Add `AerHelstromClassifier` with 1 to 4 copies.
    quick : bool, default=False
        Three built-in sets, two splits, and every fourth value of `rescale`.
    n_splits : int, optional
        The number of 80/20 splits. By default, ten.
    seed : int, default=0
        Decides the splits and every classifier's randomness.
    results_file : path, optional
        Each result is appended here as it finishes. What the file already holds for the same
        data, classifier and settings is not run again, unless it failed.
    data_dir : path, optional
        The cache folder for PMLB.
    n_jobs : int, optional
        Number of processes; -1 uses every core.
    scheduler : str, optional
        Address of a Dask scheduler, whose workers then do the work.
    progress : callable, optional
        Called as ``progress(done, total)``.
    verbose : bool, default=False
        Report on standard error how far the run is, and the time that it will still take.

    Returns
    -------
    BenchmarkResult

    Examples
    --------
    >>> result = run_paper_benchmark("paper", datasets=["moons"], classifiers=["HQC1", "HQC4"])
    >>> result.success_rate().to_dict()
    {'HQC4': 1.0, 'HQC1': 0.0}
    """
    check_parameter("protocol", protocol, one_of(*CLASSIFIERS_BY_PROTOCOL))
    if n_splits is None:
        n_splits = 2 if quick else 10
    check_parameter("n_splits", n_splits, COUNT)
    check_parameter("seed", seed, (lambda v: v == 0 or COUNT[0](v), "a whole number from 0 up"))

    names = list(CLASSIFIERS_BY_PROTOCOL[protocol] if classifiers is None else _listed(classifiers))
    contenders = _contenders([*names, *(SIMULATED if simulated else ())], extra_classifiers, quick)
    sources = default_datasets(quick) if datasets is None else _listed(datasets)
    loaded = [s if isinstance(s, Dataset) else load_dataset(s, data_dir=data_dir) for s in sources]
    _check_datasets(loaded)
    trials = [
        Trial(dataset, name, contender, protocol, int(n_splits), int(seed))
        for dataset in loaded
        for name, contender in contenders.items()
    ]

    file = None if results_file is None else RecordFile(results_file)
    records = file.read() if file else {}
    pending = [t for t in trials if t.key not in records or records[t.key].status != "finished"]
    # The largest first, so that no worker is left alone with one at the end.
    pending.sort(key=lambda trial: -trial.dataset.X.size)
    n_reused = len(trials) - len(pending)
    report = progress or (lambda done, total: None)
    report(n_reused, len(trials))
    # Trials on the paper's sets take time about as the root of the data's size.
    costs = {trial.key: trial.dataset.X.size**0.5 for trial in pending}
    whole = sum(costs.values())
    with shown(verbose), step("Trials", len(pending)) as trying:
        outcomes = run_tasks(run_trial, pending, n_jobs=n_jobs, scheduler=scheduler)
        for done, record in enumerate(outcomes, 1):
            if file and records.get(record.key) != record:
                file.append(record)
            records[record.key] = record
            del costs[record.key]
            trying.advance(done, 1 - sum(costs.values()) / whole)
            report(n_reused + done, len(trials))
    return BenchmarkResult(protocol, tuple(records[trial.key] for trial in trials))


def default_datasets(quick: bool) -> tuple[str, ...]:
    """Return the names of the sets that run unless others are given."""
    return QUICK_DATASETS if quick else PAPER_DATASETS


def _listed(items: Sequence) -> Sequence:
    return [items] if isinstance(items, str | os.PathLike | Dataset) else items


def _contenders(
    names: list[str], extra: Mapping[str, BaseEstimator | Contender] | None, quick: bool
) -> dict[str, Contender]:
    rescales = PAPER_RESCALES[::4] if quick else PAPER_RESCALES
    contenders = {name: make_contender(name, rescales) for name in names}
    for name, given in (extra or {}).items():
        if name in contenders:
            raise ValueError(f"Two classifiers are named {name!r}. Rename yours.")
        contenders[name] = given if isinstance(given, Contender) else Contender(given)
        if not isinstance(contenders[name].estimator, BaseEstimator):
            raise ValueError(f"{name!r} must be an instance of a scikit-learn classifier.")
    if not contenders:
        raise ValueError("There is no classifier to run.")
    return contenders


def _check_datasets(datasets: list[Dataset]) -> None:
    if not datasets:
        raise ValueError("There is no data set to run on.")
    name, uses = Counter(dataset.name for dataset in datasets).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{uses} data sets are named {name!r}. Give each once, by its own name.")
    for dataset in datasets:
        sizes = np.unique(dataset.y, return_counts=True)[1]
        if len(sizes) != 2 or sizes.min() < _LEAST_ROWS_PER_CLASS:
            raise ValueError(
                f"The experiment needs two classes of at least {_LEAST_ROWS_PER_CLASS} rows each. "
                f"{dataset.describe()}."
            )
