"""What could explain the distance to the paper's 72.8%: its protocol, with one thing changed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.preprocessing import minmax_scale, scale

from hqc_qiskit.estimators.exact import HelstromClassifier
from hqc_qiskit.studies.datasets import Dataset
from hqc_qiskit.studies.paper import BenchmarkResult, Contender, run_paper_benchmark
from hqc_qiskit.studies.paper.trial import (
    PAPER_RESCALES,
    PAPER_SETTINGS,
    Record,
    binary_labels,
    confusion_counts,
    measure,
    shared_splits,
)

WIDE_RESCALES = np.geomspace(1e-6, 10, 15).tolist()


def four_copies(**changes: Any) -> HelstromClassifier:
    return HelstromClassifier(4, **PAPER_SETTINGS | changes)


def variants(datasets: list[Dataset]) -> dict[str, Callable[[], Sequence[Record]]]:
    """Each change, and how to get the records that it puts in place of the paper protocol's."""
    run = partial(run_paper_benchmark, classifiers=[])

    def hqc4(
        rescales: Sequence[float] = PAPER_RESCALES,
        data: list[Dataset] = datasets,
        protocol: str = "paper",
        **changes: Any,
    ) -> Sequence[Record]:
        contender = Contender(four_copies(**changes), rescales)
        return run(protocol, datasets=data, extra_classifiers={"HQC4": contender}).records

    z_scores = [replace(dataset, X=scale(dataset.X)) for dataset in datasets]
    unit_range = [replace(dataset, X=minmax_scale(dataset.X)) for dataset in datasets]
    small_forests = {
        "RandomForest": RandomForestClassifier(10),
        "ExtraTrees": ExtraTreesClassifier(10),
    }

    def by_test_scores() -> list[Record]:
        by_rescale = [hqc4([rescale]) for rescale in PAPER_RESCALES]
        return [max(records, key=balanced_accuracy) for records in zip(*by_rescale, strict=True)]

    return {
        "None": hqc4,
        "Uniform priors": partial(hqc4, priors="uniform"),
        "Null space split evenly": partial(hqc4, null_space="split"),
        "Amplitude encoding": partial(hqc4, encoding="amplitude"),
        "Informative encoding": partial(hqc4, encoding="informative"),
        "Features as z-scores": partial(hqc4, data=z_scores),
        "Features scaled to [0, 1]": partial(hqc4, data=unit_range),
        "`standardize=True`": partial(hqc4, standardize=True),
        "`rescale` fixed at 1": partial(hqc4, [1.0]),
        "`rescale` chosen on training rows only": partial(hqc4, protocol="nested"),
        "`rescale` from 1e-6 to 10, 15 values": partial(hqc4, WIDE_RESCALES),
        "`rescale` chosen by the test scores": by_test_scores,
        "Fitted on all rows, test rows included": lambda: list(
            map(fit_on_all_rows, datasets, hqc4())
        ),
        "Forests of 10 trees": lambda: (
            run("paper", datasets=datasets, extra_classifiers=small_forests).records
        ),
        "Uniform priors and the wider `rescale`": partial(hqc4, WIDE_RESCALES, priors="uniform"),
        "Uniform priors and z-scores": partial(hqc4, data=z_scores, priors="uniform"),
        "This package's defaults": partial(
            hqc4, standardize=True, null_space="split", priors="uniform"
        ),
    }


def balanced_accuracy(record: Record) -> float:
    return measure(record.counts)["balanced_accuracy"].mean()


def fit_on_all_rows(dataset: Dataset, record: Record) -> Record:
    """Score the model of the paper's tuning step, which has seen the test rows."""
    X, y = dataset.X, binary_labels(dataset)
    predicted = four_copies(rescale=record.rescales[0]).fit(X, y).predict(X)
    splits = shared_splits(y, len(record.counts), seed=0)
    return replace(record, counts=[confusion_counts(y[t], predicted[t]) for _, t in splits])


def standing(base: BenchmarkResult, replacements: Sequence[Record]) -> tuple[int, float, float]:
    """The place, success rate and accuracy of four copies, once `replacements` are in."""
    records = {(r.dataset, r.classifier): r for r in (*base.records, *replacements)}
    result = replace(base, records=tuple(records.values()))
    summary = result.summary()
    rate, accuracy, _ = summary.loc["HQC4"]
    return summary.index.get_loc("HQC4") + 1, rate, accuracy
