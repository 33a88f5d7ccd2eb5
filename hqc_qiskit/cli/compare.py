"""`hqc-qiskit compare`: simulated against exact HQC."""

import argparse
from typing import TYPE_CHECKING

from ..progress import counted, step
from .model import device_of
from .options import DEFAULT_SHOTS, whole_number
from .simulation import Job, add_simulation_options, prepare

if TYPE_CHECKING:
    from ..studies.report import CrossCheckReport
    from .columns import Column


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
    from .columns import Column, run_check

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
    from .compare_table import print_columns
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
