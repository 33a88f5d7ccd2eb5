"""The gates and couplings of a device, as a transpiler target."""

from collections.abc import Collection, Sequence

from qiskit.circuit import Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import CouplingMap, Target

GATES = {n: op for n, op in get_standard_gate_name_mapping().items() if isinstance(op, Gate)}
# With RZ, any one of these makes every one-qubit gate.
TILTING = {"h", "r", "rx", "ry", "sx", "sxdg", "u", "u2", "u3"}


def entangling(names: Collection[str]) -> set[str]:
    """Those of the names that are two-qubit gates which can entangle."""
    return {name for name in names if name in GATES and GATES[name].num_qubits == 2} - {"swap"}


def vendor_gates(target: Target) -> set[str]:
    """The gates of a target that turns its qubits with none of Qiskit's, as IonQ's native one."""
    if TILTING.intersection(target.operation_names):
        return set()
    names = set(target.operation_names) - set(GATES)
    return {name for name in names if isinstance(target.operation_from_name(name), Gate)}


def tilting(target: Target) -> set[str]:
    """The names of which a qubit needs one to leave |0⟩."""
    return vendor_gates(target) or TILTING


def bounded_gates(target: Target) -> set[str]:
    """The gates that take only some angles, as IBM's fractional RZZ."""
    return {name for name in target.operation_names if target.gate_has_angle_bounds(name)}


def _noisy_basis(offered: Collection[str], noisy: Collection[str]) -> list[str]:
    """The gates to decompose into. Where a noisy gate can do a job, no noiseless one may."""
    one = {name for name in offered if name in GATES and GATES[name].num_qubits == 1}
    if one & set(noisy) & TILTING:
        one = one & set(noisy) | ({"rz"} if "rz" in one else one & {"p", "u1"})
    return sorted(one | (entangling(noisy) or entangling(offered)))


def has_pairs(target: Target) -> bool:
    return any(len(qubits or ()) == 2 for qubits in target.qargs or ())


def target_from_names(
    offered: Collection[str], noisy: Collection[str], pairs: Sequence[Sequence[int]], width: int
) -> Target:
    """A target on the directed `pairs`, or without any, on `width` qubits that are all coupled."""
    return Target.from_configuration(
        [*_noisy_basis({*offered, *noisy}, noisy), "measure"],
        num_qubits=None if pairs else width,
        coupling_map=CouplingMap(list(pairs)) if pairs else None,
    )


def restrict(
    target: Target,
    qubits: Sequence[int],
    without: Collection[tuple[str, tuple[int, ...] | None]] = (),
) -> Target:
    """The part of `target` on `qubits`, renumbered from 0 in that order, `without` some gates."""
    local = {physical: position for position, physical in enumerate(qubits)}
    properties = target.qubit_properties and [target.qubit_properties[q] for q in qubits]
    patch = Target(num_qubits=len(qubits), dt=target.dt, qubit_properties=properties or None)
    for name, places in target.items():
        operation = target.operation_from_name(name)
        if not (isinstance(operation, Gate) or name == "measure"):
            continue
        if None in places:
            if operation.num_qubits <= len(qubits) and (name, None) not in without:
                patch.add_instruction(operation, name=name)
        elif inside := {
            tuple(local[q] for q in place): details
            for place, details in places.items()
            if all(q in local for q in place) and (name, place) not in without
        }:
            patch.add_instruction(operation, inside, name=name)
    return patch
