"""The gates and couplings of a device, as a transpiler target."""

from collections.abc import Collection, Sequence

from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.transpiler import CouplingMap, Target, generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

_GATES = {n: op for n, op in get_standard_gate_name_mapping().items() if isinstance(op, Gate)}
# With RZ, any one of these makes every one-qubit gate.
_TILTING = {"h", "r", "rx", "ry", "sx", "sxdg", "u", "u2", "u3"}


def entangling(names: Collection[str]) -> set[str]:
    """Those of the names that are two-qubit gates which can entangle."""
    return {name for name in names if name in _GATES and _GATES[name].num_qubits == 2} - {"swap"}


def _noisy_basis(offered: Collection[str], noisy: Collection[str]) -> list[str]:
    """The gates to decompose into. Where a noisy gate can do a job, no noiseless one may."""
    one = {name for name in offered if name in _GATES and _GATES[name].num_qubits == 1}
    if one & set(noisy) & _TILTING:
        one = one & set(noisy) | ({"rz"} if "rz" in one else one & {"p", "u1"})
    return sorted(one | (entangling(noisy) or entangling(offered)))


def _coupling_of(model: NoiseModel, width: int) -> CouplingMap | None:
    """The coupling map of a model taken from a backend, which has no noise on other pairs."""
    pairs = []
    read: set[int] = set()
    for error in model.to_dict()["errors"]:
        places = error.get("gate_qubits")
        if error["type"] == "roerror":
            read.update(*places or ())
        elif (gate := _GATES.get(error["operations"][0])) and gate.num_qubits == 2:
            if places is None:
                return None
            pairs += places
    if not pairs:
        return None
    coupling = CouplingMap(sorted(set(map(tuple, pairs))))
    # Errors on a few chosen pairs describe those pairs. With their own readouts, they are a device.
    fits = max(part.size() for part in coupling.connected_components()) >= width
    return coupling if fits or read.issuperset(coupling.physical_qubits) else None


def _has_pairs(target: Target) -> bool:
    return any(len(qubits or ()) == 2 for qubits in target.qargs or ())


def target_of(source: NoiseModel | BackendV2, width: int) -> Target:
    """What circuits of `width` qubits must be transpiled to, for the noise to reach them."""
    if isinstance(source, NoiseModel):
        offered, noisy = source.basis_gates, source.noise_instructions
        coupling = _coupling_of(source, width)
    elif isinstance(source, AerSimulator) and not _has_pairs(source.target):
        model, configuration = source.options.noise_model, source.configuration()
        if model and not configuration.coupling_map:
            return target_of(model, width)
        offered, noisy = configuration.basis_gates, model.noise_instructions if model else ()
        coupling = configuration.coupling_map and CouplingMap(list(configuration.coupling_map))
    else:
        return source.target
    return Target.from_configuration(
        [*_noisy_basis({*offered, *noisy}, noisy), "measure"],
        num_qubits=None if coupling else width,
        coupling_map=coupling or None,
    )


def restrict(target: Target, qubits: Sequence[int]) -> Target:
    """The part of `target` on `qubits`, which are renumbered from 0 in that order."""
    local = {physical: position for position, physical in enumerate(qubits)}
    properties = target.qubit_properties and [target.qubit_properties[q] for q in qubits]
    patch = Target(num_qubits=len(qubits), dt=target.dt, qubit_properties=properties or None)
    for name, places in target.items():
        operation = target.operation_from_name(name)
        if not (isinstance(operation, Gate) or name == "measure"):
            continue
        if None in places:
            if operation.num_qubits <= len(qubits):
                patch.add_instruction(operation, name=name)
        elif inside := {
            tuple(local[q] for q in place): details
            for place, details in places.items()
            if all(q in local for q in place)
        }:
            patch.add_instruction(operation, inside, name=name)
    return patch


def transpile_in_place(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """`circuit` in the target's gates, with qubit i starting on its qubit i."""
    # Qiskit's translator knows no way into RY and RZ alone, so U stands in and is spelled out.
    spell_out = _TILTING.intersection(target.operation_names) == {"ry"}
    if spell_out:
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(_GATES["u"])
    # Higher levels approximate small rotations, and change the amount of noise.
    result = generate_preset_pass_manager(
        1, target=target, initial_layout=list(range(circuit.num_qubits)), seed_transpiler=0
    ).run(circuit)
    if not spell_out:
        return result
    spelled = result.copy_empty_like()
    for item in result.data:
        if item.name == "u":
            theta, phi, lam = item.params
            spelled.rz(lam, item.qubits)
            spelled.ry(theta, item.qubits)
            spelled.rz(phi, item.qubits)
        else:
            spelled.append(item)
    return spelled
