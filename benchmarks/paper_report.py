"""Rewrite the tables and images of docs/paper*.md, running what a results file does not hold.

python -m benchmarks.paper_report [--results FILE] [--rerun HQC-CV ...] [--gap CHANGE ...]

The file's latest record of each classifier and data set is taken as it is, whichever release wrote
it, so the file must hold runs with the default seed and splits only.
"""

import argparse
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from hqc_qiskit.cli.benchmark import figure_paths, save_figures
from hqc_qiskit.progress import shown
from hqc_qiskit.studies.datasets import Dataset, load_dataset
from hqc_qiskit.studies.paper import BenchmarkResult, run_paper_benchmark
from hqc_qiskit.studies.paper.run import PAPER_DATASETS
from hqc_qiskit.studies.paper.trial import CLASSIFIERS_BY_PROTOCOL, METRICS, SIMULATED, RecordFile

from .pages import DOCS, fill, markdown
from .paper_gap import standing, variants

REPORTED = {"HQC4": "72.8%", "GaussianNB": "58%"}


def collect(
    protocol: str, names: Sequence[str], datasets: list[Dataset], args: argparse.Namespace
) -> BenchmarkResult:
    """The records of these classifiers. Those missing, or named by `--rerun`, are run now."""
    file = RecordFile(args.results)
    records = {
        (record.dataset, record.classifier): record
        for record in file.read().values()
        if record.protocol == protocol and record.status == "finished"
    }
    for name in names:
        if due := [d for d in datasets if name in args.rerun or (d.name, name) not in records]:
            result = run_paper_benchmark(protocol, datasets=due, classifiers=name, n_jobs=args.jobs)
            for record in result.records:
                file.append(record)
                records[record.dataset, name] = record
    return BenchmarkResult(protocol, tuple(records[d.name, n] for d in datasets for n in names))


def tabulate(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return markdown([dict(zip(header, row, strict=True)) for row in rows])


def figure(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:z.3f}"


def summary_table(result: BenchmarkResult) -> str:
    header = ["Classifier", "Success rate", "Mean balanced accuracy", "Data sets"]
    rows = [
        [name, f"{rate:.1%}", figure(accuracy), count]
        for name, rate, accuracy, count in result.summary().itertuples()
    ]
    if result.protocol == "paper":
        header.append("The paper's success rate")
        rows = [[*row, REPORTED.get(row[0], "")] for row in rows]
    return tabulate(header, rows)


def dataset_tables(result: BenchmarkResult) -> str:
    header = ["Classifier", *(name.replace("_", " ").capitalize() for name in METRICS), "SD"]
    sections = []
    for dataset in result.datasets:
        rows = [[name, *map(figure, row)] for name, *row in result.table(dataset).itertuples()]
        table = tabulate(header, rows)
        sections.append(f"<details><summary>{dataset}</summary>\n\n{table}\n\n</details>")
    return "\n".join(sections)


def simulated_table(result: BenchmarkResult) -> str:
    scores = result.scores()
    rows = [
        [
            dataset,
            *(
                f"{figure(column[f'HQC{n}'])} / {figure(column[f'AerHQC{n}'])}"
                for n in (1, 2, 3, 4)
            ),
        ]
        for dataset, column in scores.items()
    ]
    return tabulate(["Exact / simulated", "1 copy", "2 copies", "3 copies", "4 copies"], rows)


def gap_table(paper: BenchmarkResult, datasets: list[Dataset], changes: list[str]) -> str:
    """The page's table of changes, with those named worked out again."""
    page = (DOCS / "paper.md").read_text(encoding="utf-8")
    lines = page.split("<!-- gap -->")[1].split("<!-- end -->")[0].strip().splitlines()
    header, _, *cells = (line.strip("| ").split(" | ") for line in lines)
    rows, known = {row[0]: row for row in cells}, variants(datasets)
    for change in known if changes == ["all"] else changes:
        place, rate, accuracy = standing(paper, known[change]())
        rows[change] = [change, f"{rate:.1%}", str(place), figure(accuracy)]
    return tabulate(header, [rows[change] for change in known])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default="paper-results.jsonl")
    parser.add_argument("--rerun", nargs="+", default=[], help="classifiers whose code changed")
    parser.add_argument(
        "--gap", nargs="+", default=[], help="lines of the table of changes, or all"
    )
    parser.add_argument("--data-dir")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    datasets = [load_dataset(name, data_dir=args.data_dir) for name in PAPER_DATASETS]
    if unknown := set(args.gap) - {"all", *variants(datasets)}:
        parser.error(f"there is no change {unknown.pop()}")
    if unknown := set(args.rerun) - {*CLASSIFIERS_BY_PROTOCOL["nested"], *SIMULATED}:
        parser.error(f"there is no classifier {unknown.pop()}")
    with shown():
        results = {
            protocol: collect(protocol, names, datasets, args)
            for protocol, names in CLASSIFIERS_BY_PROTOCOL.items()
        }
        simulated = collect("paper", SIMULATED, datasets, args)
        gap = gap_table(results["paper"], datasets, args.gap)
    both = BenchmarkResult("paper", results["paper"].records + simulated.records)
    summaries = {protocol: summary_table(result) for protocol, result in results.items()}
    fill("paper.md", summaries | {"simulated": simulated_table(both), "gap": gap})
    fill("paper-tables.md", {name: dataset_tables(result) for name, result in results.items()})
    for protocol, result in results.items():
        save_figures(result, figure_paths(str(DOCS / "images"), protocol))


if __name__ == "__main__":
    main()
