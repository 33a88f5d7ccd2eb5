"""`hqc-qiskit compare`: simulated against exact HQC, for each number of copies and each split."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from ..circuits.apparatus import Resources
from ..circuits.devices.device import Device
from ..estimators.simulated import AerHelstromClassifier
from ..progress import counted, step
from ..studies.crosscheck import cross_check
from ..studies.crosscheck.report import LABELS, CrossCheckReport
from ..studies.twins import exact_twin
from .output import (
    NO_SIGNAL,
    REFUSALS,
    one_line,
    print_json,
    print_table,
    save_figure,
    say,
    with_spread,
)
from .simulation import Problem, Request, device_of, read_request


def run(args: argparse.Namespace) -> int:
    """Cross-check each number of copies. The status is 1 if a check fails.

    Copies that could not be simulated are an error, after the output, if the user named them or
    if nothing else ran.
    """
    request = read_request(args, args.noise, args.shots)
    comparisons = _compare(request)
    if not any(outcome.figures for comparison in comparisons for outcome in comparison.outcomes):
        raise ValueError(comparisons[0].reason)
    failed = any(comparison.failures for comparison in comparisons)
    refused = [comparison for comparison in comparisons if comparison.reason]
    incomplete = bool(refused and (args.copies or len(refused) == len(comparisons)))
    if args.json:
        results = [comparison.to_dict() for comparison in comparisons]
        print_json(request.summary() | {"passed": not (failed or incomplete), "results": results})
    else:
        _print(comparisons, args)
    if args.plot and (reports := [each.reports[0] for each in comparisons if each.reports]):
        _plot(reports, args.plot)
    if incomplete and not failed:
        raise ValueError(f"n = {refused[0].name} was not simulated. {refused[0].reason}")
    return int(failed)


# --------------------------------------------------------------------------------------------------
# Each classifier's cross-check on each split, or why there is none.

_AVERAGED = (
    "helstrom_bound",
    "success_probability",
    "label_agreement",
    "exact_balanced_accuracy",
    "simulated_balanced_accuracy",
)


@dataclass
class Outcome:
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


def _check(
    problem: Problem, n_copies: int, device: Device | None, shots: int, *, count_gates: bool
) -> Outcome:
    """Cross-check one classifier. What the library refuses becomes a reason, not an error."""
    data, _, params = problem
    model = AerHelstromClassifier(n_copies, device=device, shots=shots, **params)
    try:
        report = cross_check(model, *data)
    except REFUSALS as error:
        return Outcome(n_copies, params, _exact_figures(model, data), reason=one_line(error))
    outcome = Outcome(n_copies, params, report.to_dict(), report)
    try:
        outcome.resources = report.estimator.resources() if count_gates else None
    except REFUSALS as error:
        outcome.why_no_resources = one_line(error)
    return outcome


@dataclass
class Comparison:
    """The outcomes of one classifier. Their copies differ only where each split was tuned."""

    outcomes: list[Outcome]

    @property
    def name(self) -> str:
        return "/".join(map(str, sorted({outcome.n_copies for outcome in self.outcomes})))

    @property
    def reports(self) -> list[CrossCheckReport]:
        return [outcome.report for outcome in self.outcomes if outcome.report]

    @property
    def reason(self) -> str | None:
        return next((outcome.reason for outcome in self.outcomes if outcome.reason), None)

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(name for report in self.reports for name in report.failures))

    @property
    def no_signal(self) -> bool:
        return any(report.no_signal for report in self.reports)

    def mean_and_spread(self, name: str) -> tuple[float, float]:
        """A figure's mean and standard deviation over the splits that have it, or NaN."""
        values = [o.figures[name] for o in self.outcomes if o.figures.get(name) is not None]
        mean = float(np.mean(values)) if values else np.nan
        return mean, float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    def to_dict(self) -> dict[str, Any]:
        if len(self.outcomes) == 1:
            return self.outcomes[0].to_dict()
        copies = {outcome.n_copies for outcome in self.outcomes}
        return {
            "n_copies": copies.pop() if len(copies) == 1 else None,
            "passed": None if self.reason and not self.failures else not self.failures,
            "reason": self.reason,
            "no_signal": self.no_signal,
            "mean": {name: self.mean_and_spread(name)[0] for name in _AVERAGED},
            "std": {name: self.mean_and_spread(name)[1] for name in _AVERAGED},
            "splits": [outcome.to_dict() for outcome in self.outcomes],
        }


def _compare(request: Request) -> list[Comparison]:
    args, device = request.args, device_of(request.args, request.strength)
    outcomes = defaultdict(list)
    for number in counted("Splits", range(args.splits)) if args.splits > 1 else [0]:
        problem = request.problem(number)
        has_gates = device is not None or problem.params.get("max_gates") is not None
        for position, n in enumerate(problem.copies):
            # Ideal simulation needs no gates, so they are counted only where that is quick.
            quick = (args.json or args.checks) and request.shape(problem.params).is_small(n)
            count_gates = number == 0 and (has_gates or args.resources or quick)
            with step(f"Checking n = {n}"):
                outcome = _check(problem, n, device, args.shots, count_gates=count_gates)
            outcomes[position].append(outcome)
    return [Comparison(each) for each in outcomes.values()]


# --------------------------------------------------------------------------------------------------
# What is shown: a table with a column for each classifier, the verdict, and the plot.

_RESOURCES: dict[str, Callable[[Resources], object]] = {
    "qubits": lambda size: size.qubits,
    "two-qubit gates": lambda size: size.two_qubit_gates,
    "depth": lambda size: size.depth,
    "construction": lambda size: size.method,
    "physical qubits": lambda size: " ".join(map(str, size.physical_qubits or ())) or None,
    "patches": lambda size: len(size.patches) if len(size.patches) > 1 else None,
    "duration of a shot": lambda size: size.duration and f"{size.duration * 1e6:,.1f} µs",
    "device time a row": lambda size: size.seconds_per_row and f"{size.seconds_per_row:.2g} s",
}
# What a device or a budget of gates costs, in short.
_MAIN_RESOURCES = ("two-qubit gates", "patches", "device time a row")


def _mean_cells(comparison: Comparison, every: bool) -> dict[str, str]:
    """For several splits, or for one that has only the exact classifier's figures."""
    means = {name: comparison.mean_and_spread(name) for name in LABELS if name in _AVERAGED}
    if not (every or np.isnan(means["helstrom_bound"][0])):
        del means["success_probability"]
    digits = 4 if len(comparison.outcomes) == 1 else 3
    cells = {LABELS[name]: with_spread(*mean, digits=digits) for name, mean in means.items()}
    if not (reports := comparison.reports):
        return cells
    worst = max(report.max_probability_difference for report in reports)
    cells["Largest probability difference, ideal gates"] = f"{worst:.0e}"
    verdicts = defaultdict(list, {"Splits that passed": [report.passed for report in reports]})
    for line in (line for report in reports for line in report.lines() if line.passed is not None):
        verdicts[f"  {line.label}"].append(bool(line.passed))
    for label, held in verdicts.items():
        if every or not all(held) or label == "Splits that passed":
            cells[label] = f"{sum(held)} of {len(held)}"
    return {LABELS["n_qubits"]: str(reports[0].n_qubits)} | cells


def _cells(comparison: Comparison, args: argparse.Namespace) -> dict[str, str]:
    first, *others = comparison.outcomes
    if first.report and not others:
        lines = first.report.lines() if args.checks else first.report.summary()
        cells = {line.label: "FAILED " * (line.passed is False) + line.value for line in lines}
    else:
        cells = _mean_cells(comparison, args.checks)
    for name in _RESOURCES if args.checks or args.resources else _MAIN_RESOURCES:
        if first.resources and (value := _RESOURCES[name](first.resources)) is not None:
            cells[f"Circuit: {name}"] = str(value)
    return cells


def _print_table(comparisons: list[Comparison], args: argparse.Namespace) -> None:
    columns = [_cells(comparison, args) for comparison in comparisons]
    # The fullest column sets the order of the rows.
    labels = dict.fromkeys(label for own in sorted(columns, key=len, reverse=True) for label in own)
    rows = ([label, *(own.get(label, "-") for own in columns)] for label in labels)
    print_table(
        ["Copies", *(comparison.name for comparison in comparisons)],
        (row for row in rows if set(row[1:]) != {"-"}),
    )


def _verdict(comparisons: list[Comparison]) -> str:
    if failed := [f"n = {c.name} ({', '.join(c.failures)})" for c in comparisons if c.failures]:
        return f"Cross-check FAILED for {'; '.join(failed)}."
    if not (checked := [comparison.name for comparison in comparisons if not comparison.reason]):
        return "The cross-check could not run."
    text = "Cross-check passed"
    if len(checked) < len(comparisons):
        text += f" for n = {', '.join(checked)}"
    if erased := [comparison.name for comparison in comparisons if comparison.no_signal]:
        return f"{text}, but for n = {', '.join(erased)} {NO_SIGNAL}"
    return f"{text}."


def _print(comparisons: list[Comparison], args: argparse.Namespace) -> None:
    """Print the table, what is missing from it and why, and the verdict."""
    origins: dict[str, list[str]] = {}
    for comparison in comparisons:
        for report in comparison.reports[:1]:
            text = f"{report.shots:,} shots a row. {report.provenance()}"
            origins.setdefault(text, []).append(comparison.name)
    for text, names in origins.items():
        say(f"n = {', '.join(names)}: {text}" if len(origins) > 1 else text)
    if (n_splits := len(comparisons[0].outcomes)) > 1:
        say(f"Means ± standard deviations over {n_splits} splits. The circuits are the first's.")
    _print_table(comparisons, args)
    firsts = [comparison.outcomes[0] for comparison in comparisons]
    if args.checks and any(o.report and not (o.resources or o.why_no_resources) for o in firsts):
        say("Larger circuits are slow to compile. --resources counts their gates too.")
    for comparison, first in zip(comparisons, firsts, strict=True):
        if first.why_no_resources:
            say(f"n = {comparison.name} has no count of gates. {first.why_no_resources}")
        if comparison.reason:
            say(f"n = {comparison.name} was not simulated. {comparison.reason}")
    say(_verdict(comparisons))


def _plot(reports: list[CrossCheckReport], path: str) -> None:
    from matplotlib.figure import Figure

    from ..studies.plots.shots import ProbabilityDisplay

    figure = Figure((3.8 * len(reports) + 0.4, 3.8), layout="constrained")
    for ax, report in zip(figure.subplots(1, len(reports), squeeze=False)[0], reports, strict=True):
        ProbabilityDisplay.from_report(report, ax=ax)
        ax.set_title(f"n = {report.n_copies}, labels agree on {report.label_agreement:.1%}")
    save_figure(figure, path)
    say(f"Saved {path}", stderr=True)
