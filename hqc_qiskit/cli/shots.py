"""`hqc-qiskit shots`: accuracy against shots, and how many are needed."""

import argparse
import math
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..estimators.simulated import AerHelstromClassifier
from ..studies import sweep
from ..studies.plots.shots import ShotSweepDisplay
from .options import DEFAULT_SHOTS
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
from .simulation import Problem, device_of, read_request

_DEFAULT_PLOT = "hqc-shots.png"


def _sweep(args: argparse.Namespace, problem: Problem) -> tuple[pd.DataFrame, dict[int, str]]:
    """The sweep over the copies that can be simulated, and the reason for each of the others."""
    device = None if args.noise else device_of(args, None)
    run = partial(
        sweep.shot_sweep,
        AerHelstromClassifier(device=device, **problem.params),
        *problem.data,
        shots=sorted(args.shots or sweep.DEFAULT_SHOTS),
        noise=args.noise,
        noise_model=partial(device_of, args),
        repeats=args.repeats,
        agreement=args.agreement,
        n_jobs=args.jobs,
        scheduler=args.scheduler,
    )
    copies = list(problem.copies)
    refused: dict[int, str] = {}
    while len(copies) > 1:
        try:
            return run(n_copies=copies), refused
        except REFUSALS as error:
            # Every limit grows with the copies, and a sweep starts with the most.
            refused[max(copies)] = one_line(error)
            copies.remove(max(copies))
    return run(n_copies=copies), refused


def run(args: argparse.Namespace) -> int:
    """Run the sweep, print it and save its figure.

    Copies that could not be simulated are an error, after the output, if the user named them.
    """
    args.plot = args.plot or _unused_name()
    request = read_request(args, max(args.noise or [0.0]), DEFAULT_SHOTS)
    problem = request.problem()
    scores, refused = _sweep(args, problem)
    settings = scores.groupby(["n_copies", "noise"], dropna=False, sort=False)
    results = [_summarise(table) for _, table in settings]
    missing = [f"n = {n} was not simulated. {reason}" for n, reason in sorted(refused.items())]
    if args.json:
        skipped = [{"n_copies": n, "reason": reason} for n, reason in sorted(refused.items())]
        own = {"agreement": args.agreement, "parameters": problem.params, "results": results}
        print_json(request.summary() | own | {"not_simulated": skipped})
    else:
        for result in results:
            _print(result, args.agreement)
        for line in missing:
            say(line)
    figure = Figure(layout="constrained")
    ShotSweepDisplay.from_sweep(scores, ax=figure.subplots())
    save_figure(figure, args.plot)
    say(f"Saved {args.plot}", stderr=True)
    if missing and args.copies:
        raise ValueError(missing[0])
    return 0


def _unused_name() -> str:
    """The default figure never replaces an earlier one."""
    names = (_DEFAULT_PLOT.replace(".", f"-{k}.") if k > 1 else _DEFAULT_PLOT for k in count(1))
    return next(name for name in names if not Path(name).exists())


def _summarise(table: pd.DataFrame) -> dict[str, Any]:
    first, by_shots = table.iloc[0], table.groupby("shots")
    means = by_shots.mean().filter(regex="^(accuracy|balanced|agreement|expected)")
    means.insert(2, "balanced_accuracy_std", by_shots["balanced_accuracy"].std())
    needed = first["shots_needed"]
    return {
        "n_copies": int(first["n_copies"]),
        "noise": first["noise"],
        "exact_balanced_accuracy": first["exact_balanced_accuracy"],
        "shots_needed": int(needed) if math.isfinite(needed) else None,
        "no_signal": bool(first["no_signal"]),
        "by_shots": means.reset_index().to_dict("records"),
    }


def _print(result: dict[str, Any], agreement: float) -> None:
    def cell(row: dict[str, float], name: str) -> str:
        return with_spread(row[name], row.get(f"{name}_std", math.nan))

    noise = f", noise {result['noise']:g}" if result["noise"] > 0 else ""
    exact = result["exact_balanced_accuracy"]
    say(f"\nn = {result['n_copies']}{noise}: exact HQC has balanced accuracy {exact:.3f}")
    names = ["balanced_accuracy", "expected_balanced_accuracy", "agreement", "expected_agreement"]
    print_table(
        ["Shots", "Balanced accuracy", "Closed form", "Agreement", "Closed form"],
        ([f"{row['shots']:,}", *(cell(row, name) for name in names)] for row in result["by_shots"]),
    )
    goal = f"{100 * agreement:g}% agreement with exact HQC"
    if result["shots_needed"]:
        say(f"Shots needed for {goal}: {result['shots_needed']:,}")
    else:
        say(f"No number of shots gives {goal}: too many rows are tied or moved by noise.")
    if result["no_signal"]:
        say(f"For n = {result['n_copies']} {NO_SIGNAL}")
