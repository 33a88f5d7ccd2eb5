"""The chosen qubits of a device, their working gates, and circuits placed on them."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from .hardware import Hardware
from .model_errors import Place
from .program import Placed
from .targets import bounded_gates, entangling, restrict, tilting, vendor_gates
from .transpiling import transpile_for_device

# Turning a gate round costs four one-qubit gates, so only a clearly worse direction is given up.
_WORSE_FACTOR, _WORSE_MARGIN = 2, 0.01

Gates = list[tuple[str, Place]]


def _avoided(target: Target) -> set[str]:
    """Two-qubit gates with bounds on their angles, which rows would break, if others serve."""
    names = entangling(target.operation_names)
    return names & bounded_gates(target) if names - bounded_gates(target) else set()


def working_gates(
    hardware: Hardware, target: Target
) -> tuple[dict[int, set[str]], dict[Place, Gates]]:
    """The operations of each qubit that can be turned and read, and the gates of their pairs."""
    single: dict[int, set[str]] = defaultdict(set)
    pairs: dict[Place, Gates] = defaultdict(list)
    two_qubit = (entangling(target.operation_names) | vendor_gates(target)) - _avoided(target)
    turning = tilting(target)
    for name, place in hardware.places(target):
        if len(place) == 1:
            single[place[0]].add(name)
        elif name in two_qubit:
            pairs[tuple(sorted(place))].append((name, place))
    single = {q: names for q, names in single.items() if "measure" in names and names & turning}
    working = {}
    for pair, gates in pairs.items():
        if all(qubit in single for qubit in pair):
            most = _WORSE_FACTOR * min(hardware.error(*gate) for gate in gates) + _WORSE_MARGIN
            working[pair] = [gate for gate in gates if hardware.error(*gate) <= most]
    return single, working


class Patch(NamedTuple):
    """A target on some `qubits`, renumbered from 0, of a device that has `size` qubits."""

    target: Target
    qubits: list[int]
    size: int
    transpile: Callable[[QuantumCircuit, Target], Placed] = transpile_for_device

    def edges(self) -> set[tuple[int, int]] | None:
        """The coupled pairs, or None if the target couples all."""
        coupling = self.target.build_coupling_map()
        return None if coupling is None else {(min(edge), max(edge)) for edge in coupling}

    def place(self, circuit: QuantumCircuit) -> Placed:
        """`circuit` in the device's gates, with its qubit i starting on the i-th of `qubits`."""
        local = self.transpile(circuit, self.target)
        placed = QuantumCircuit(self.size)
        placed.add_register(*local.circuit.cregs)
        placed.compose(local.circuit, self.qubits, inplace=True, copy=False)
        return Placed(placed, [self.qubits[q] for q in local.final])


def cut_patch(hardware: Hardware, target: Target, qubits: list[int]) -> Patch:
    """The patch on `qubits`, without broken directions and gates that would escape the noise."""
    single, pairs = working_gates(hardware, target)
    if faulty := [qubit for qubit in qubits if qubit not in single]:
        raise ValueError(f"The qubits {faulty} are faulty: the device has no gates for them.")
    listed = {(n, p) for n in entangling(target.operation_names) for p in target[n] if p}
    without = [*listed.difference(*pairs.values()), *((name, None) for name in _avoided(target))]
    return Patch(restrict(target, qubits, without), qubits, target.num_qubits)
