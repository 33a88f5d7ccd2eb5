"""What `compare` and `shots` share: from the options to a device, data and a classifier."""

import argparse
import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ..circuits.devices.device import Device, depolarizing_noise, fake_backend
from ..estimators.validation import check_parameter
from ..maths.bases import symmetric_dimension
from ..maths.measurements.kinds import circuit_qubits, kind_of
from ..maths.states import register_qubits
from ..studies.datasets import Dataset
from ..studies.twins import split_by_class
from .options import SCALINGS
from .output import check_figure_path, read_dataset, say

# --------------------------------------------------------------------------------------------------
# The parameters and the device that the options describe.

# The parameters that have an option of their own name, and no default but the estimator's.
_PLAIN = (
    "encoding",
    "measurement",
    "margin",
    "alpha",
    "n_components",
    "max_gates",
    "fit_shots",
    "synthesis",
)
_backend = cache(fake_backend)


def _check_model_options(args: argparse.Namespace) -> None:
    """Refuse options that contradict each other, or would do nothing."""
    check_parameter("measurement", args.measurement or "auto")
    if args.device and (args.noise is not None or args.readout_error):
        raise ValueError("--device brings its own noise. Leave out --noise and --readout-error.")
    if args.mitigate and not (args.device or args.readout_error):
        raise ValueError("--mitigate needs --readout-error or --device.")
    if args.patches != 1 and not args.device:
        raise ValueError("--patches needs --device.")
    if args.margin is not None and args.measurement != "margin":
        raise ValueError("--margin needs --measurement margin.")
    if args.alpha is not None and args.measurement != "ridge":
        raise ValueError("--alpha needs --measurement ridge.")


def _given_parameters(args: argparse.Namespace) -> dict[str, Any]:
    """The classifier's parameters that the user has set, but for the copies."""
    given = {name: getattr(args, name) for name in _PLAIN}
    given["standardize"] = SCALINGS.get(args.standardize)
    given["rescale"] = args.rescale[0] if len(args.rescale or ()) == 1 else args.rescale
    return {name: value for name, value in given.items() if value is not None}


def device_of(args: argparse.Namespace, strength: float | None) -> Device | None:
    """The device that the options describe, at this strength of gate noise."""
    if args.device:
        return Device(_backend(args.device), mitigate_readout=args.mitigate, patches=args.patches)
    model = depolarizing_noise(strength or 0.0, readout=args.readout_error)
    return model and Device(model, mitigate_readout=args.mitigate)


# --------------------------------------------------------------------------------------------------
# The data, its splits, and the classifier for each.


class Problem(NamedTuple):
    """X, y, X_test and y_test, and the classifier to run on them, without device and shots."""

    data: tuple[Any, Any, Any, Any]
    copies: list[int]
    params: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """A command's options and data. What it chooses suits the gate noise `strength` and `shots`."""

    args: argparse.Namespace
    dataset: Dataset
    strength: float | None
    shots: int

    @property
    def classes(self) -> list[Any]:
        return sorted(set(self.dataset.y.tolist()))

    def shape(self, params: dict[str, Any]) -> "Shape":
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

    def problem(self, number: int = 0) -> Problem:
        """Hold out a fifth of each class, choose what the options leave open, and say so."""
        args, X, y = self.args, self.dataset.X, self.dataset.y
        given, seed = _given_parameters(args), args.seed + number
        train, test = split_by_class(y, seed)
        if number == 0:
            rows = f"Training on {len(train):,} rows and testing on {len(test):,}"
            say(f"{rows}, seed {seed}.", stderr=args.json)
        if args.tune:
            sizes = self._tuned(X[train], y[train], seed)
        else:
            sizes = plan_sizes(args, self.shape(given), self.strength)
        if sizes.reason and (args.tune or number == 0):
            say(sizes.reason, stderr=args.json)
        params = sizes.chosen | given | {"random_state": seed}
        data = X[train], y[train], X[test], y[test]
        return Problem(data, list(dict.fromkeys(sizes.copies)), params)

    def _tuned(self, X: Any, y: Any, seed: int) -> "Sizes":
        from ..estimators.tuning.classifier import HelstromClassifierCV

        search = HelstromClassifierCV(device=device_of(self.args, self.strength), shots=self.shots)
        best = dict(search.fit(X, y).best_params_)
        listed = ", ".join(f"{name}={_brief(value)}" for name, value in best.items())
        reason = f"Tuned on the training rows of seed {seed}, for {self.shots:,} shots: {listed}."
        if self.args.copies or _given_parameters(self.args).keys() & best.keys():
            reason += " The options that you gave take their place."
        n_copies = best.pop("n_copies", 1)
        return Sizes(self.args.copies or [n_copies], best, reason)


def _brief(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_brief, value))})"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def read_request(args: argparse.Namespace, strength: float | None, shots: int) -> Request:
    """Check the options, read the data, and say what was read."""
    _check_model_options(args)
    if args.plot:
        check_figure_path(args.plot)
        if Path(args.plot).resolve() == Path(args.data).resolve():
            raise ValueError(f"--plot would overwrite the data, {args.data}.")
    return Request(args, read_dataset(args.data, args, stderr=args.json), strength, shots)


# --------------------------------------------------------------------------------------------------
# The copies, components and gate budget that a command takes where the user has set none.
#
# A circuit of G two-qubit gates, each with the error e, runs without a fault about exp(−eG) of the
# time. The sizes chosen here keep that above a half, by rough counts that need no compiling.

PAPER_COPIES = [1, 2, 3, 4]
_COPIES_WITH_GATES = [1, 2, 3]
# More qubits in one density matrix are slow to simulate gate by gate.
_MOST_QUBITS = 8
# A dozen gates cannot use a second copy on more qubits than this.
_MOST_BUDGETED_QUBITS = 6
# Symmetric dimensions, for each class after the first. More take hundreds or thousands of gates.
_SMALL_MEASUREMENT = 40
# On real data, more trained gates than this gained nothing.
_GATE_BUDGET = 12
# Routing on a device's couplings about doubles the gates.
_ROUTING = 2
# Preparation and a trained measurement each get this share of the gates that the noise allows.
_SHARE = 1 / 3


class Sizes(NamedTuple):
    """The numbers of copies to run, other parameters that were chosen, and why, in words."""

    copies: list[int]
    chosen: dict[str, Any]
    reason: str


@dataclass(frozen=True)
class Shape:
    """What decides the size of a circuit, but for its copies."""

    features: int
    classes: int
    measurement: str = "auto"

    @property
    def width(self) -> int:
        return register_qubits(self.features + 1)

    def qubits(self, n: int) -> int:
        return circuit_qubits(self.features + 1, n, self.classes, self.measurement)

    def is_small(self, n: int) -> bool:
        """Whether the exact measurement is quick to compile, and to simulate gate by gate."""
        return symmetric_dimension(self.features + 1, n) * (self.classes - 1) <= _SMALL_MEASUREMENT

    def preparation_gates(self, n: int) -> int:
        return n * (2**self.width - self.width - 1)

    def exact_gates(self, n: int) -> float:
        """About the whole circuit's two-qubit gates, with a small exact measurement."""
        measurement = symmetric_dimension(self.features + 1, n) ** 2 * (self.classes - 1) / 2
        return self.preparation_gates(n) + measurement


@dataclass(frozen=True)
class _Noise:
    """The typical error of a two-qubit gate, and the device's qubits."""

    error: float
    qubits: float = math.inf
    routing: int = 1

    @property
    def allowed_gates(self) -> float:
        return math.log(2) / self.error if self.error else math.inf


def _noise_of(args: argparse.Namespace, strength: float | None) -> _Noise:
    if not (args.device and (device := device_of(args, None))):
        return _Noise(strength or 0.0)
    target = device.source.target
    errors = [
        properties.error or 0.0
        for name in target.operation_names
        for qubits, properties in target[name].items()
        if properties and len(qubits or ()) == 2
    ]
    return _Noise(median(errors or [0.0]), target.num_qubits, _ROUTING)


def _short_circuits(args: argparse.Namespace, shape: Shape, noise: _Noise) -> list[int]:
    """The copies whose circuit is quick to simulate and fits the device."""
    needs_exact_gates = args.max_gates is None and bool(
        noise.error or args.device or args.readout_error or args.synthesis in ("short", "generic")
    )
    return [
        n
        for n in _COPIES_WITH_GATES
        if n * shape.width <= _MOST_QUBITS
        and shape.qubits(n) <= noise.qubits
        and (shape.is_small(n) or not needs_exact_gates)
    ]


def _within_budget(args: argparse.Namespace, shape: Shape, noise: _Noise) -> Sizes:
    """A trained measurement, after as much of the data as the noise lets through."""
    share = _SHARE * noise.allowed_gates

    def fits(shape: Shape, n: int, most_qubits: int) -> bool:
        narrow = n * shape.width <= min(most_qubits, noise.qubits)
        return narrow and noise.routing * shape.preparation_gates(n) <= share

    chosen, told = {}, []
    if args.n_components is None:
        while shape.features > 1 and not fits(shape, max(args.copies or [1]), _MOST_QUBITS):
            shape = replace(shape, features=2 ** (shape.width - 1) - 1)
            chosen["n_components"] = shape.features
        told += [f"--components {count}" for count in chosen.values()]
    if not (copies := args.copies):
        copies = [1, 2] if fits(shape, 2, _MOST_BUDGETED_QUBITS) else [1]
        told.append(f"--copies {' '.join(map(str, copies))}")
    if args.max_gates is None:
        chosen["max_gates"] = int(min(_GATE_BUDGET, share))
        told.append(f"--max-gates {chosen['max_gates']}")
    reason = (
        f"Chosen for this noise: {' '.join(told)}. With an error of {noise.error:.2%} a two-qubit "
        f"gate, half of the signal is gone after about {noise.allowed_gates:,.0f}. Set these "
        "options to choose others, or search with --tune."
    )
    return Sizes(copies, chosen, reason if told else "")


def plan_sizes(args: argparse.Namespace, shape: Shape, strength: float | None) -> Sizes:
    """Fill in the sizes that `args` leaves open, for gate noise of this `strength`."""
    noise = _noise_of(args, strength)
    copies = args.copies or _short_circuits(args, shape, noise)
    form = kind_of(shape.measurement, shape.classes).form
    # Whoever names a synthesis wants the exact circuit, and a kernel's measurement has no other.
    if noise.error and args.synthesis in (None, "auto") and form != "kernel":
        if args.max_gates is not None or form == "rows":
            return _within_budget(args, shape, noise)
        if not args.copies:
            allowed = noise.allowed_gates / noise.routing
            copies = [n for n in copies if shape.exact_gates(n) <= allowed]
        if not (copies and shape.is_small(max(copies))):
            return _within_budget(args, shape, noise)
    if args.copies:
        return Sizes(copies, {}, "")
    runs_gates = args.max_gates is not None or args.synthesis in ("short", "generic")
    if not (runs_gates or args.fit_shots or device_of(args, strength)):
        copies, why = PAPER_COPIES, "as in the paper"
    else:
        copies, why = copies or [1], "to keep the circuit short"
    listed = ", ".join(map(str, copies))
    return Sizes(copies, {}, f"Copies: {listed}, {why}. --copies chooses others.")
