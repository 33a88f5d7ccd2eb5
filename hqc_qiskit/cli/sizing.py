"""The copies, components and gate budget that a command takes where the user has set none.

A circuit of G two-qubit gates, each with the error e, runs without a fault about exp(−eG) of the
time. The sizes chosen here keep that above a half, by rough counts that need no compiling.
"""

import argparse
import math
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from ..maths.bases.symmetric import symmetric_dimension
from ..maths.measurements.kinds import circuit_qubits, kind_of
from ..maths.states.products import register_qubits
from .model import device_of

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


class Plan(NamedTuple):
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


def _listed(copies: list[int]) -> str:
    return ", ".join(map(str, copies))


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


def _within_budget(args: argparse.Namespace, shape: Shape, noise: _Noise) -> Plan:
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
    return Plan(copies, chosen, reason if told else "")


def plan_sizes(args: argparse.Namespace, shape: Shape, strength: float | None) -> Plan:
    """Fill in the sizes that `args` leaves open, for gate noise of this `strength`."""
    noise = _noise_of(args, strength)
    copies = args.copies or _short_circuits(args, shape, noise)
    # Whoever names a synthesis wants the exact circuit.
    # The ridge measurement has no other.
    if noise.error and args.synthesis in (None, "auto") and shape.measurement != "ridge":
        if args.max_gates is not None or kind_of(shape.measurement, shape.classes).form == "rows":
            return _within_budget(args, shape, noise)
        if not args.copies:
            allowed = noise.allowed_gates / noise.routing
            copies = [n for n in copies if shape.exact_gates(n) <= allowed]
        if not (copies and shape.is_small(max(copies))):
            return _within_budget(args, shape, noise)
    if args.copies:
        return Plan(copies, {}, "")
    runs_gates = args.max_gates is not None or args.synthesis in ("short", "generic")
    if not (runs_gates or args.fit_shots or device_of(args, strength)):
        copies, why = PAPER_COPIES, "as in the paper"
    else:
        copies, why = copies or [1], "to keep the circuit short"
    return Plan(copies, {}, f"Copies: {_listed(copies)}, {why}. --copies chooses others.")
