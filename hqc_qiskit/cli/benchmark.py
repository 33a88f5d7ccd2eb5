"""`hqc-qiskit benchmark`: the paper's comparison of classifiers."""

import argparse
import math
from pathlib import Path

from ..studies.paper.result import BenchmarkResult, figure_size
from ..studies.paper.run import default_datasets, run_paper_benchmark
from .output import check_figure_path, print_json, print_table, read_dataset, save_figure, say

_FIGURES = ("biclusters", "deviation", "wins")
_HEADINGS = {
    "accuracy": "Acc.",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
    "balanced_accuracy": "Bal.",
    "precision": "Prec.",
    "f_measure": "F",
    "kappa": "Kappa",
}


def run(args: argparse.Namespace) -> int:
    """Run the experiment and print its tables. The status is 1 if every classifier failed."""
    paths = figure_paths(args.figures, args.protocol) if args.figures else {}
    sources = args.datasets or default_datasets(args.quick)
    result = run_paper_benchmark(
        args.protocol,
        datasets=[read_dataset(source, args, stderr=True) for source in sources],
        classifiers=args.classifiers,
        simulated=args.simulated,
        quick=args.quick,
        n_splits=args.splits,
        seed=args.seed,
        results_file=args.results,
        n_jobs=args.jobs,
        scheduler=args.scheduler,
    )
    if args.json:
        print_json(result.to_dict())
    else:
        _print_tables(result)
    save_figures(result, paths)
    say(f"Saved {', '.join([args.results, *paths.values()])}", stderr=True)
    return int(len(result.unfinished) == len(result.records))


def figure_paths(folder: str, protocol: str) -> dict[str, str]:
    """Make the folder, and return where each figure goes in it."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    paths = {name: str(Path(folder, f"{protocol}-{name}.png")) for name in _FIGURES}
    for path in paths.values():
        check_figure_path(path)
    return paths


def save_figures(result: BenchmarkResult, paths: dict[str, str]) -> None:
    for name, path in paths.items():
        from matplotlib.figure import Figure

        columns = result.classifiers if name == "wins" else result.datasets
        figure = Figure(figure_size(len(result.classifiers), len(columns)), layout="constrained")
        getattr(result, f"plot_{name}")(figure.subplots())
        save_figure(figure, path)


def _print_tables(result: BenchmarkResult) -> None:
    for dataset in result.datasets:
        say(f"{dataset}: means over the splits")
        print_table(
            ["Classifier", *_HEADINGS.values()],
            (
                [name, *(_formatted(value, "z.3f") for value in values)]
                for name, *values in result.table(dataset)[list(_HEADINGS)].itertuples()
            ),
        )
    for record in result.unfinished:
        say(f"{record.classifier} on {record.dataset} {record.status}: {record.reason}")
    say(f"\nProtocol {result.protocol}: the share of pairwise wins over data sets, ties halved")
    print_table(
        ["Classifier", "Success rate", "Balanced accuracy", "Data sets"],
        (
            [name, _formatted(rate, ".1%"), _formatted(accuracy, ".3f"), str(count)]
            for name, rate, accuracy, count in result.summary().itertuples()
        ),
    )
    say("On its 14 data sets, the paper reports 72.8% for HQC4 and 58% for GaussianNB.")


def _formatted(value: float, style: str) -> str:
    return "-" if math.isnan(value) else format(value, style)
