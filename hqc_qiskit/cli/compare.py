"""`hqc-qiskit compare`: simulated against exact HQC."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from .options import whole_number
from .simulation import (
    add_simulation_options,
    device_of,
    estimator_of,
    has_small_measurement,
    prepare,
)

if TYPE_CHECKING:
    from ..circuits.apparatus import Resources
    from ..studies.report import CrossCheckReport

_RESOURCES = {
    "qubits": "Circuit: qubits",
    "two_qubit_gates": "Circuit: two-qubit gates",
    "depth": "Circuit: depth",
    "method": "Circuit: construction",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_simulation_options(parser, many_noises=False)
    parser.add_argument(
        "--shots", type=whole_number(1), default=1024, metavar="N", help="per row (default: 1024)"
    )
    parser.add_argument(
        "--resources", action="store_true", help="count the gates also where compiling is slow"
    )


def run(args: argparse.Namespace) -> int:
    """Cross-check each number of copies. The status is 1 if a check fails."""
    from ..studies.crosscheck import cross_check
    from .output import print_json, progress_bar

    job, device = prepare(args), device_of(args, args.noise)
    reports, sizes = {}, {}
    with progress_bar("Simulating") as progress:
        # The largest goes first, so that one too large is refused before any other work.
        for done, n in enumerate(sorted(job.copies, reverse=True)):
            progress(done, len(job.copies))
            model = estimator_of(args, n_copies=n, shots=args.shots, device=device)
            reports[n] = cross_check(model, *job.data)
            # Ideal simulation needs no gates, so they are counted only where that is quick.
            small = has_small_measurement(job.summary["features"], len(reports[n].classes), n)
            counted = device or args.resources or small
            sizes[n] = reports[n].estimator.resources() if counted else None
    ordered = [(reports[n], sizes[n]) for n in job.copies]
    passed = all(report.passed for report in reports.values())
    if args.json:
        results = [
            report.to_dict() | {"resources": size and asdict(size)} for report, size in ordered
        ]
        print_json(job.summary | {"passed": passed, "results": results})
    else:
        _print(ordered)
    if args.plot:
        _plot([report for report, _ in ordered], args.plot)
    return int(not passed)


def _print(results: "list[tuple[CrossCheckReport, Resources | None]]") -> None:
    from .output import print_table, say

    reports = [report for report, _ in results]
    say(f"{reports[0].shots:,} shots a row. {reports[0].provenance()}")
    rows = [
        [
            lines[0].label,
            *(("FAILED " if line.passed is False else "") + line.value for line in lines),
        ]
        for lines in zip(*(report.lines() for report in reports), strict=True)
    ]
    for name, label in _RESOURCES.items():
        rows.append([label, *(str(getattr(size, name, "-")) for _, size in results)])
    print_table(["Copies", *(str(report.n_copies) for report in reports)], rows)
    if not all(size for _, size in results):
        say("Larger circuits are slow to compile. --resources counts their gates too.")
    failed = [f"n = {r.n_copies} ({', '.join(r.failures)})" for r in reports if not r.passed]
    say(f"Cross-check FAILED for {'; '.join(failed)}." if failed else "Cross-check passed.")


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
