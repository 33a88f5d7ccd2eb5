"""What `compare` and `shots` share: the data, its splits, and the classifier for each."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .model import (
    add_model_options,
    add_noise_options,
    check_model_options,
    device_of,
    given_parameters,
)
from .options import add_column_options, add_common_options, read_dataset

if TYPE_CHECKING:
    from ..studies.datasets import Dataset
    from .sizing import Plan, Shape


class Split(NamedTuple):
    """X, y, X_test and y_test, and the classifier to run on them, without device and shots."""

    data: tuple[Any, Any, Any, Any]
    copies: list[int]
    params: dict[str, Any]


def add_simulation_options(parser: argparse.ArgumentParser, *, many_noises: bool) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        default="breast_cancer",
        metavar="DATA",
        help="a built-in name, a PMLB name or a file (default: %(default)s)",
    )
    add_column_options(parser)
    parser.add_argument("--plot", metavar="FILE", help="save a figure as .png, .svg or .pdf")
    add_common_options(parser)
    add_model_options(parser)
    add_noise_options(parser, many_noises=many_noises)


@dataclass(frozen=True)
class Job:
    """A command's options and data. What it chooses suits the gate noise `strength` and `shots`."""

    args: argparse.Namespace
    dataset: "Dataset"
    strength: float | None
    shots: int

    @property
    def classes(self) -> list[Any]:
        return sorted(set(self.dataset.y.tolist()))

    def shape(self, params: dict[str, Any]) -> "Shape":
        from .sizing import Shape

        features = params.get("n_components") or self.dataset.X.shape[1]
        return Shape(features, len(self.classes), params.get("measurement", "auto"))

    def summary(self) -> dict[str, Any]:
        """An account of the data, for `--json`."""
        return {
            "data": self.dataset.name,
            "rows": len(self.dataset.y),
            "features": self.dataset.X.shape[1],
            "classes": self.classes,
            "notes": self.dataset.notes,
            "seed": self.args.seed,
        }

    def split(self, number: int = 0) -> Split:
        """Hold out a fifth of each class, choose what the options leave open, and say so."""
        from ..studies.twins import split_by_class
        from .output import say
        from .sizing import plan_sizes

        args, X, y = self.args, self.dataset.X, self.dataset.y
        given, seed = given_parameters(args), args.seed + number
        train, test = split_by_class(y, seed)
        if number == 0:
            sizes = f"Training on {len(train):,} rows and testing on {len(test):,}"
            say(f"{sizes}, seed {seed}.", stderr=args.json)
        if args.tune:
            plan = self._tuned(X[train], y[train], seed)
        else:
            plan = plan_sizes(args, self.shape(given), self.strength)
        if plan.reason and (args.tune or number == 0):
            say(plan.reason, stderr=args.json)
        params = plan.chosen | given | {"random_state": seed}
        data = X[train], y[train], X[test], y[test]
        return Split(data, list(dict.fromkeys(plan.copies)), params)

    def _tuned(self, X: Any, y: Any, seed: int) -> "Plan":
        from ..estimators.tuning.classifier import HelstromClassifierCV
        from .sizing import Plan

        search = HelstromClassifierCV(device=device_of(self.args, self.strength), shots=self.shots)
        best = dict(search.fit(X, y).best_params_)
        listed = ", ".join(f"{name}={_brief(value)}" for name, value in best.items())
        reason = f"Tuned on the training rows of seed {seed}, for {self.shots:,} shots: {listed}."
        if self.args.copies or given_parameters(self.args).keys() & best.keys():
            reason += " The options that you gave take their place."
        n_copies = best.pop("n_copies", 1)
        return Plan(self.args.copies or [n_copies], best, reason)


def _brief(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_brief, value))})"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def prepare(args: argparse.Namespace, strength: float | None, shots: int) -> Job:
    """Check the options, read the data, and say what was read."""
    from .output import check_figure_path

    check_model_options(args)
    if args.plot:
        check_figure_path(args.plot)
        if Path(args.plot).resolve() == Path(args.data).resolve():
            raise ValueError(f"--plot would overwrite the data, {args.data}.")
    return Job(args, read_dataset(args.data, args, stderr=args.json), strength, shots)
