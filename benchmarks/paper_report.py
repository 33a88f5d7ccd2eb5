"""Rewrite the tables of docs/paper*.md from the JSON that the runs printed.

python -m benchmarks.paper_report paper.json nested.json simulated.json gap.json
"""

import argparse
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from hqc_qiskit.studies.paper import BenchmarkResult
from hqc_qiskit.studies.paper.metrics import METRICS
from hqc_qiskit.studies.paper.record import Record

from .pages import fill, markdown

REPORTED = {"HQC4": "72.8%", "GaussianNB": "58%"}


def read_result(path: Path) -> BenchmarkResult:
    printed = json.loads(path.read_text())
    return BenchmarkResult(printed["protocol"], tuple(Record(**r) for r in printed["records"]))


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
        if not math.isnan(column["AerHQC1"])
    ]
    return tabulate(["Exact / simulated", "1 copy", "2 copies", "3 copies", "4 copies"], rows)


def gap_table(path: Path) -> str:
    rows = [
        [change, f"{row['success_rate']:.1%}", row["place"], figure(row["balanced_accuracy"])]
        for change, row in json.loads(path.read_text()).items()
    ]
    return tabulate(["Change", "Success rate", "Place of 16", "Mean balanced accuracy"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("paper", "nested", "simulated", "gap"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    paper, nested = read_result(args.paper), read_result(args.nested)
    summaries = {
        "paper": summary_table(paper),
        "nested": summary_table(nested),
        "simulated": simulated_table(read_result(args.simulated)),
        "gap": gap_table(args.gap),
    }
    fill("paper.md", summaries)
    fill("paper-tables.md", {"paper": dataset_tables(paper), "nested": dataset_tables(nested)})


if __name__ == "__main__":
    main()
