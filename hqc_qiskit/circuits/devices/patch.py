"""The chosen qubits of a device, their working gates, and circuits transpiled to those."""

from collections import defaultdict
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager
from qiskit.transpiler.passes import GateDirection

from .hardware import Hardware
from .model_errors import Place
from .program import Placed
from .targets import GATES, TILTING, entangling, restrict

# Turning a gate round costs four one-qubit gates, so only a clearly worse direction is given up.
_WORSE_FACTOR, _WORSE_MARGIN = 2, 0.01

Gates = list[tuple[str, Place]]


def working_gates(
    hardware: Hardware, target: Target
) -> tuple[dict[int, set[str]], dict[Place, Gates]]:
    """The operations of each qubit that can be turned and read, and the gates of their pairs."""
    single: dict[int, set[str]] = defaultdict(set)
    pairs: dict[Place, Gates] = defaultdict(list)
    two_qubit = entangling(target.operation_names)
    for name, place in hardware.places(target):
        if len(place) == 1:
            single[place[0]].add(name)
        elif name in two_qubit:
            pairs[tuple(sorted(place))].append((name, place))
    single = {q: names for q, names in single.items() if "measure" in names and names & TILTING}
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

    def edges(self) -> set[tuple[int, int]] | None:
        """The coupled pairs, or None if the target couples all."""
        coupling = self.target.build_coupling_map()
        return None if coupling is None else {(min(edge), max(edge)) for edge in coupling}

    def place(self, circuit: QuantumCircuit) -> Placed:
        """`circuit` in the device's gates, with its qubit i starting on the i-th of `qubits`."""
        try:
            local = _transpile(circuit, self.target)
        except TranspilerError:
            # Qiskit cannot turn a gate round on a device whose pairs have gates of different kinds.
            routed = _transpile(circuit, _both_ways(self.target))
            turned = GateDirection(None, self.target)(routed.circuit)
            local = Placed(_transpile(turned, self.target).circuit, routed.final)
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
    without = listed.difference(*pairs.values())
    return Patch(restrict(target, qubits, without), qubits, target.num_qubits)


def _both_ways(target: Target) -> Target:
    """`target` with each two-qubit gate in the other direction too."""
    both = Target(num_qubits=target.num_qubits)
    for name, places in target.items():
        turned = {place[::-1]: details for place, details in places.items() if place}
        both.add_instruction(target.operation_from_name(name), turned | dict(places), name=name)
    return both


def _transpile(circuit: QuantumCircuit, target: Target) -> Placed:
    # Qiskit's translator knows no way into RY and RZ alone, so U stands in and is spelled out.
    spell_out = TILTING.intersection(target.operation_names) == {"ry"}
    if spell_out:
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(GATES["u"])
    # Higher levels approximate small rotations, and change the amount of noise.
    result = generate_preset_pass_manager(
        1, target=target, initial_layout=list(range(circuit.num_qubits)), seed_transpiler=0
    ).run(circuit)
    placed = Placed.of(result, circuit.num_qubits)
    if not spell_out:
        return placed
    spelled = result.copy_empty_like()
    for item in result.data:
        if item.name == "u":
            theta, phi, lam = item.params
            spelled.rz(lam, item.qubits)
            spelled.ry(theta, item.qubits)
            spelled.rz(phi, item.qubits)
        else:
            spelled.append(item)
    return Placed(spelled, placed.final)
