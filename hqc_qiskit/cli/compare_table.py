"""What `compare` prints: a table with a column for each classifier, and the verdict."""

from collections.abc import Callable

from ..circuits.apparatus import Resources
from .columns import FIGURES, Column, Run
from .output import NO_SIGNAL, print_table, say, with_spread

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
