"""`hqc-qiskit shots`: accuracy against shots, and how many are needed."""

import argparse
import math
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .options import add_parallel_options, whole_number
from .simulation import add_simulation_options, device_of, estimator_of, prepare, probability

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_PLOT = "hqc-shots.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_simulation_options(parser, many_noises=True)
    parser.add_argument(
        "--shots", nargs="+", type=whole_number(1), metavar="N", help="default: 1, 4, ... 16384"
    )
    parser.add_argument(
        "--repeats", type=whole_number(1), default=100, metavar="N", help="default: %(default)s"
    )
    parser.add_argument(
        "--agreement",
        type=probability,
        default=0.99,
        metavar="P",
        help="the share of rows that should get the exact label (default: %(default)s)",
    )
    add_parallel_options(parser)


def run(args: argparse.Namespace) -> int:
    """Run the sweep, print it and save its figure."""
    from matplotlib.figure import Figure

    from ..studies.plots.shots import ShotSweepDisplay
    from ..studies.sweep import DEFAULT_SHOTS, shot_sweep
    from .output import print_json, progress_bar, save_figure, say

    args.plot = args.plot or _unused_name()
    job = prepare(args)
    with progress_bar("Simulating") as progress:
        sweep = shot_sweep(
            estimator_of(args, device=None if args.noise else device_of(args, None)),
            *job.data,
            shots=sorted(args.shots or DEFAULT_SHOTS),
            n_copies=job.copies,
            noise=args.noise,
            noise_model=partial(device_of, args),
            repeats=args.repeats,
            agreement=args.agreement,
            n_jobs=args.jobs,
            scheduler=args.scheduler,
            progress=progress,
        )
    settings = sweep.groupby(["n_copies", "noise"], dropna=False, sort=False)
    results = [_summarise(table, args.agreement) for _, table in settings]
    if args.json:
        print_json(job.summary | {"agreement": args.agreement, "results": results})
    else:
        for result in results:
            _print(result, args.agreement)
    figure = Figure(layout="constrained")
    ShotSweepDisplay.from_sweep(sweep, ax=figure.subplots())
    save_figure(figure, args.plot)
    say(f"Saved {args.plot}", stderr=True)
    return 0


def _unused_name() -> str:
    """The default figure never replaces an earlier one."""
    names = (_DEFAULT_PLOT.replace(".", f"-{k}.") if k > 1 else _DEFAULT_PLOT for k in count(1))
    return next(name for name in names if not Path(name).exists())


def _summarise(table: "pd.DataFrame", agreement: float) -> dict[str, Any]:
    first, by_shots = table.iloc[0], table.groupby("shots")
    means = by_shots.mean().filter(regex="^(accuracy|balanced|agreement|expected)")
    means.insert(2, "balanced_accuracy_std", by_shots["balanced_accuracy"].std())
    needed, closed_form = first["shots_needed"], not math.isnan(first["shots_needed"])
    if not closed_form:
        needed = min(means.index[means["agreement"] >= agreement], default=math.inf)
    return {
        "n_copies": int(first["n_copies"]),
        "noise": first["noise"],
        "exact_balanced_accuracy": first["exact_balanced_accuracy"],
        "shots_needed": int(needed) if math.isfinite(needed) else None,
        "closed_form": closed_form,
        "by_shots": means.reset_index().to_dict("records"),
    }


def _print(result: dict[str, Any], agreement: float) -> None:
    from .output import print_table, say

    def cell(row: dict[str, float], name: str) -> str:
        spread = row.get(f"{name}_std", math.nan)
        text = "-" if math.isnan(row[name]) else f"{row[name]:.3f}"
        return text if math.isnan(spread) else f"{text} ± {spread:.3f}"

    noise = f", noise {result['noise']:g}" if result["noise"] > 0 else ""
    exact = result["exact_balanced_accuracy"]
    say(f"\nn = {result['n_copies']}{noise}: exact HQC has balanced accuracy {exact:.3f}")
    names = ["balanced_accuracy", "expected_balanced_accuracy", "agreement", "expected_agreement"]
    print_table(
        ["Shots", "Balanced accuracy", "Closed form", "Agreement", "Closed form"],
        ([f"{row['shots']:,}", *(cell(row, name) for name in names)] for row in result["by_shots"]),
    )
    goal = f"{100 * agreement:g}% agreement with exact HQC"
    among = "" if result["closed_form"] else ", among those tried"
    if result["shots_needed"]:
        say(f"Shots needed for {goal}{among}: {result['shots_needed']:,}")
    elif result["closed_form"]:
        say(f"No number of shots gives {goal}: too many rows are tied or moved by noise.")
    else:
        say(f"No number of shots gives {goal}{among}.")
