"""What could explain the distance to the paper's 72.8%: its protocol, with one thing changed.

python -m benchmarks.paper_gap [--data-dir DIR] [--results FILE] > gap.json
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.preprocessing import minmax_scale, scale

from hqc_qiskit.cli.output import print_json
from hqc_qiskit.estimators.exact import HelstromClassifier
from hqc_qiskit.studies.datasets import Dataset, load_dataset
from hqc_qiskit.studies.paper import BenchmarkResult, Contender, run_paper_benchmark
from hqc_qiskit.studies.paper.contenders import PAPER_RESCALES, PAPER_SETTINGS
from hqc_qiskit.studies.paper.metrics import confusion_counts, measure
from hqc_qiskit.studies.paper.record import Record
from hqc_qiskit.studies.paper.run import PAPER_DATASETS
from hqc_qiskit.studies.paper.trial import binary_labels, shared_splits

WIDE_RESCALES = np.geomspace(1e-6, 10, 15).tolist()


def four_copies(**changes: Any) -> HelstromClassifier:
    return HelstromClassifier(4, **PAPER_SETTINGS | changes)


def variants(
    datasets: list[Dataset], results_file: str | None
) -> Iterator[tuple[str, Sequence[Record]]]:
    """Yield each change, and the records that it puts in place of the paper protocol's."""
    run = partial(run_paper_benchmark, classifiers=[], results_file=results_file)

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

    yield "None", hqc4()
    yield "Uniform priors", hqc4(priors="uniform")
    yield "Null space split evenly", hqc4(null_space="split")
    yield "Amplitude encoding", hqc4(encoding="amplitude")
    yield "Informative encoding", hqc4(encoding="informative")
    yield "Features as z-scores", hqc4(data=z_scores)
    yield "Features scaled to [0, 1]", hqc4(data=unit_range)
    yield "`standardize=True`", hqc4(standardize=True)
    yield "`rescale` fixed at 1", hqc4([1.0])
    yield "`rescale` chosen on training rows only", hqc4(protocol="nested")
    yield "`rescale` from 1e-6 to 10, 15 values", hqc4(WIDE_RESCALES)
    by_rescale = [hqc4([rescale]) for rescale in PAPER_RESCALES]
    best = [max(records, key=balanced_accuracy) for records in zip(*by_rescale, strict=True)]
    yield "`rescale` chosen by the test scores", best
    yield "Fitted on all rows, test rows included", list(map(fit_on_all_rows, datasets, hqc4()))
    yield (
        "Forests of 10 trees",
        run("paper", datasets=datasets, extra_classifiers=small_forests).records,
    )
    yield "Uniform priors and the wider `rescale`", hqc4(WIDE_RESCALES, priors="uniform")
    yield "Uniform priors and z-scores", hqc4(data=z_scores, priors="uniform")
    yield "This package's defaults", hqc4(standardize=True, null_space="split", priors="uniform")


def balanced_accuracy(record: Record) -> float:
    return measure(record.counts)["balanced_accuracy"].mean()


def fit_on_all_rows(dataset: Dataset, record: Record) -> Record:
    """Score the model of the paper's tuning step, which has seen the test rows."""
    X, y = dataset.X, binary_labels(dataset)
    predicted = four_copies(rescale=record.rescales[0]).fit(X, y).predict(X)
    splits = shared_splits(y, len(record.counts), seed=0)
    return replace(record, counts=[confusion_counts(y[t], predicted[t]) for _, t in splits])


def standing(base: BenchmarkResult, replacements: Sequence[Record]) -> dict[str, Any]:
    """Where four copies stand among the sixteen classifiers, once `replacements` are in."""
    records = {(r.dataset, r.classifier): r for r in (*base.records, *replacements)}
    result = replace(base, records=tuple(records.values()))
    summary = result.summary()
    return {
        "place": summary.index.get_loc("HQC4") + 1,
        **summary.loc["HQC4"].to_dict(),
        "scores": result.scores().loc["HQC4"].to_dict(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    parser.add_argument("--results", default="hqc-benchmark.jsonl")
    args = parser.parse_args()
    datasets = [load_dataset(name, data_dir=args.data_dir) for name in PAPER_DATASETS]
    base = run_paper_benchmark("paper", datasets=datasets, results_file=args.results)
    print_json({name: standing(base, new) for name, new in variants(datasets, args.results)})


if __name__ == "__main__":
    main()
