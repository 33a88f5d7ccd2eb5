"""The gates and couplings of a device, and the patch of it that a circuit will use."""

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


def _noisy_basis(offered: Collection[str], noisy: Collection[str]) -> list[str]:
    """The gates to decompose into. Where a noisy gate can do a job, no noiseless one may."""
    one, two = ({n for n in offered if n in _GATES and _GATES[n].num_qubits == k} for k in (1, 2))
    if one & set(noisy) & _TILTING:
        one = one & set(noisy) | ({"rz"} if "rz" in one else one & {"p", "u1"})
    if two & set(noisy) - {"swap"}:
        two &= set(noisy)
    return sorted(one | two)


def _noisy_pairs(model: NoiseModel) -> CouplingMap | None:
    """The coupling map of a model taken from a backend, which has no noise on other pairs."""
    pairs = []
    for error in model.to_dict()["errors"]:
        if (gate := _GATES.get(error["operations"][0])) and gate.num_qubits == 2:
            if "gate_qubits" not in error:
                return None
            pairs += error["gate_qubits"]
    return CouplingMap(sorted(set(map(tuple, pairs)))) if pairs else None


def _has_pairs(target: Target) -> bool:
    return any(len(qubits or ()) == 2 for qubits in target.qargs or ())


def target_of(source: NoiseModel | BackendV2, width: int) -> Target:
    """What circuits of `width` qubits must be transpiled to, for the noise to reach them."""
    if isinstance(source, NoiseModel):
        offered, noisy, coupling = (
            source.basis_gates,
            source.noise_instructions,
            _noisy_pairs(source),
        )
        # Errors on a few chosen pairs describe those pairs, not a device.
        if coupling and max(map(len, _components(coupling))) < width:
            coupling = None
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


def _components(coupling: CouplingMap) -> list[list[int]]:
    return [part.graph.nodes() for part in coupling.connected_components()]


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


def choose_qubits(target: Target, n_register_qubits: int, width: int) -> list[int]:
    """Connected qubits: a line with low error rates for the registers, then its neighbours."""
    coupling = target.build_coupling_map()
    if coupling is None:
        return list(range(width))
    line = QuantumCircuit(n_register_qubits)
    for qubit in range(1, n_register_qubits):
        line.cx(qubit - 1, qubit)
    line.measure_all()
    placed = generate_preset_pass_manager(1, target=target, seed_transpiler=0).run(line)
    wanted = placed.layout.initial_index_layout(filter_ancillas=True)
    graph = coupling.graph
    chosen = wanted[:1]
    # Where the device holds no such line, this keeps as much of it as stays connected.
    while len(chosen) < width:
        near = [n for q in reversed(chosen) for n in sorted(graph.neighbors_undirected(q))]
        free = [q for q in [*wanted, *near] if q in near and q not in chosen]
        if not free:
            raise ValueError(f"The circuit needs {width} connected qubits, which the device lacks.")
        chosen.append(free[0])
    return chosen
