"""`hqc-qiskit compare`: simulated against exact HQC."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from ..circuits.apparatus import Resources
from ..circuits.devices.device import Device
from ..estimators.simulated import AerHelstromClassifier
from ..progress import counted, step
from ..studies.crosscheck import cross_check
from ..studies.crosscheck.report import CrossCheckReport
from ..studies.twins import exact_twin
from .options import DEFAULT_SHOTS, device_of, whole_number
from .output import NO_SIGNAL, REFUSALS, one_line, print_table, say, with_spread
from .simulation import Job, Split, add_simulation_options, prepare

if TYPE_CHECKING:
    pass

# --------------------------------------------------------------------------------------------------
# `hqc-qiskit compare`: simulated against exact HQC.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_simulation_options(parser, many_noises=False)
    parser.add_argument(
        "--shots",
        type=whole_number(1),
        default=DEFAULT_SHOTS,
        metavar="N",
        help="per row (default: %(default)s)",
    )
    parser.add_argument(
        "--splits",
        type=whole_number(1),
        default=1,
        metavar="N",
        help="give means and their spread over this many splits",
    )
    parser.add_argument(
        "--resources", action="store_true", help="count the gates also where compiling is slow"
    )


def _run_columns(job: Job) -> "list[Column]":

    args, device = job.args, device_of(job.args, job.strength)
    columns: dict[int, Column] = {}
    for number in counted("Splits", range(args.splits)) if args.splits > 1 else [0]:
        split = job.split(number)
        has_gates = device is not None or split.params.get("max_gates") is not None
        for position, n in enumerate(split.copies):
            # Ideal simulation needs no gates, so they are counted only where that is quick.
            wanted = has_gates or args.resources or job.shape(split.params).is_small(n)
            with step(f"Checking n = {n}"):
                run = run_check(split, n, device, args.shots, count_gates=wanted and number == 0)
            columns.setdefault(position, Column()).runs.append(run)
    return list(columns.values())


def run(args: argparse.Namespace) -> int:
    """Cross-check each number of copies. The status is 1 if a check fails.

    Copies that could not be simulated are an error, after the output, if the user named them or
    if nothing else ran.
    """
    from .output import print_json

    job = prepare(args, args.noise, args.shots)
    columns = _run_columns(job)
    if not any(run.figures for column in columns for run in column.runs):
        raise ValueError(columns[0].reason)
    failed = any(column.failures for column in columns)
    refused = [column for column in columns if column.reason]
    incomplete = bool(refused and (args.copies or len(refused) == len(columns)))
    if args.json:
        results = [column.to_dict() for column in columns]
        print_json(job.summary() | {"passed": not (failed or incomplete), "results": results})
    else:
        print_columns(columns)
    if args.plot and (reports := [column.reports[0] for column in columns if column.reports]):
        _plot(reports, args.plot)
    if incomplete and not failed:
        raise ValueError(f"n = {refused[0].name} was not simulated. {refused[0].reason}")
    return int(failed)


def _plot(reports: "list[CrossCheckReport]", path: str) -> None:
    from matplotlib.figure import Figure

    from ..studies.plots.shots import ProbabilityDisplay
    from .output import save_figure, say

    figure = Figure((3.8 * len(reports) + 0.4, 3.8), layout="constrained")
    for ax, report in zip(figure.subplots(1, len(reports), squeeze=False)[0], reports, strict=True):
        ProbabilityDisplay.from_report(report, ax=ax)
        ax.set_title(f"n = {report.n_copies}, labels agree on {report.label_agreement:.1%}")
    save_figure(figure, path)
    say(f"Saved {path}", stderr=True)


# --------------------------------------------------------------------------------------------------
# One column of `compare`: a classifier's cross-check on each split, or why there is none.

# The figures that are averaged over splits, with their labels in a report.
FIGURES = {
    "helstrom_bound": "Helstrom bound",
    "success_probability": "Success probability",
    "label_agreement": "Label agreement with exact",
    "exact_balanced_accuracy": "Balanced accuracy, exact",
    "simulated_balanced_accuracy": "Balanced accuracy, simulated",
}


@dataclass
class Run:
    """One split. Without a `report`, `figures` holds what the exact classifier could give."""

    n_copies: int
    params: dict[str, Any]
    figures: dict[str, Any]
    report: CrossCheckReport | None = None
    reason: str | None = None
    resources: Resources | None = None
    why_no_resources: str | None = None

    def to_dict(self) -> dict[str, Any]:
        resources = self.resources and asdict(self.resources)
        own = {"n_copies": self.n_copies, "passed": None, "reason": self.reason}
        return own | self.figures | {"parameters": self.params, "resources": resources}


def _exact_figures(model: AerHelstromClassifier, data: tuple[Any, ...]) -> dict[str, Any]:
    X, y, X_test, y_test = data
    with suppress(*REFUSALS):
        exact = exact_twin(model).fit(X, y)
        return {
            "helstrom_bound": exact.helstrom_bound_ if len(exact.classes_) == 2 else None,
            "success_probability": exact.success_probability_,
            "exact_balanced_accuracy": balanced_accuracy_score(y_test, exact.predict(X_test)),
        }
    return {}


def run_check(
    split: Split, n_copies: int, device: Device | None, shots: int, *, count_gates: bool
) -> Run:
    """Cross-check one classifier. What the library refuses becomes a reason, not an error."""
    data, _, params = split
    model = AerHelstromClassifier(n_copies, device=device, shots=shots, **params)
    try:
        report = cross_check(model, *data)
    except REFUSALS as error:
        return Run(n_copies, params, _exact_figures(model, data), reason=one_line(error))
    run = Run(n_copies, params, report.to_dict(), report)
    try:
        run.resources = report.estimator.resources() if count_gates else None
    except REFUSALS as error:
        run.why_no_resources = one_line(error)
    return run


@dataclass
class Column:
    """The runs of one classifier. Their copies differ only where each split was tuned."""

    runs: list[Run] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "/".join(map(str, sorted({run.n_copies for run in self.runs})))

    @property
    def reports(self) -> list[CrossCheckReport]:
        return [run.report for run in self.runs if run.report]

    @property
    def reason(self) -> str | None:
        return next((run.reason for run in self.runs if run.reason), None)

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(name for report in self.reports for name in report.failures))

    @property
    def no_signal(self) -> bool:
        return any(report.no_signal for report in self.reports)

    def mean_and_spread(self, name: str) -> tuple[float, float]:
        """A figure's mean and standard deviation over the splits that have it, or NaN."""
        values = [run.figures[name] for run in self.runs if run.figures.get(name) is not None]
        mean = float(np.mean(values)) if values else np.nan
        return mean, float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    def to_dict(self) -> dict[str, Any]:
        if len(self.runs) == 1:
            return self.runs[0].to_dict()
        copies = {run.n_copies for run in self.runs}
        return {
            "n_copies": copies.pop() if len(copies) == 1 else None,
            "passed": None if self.reason and not self.failures else not self.failures,
            "reason": self.reason,
            "no_signal": self.no_signal,
            "mean": {name: self.mean_and_spread(name)[0] for name in FIGURES},
            "std": {name: self.mean_and_spread(name)[1] for name in FIGURES},
            "splits": [run.to_dict() for run in self.runs],
        }


# --------------------------------------------------------------------------------------------------
# What `compare` prints: a table with a column for each classifier, and the verdict.

_RESOURCES: dict[str, Callable[[Resources], object]] = {
    "qubits": lambda size: size.qubits,
    "two-qubit gates": lambda size: size.two_qubit_gates,
    "depth": lambda size: size.depth,
    "construction": lambda size: size.method,
    "physical qubits": lambda size: " ".join(map(str, size.physical_qubits or ())) or None,
    "duration of a shot": lambda size: size.duration and f"{size.duration * 1e6:,.1f} µs",
    "device time a row": lambda size: size.seconds_per_row and f"{size.seconds_per_row:.2g} s",
}


def _cells_of_one(run: Run) -> dict[str, str]:
    if run.report:
        return {
            line.label: "FAILED " * (line.passed is False) + line.value
            for line in run.report.lines()
        }
    known = {name: value for name, value in run.figures.items() if value is not None}
    if known.get("helstrom_bound") == known.get("success_probability"):
        known.pop("success_probability", None)
    return {FIGURES[name]: f"{value:.4f}" for name, value in known.items()}


def _cells_of_many(column: Column) -> dict[str, str]:
    cells = {label: with_spread(*column.mean_and_spread(name)) for name, label in FIGURES.items()}
    if reports := column.reports:
        worst = max(report.max_probability_difference for report in reports)
        cells["Largest probability difference, ideal gates"] = f"{worst:.0e}"
        cells["Splits that passed"] = f"{sum(r.passed for r in reports)} of {len(reports)}"
    return cells


def _cells(column: Column) -> dict[str, str]:
    first = column.runs[0]
    cells = _cells_of_one(first) if len(column.runs) == 1 else _cells_of_many(column)
    for name, read in _RESOURCES.items():
        if first.resources and (value := read(first.resources)) is not None:
            cells[f"Circuit: {name}"] = str(value)
    return cells


def _print_table(columns: list[Column]) -> None:
    cells = [_cells(column) for column in columns]
    # The fullest column sets the order of the rows.
    labels = dict.fromkeys(label for own in sorted(cells, key=len, reverse=True) for label in own)
    rows = ([label, *(own.get(label, "-") for own in cells)] for label in labels)
    print_table(
        ["Copies", *(column.name for column in columns)],
        (row for row in rows if set(row[1:]) != {"-"}),
    )


def _verdict(columns: list[Column]) -> str:
    if failed := [f"n = {c.name} ({', '.join(c.failures)})" for c in columns if c.failures]:
        return f"Cross-check FAILED for {'; '.join(failed)}."
    if not (checked := [column.name for column in columns if not column.reason]):
        return "The cross-check could not run."
    text = "Cross-check passed"
    if len(checked) < len(columns):
        text += f" for n = {', '.join(checked)}"
    if erased := [column.name for column in columns if column.no_signal]:
        return f"{text}, but for n = {', '.join(erased)} {NO_SIGNAL}"
    return f"{text}."


def print_columns(columns: list[Column]) -> None:
    """Print the table, what is missing from it and why, and the verdict."""
    origins: dict[str, list[str]] = {}
    for column in columns:
        for report in column.reports[:1]:
            text = f"{report.shots:,} shots a row. {report.provenance()}"
            origins.setdefault(text, []).append(column.name)
    for text, names in origins.items():
        say(f"n = {', '.join(names)}: {text}" if len(origins) > 1 else text)
    if (n_splits := len(columns[0].runs)) > 1:
        say(f"Means ± standard deviations over {n_splits} splits. The circuits are the first's.")
    _print_table(columns)
    firsts = [column.runs[0] for column in columns]
    if any(run.report and not (run.resources or run.why_no_resources) for run in firsts):
        say("Larger circuits are slow to compile. --resources counts their gates too.")
    for column, first in zip(columns, firsts, strict=True):
        if first.why_no_resources:
            say(f"n = {column.name} has no count of gates. {first.why_no_resources}")
        if column.reason:
            say(f"n = {column.name} was not simulated. {column.reason}")
    say(_verdict(columns))
