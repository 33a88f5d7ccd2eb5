"""A user's circuit as plain gates that make exactly the state that Qiskit gives it.

Qiskit takes an operation's matrix where it has one, and only otherwise its definition. The two can
differ: the definition of an evolution is a Trotter step, and that of a unitary is approximate. So
each kind of operation has its own exact way into gates.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlModifier,
    Delay,
    Operation,
    Parameter,
    PowerModifier,
    Reset,
)
from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit.library import (
    HamiltonianGate,
    Initialize,
    PauliEvolutionGate,
    PauliGate,
    PauliProductRotationGate,
    PermutationGate,
    PhaseGate,
    QFTGate,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, SparseObservable, SparsePauliOp
from qiskit.synthesis import synth_permutation_basic
from qiskit.utils import apply_prefix

from ...maths.linalg import real_if_close
from ..gates import (
    AMPLITUDES,
    DELAYS,
    GATE_NAMES,
    RAW_FEATURES,
    STANDARD_GATES,
    WITHOUT_EFFECT,
    Angle,
    Gate,
)
from ..synthesis.blocks import multiplexed, shannon_factors
from .formulas import angle_of, times, varies
from .vectors import plan_preparation

Names = Mapping[Parameter, Angle]
Qubits = tuple[int, ...]
Gates = Iterator[Gate]

# A matrix takes about 4^qubits gates.
_WIDEST_MATRIX = 6
_SAME_MATRIX = 1e-12
# They have a matrix, which their definition equals by construction.
_EXACTLY_DEFINED = (PauliGate, PauliProductRotationGate, QFTGate)
_TIME = Parameter("time")
# It shows once an operation is controlled, so it is carried to the end.
_PHASE = "global_phase"


def without_layout(circuit: QuantumCircuit) -> tuple[QuantumCircuit, int]:
    """A transpiled circuit with its qubits in their first order, and how many those were.

    All wires start in |0⟩, so naming each after the qubit that ends on it undoes the layout. The
    ancillas that routing passes through come last, and idle ones are left out.
    """
    if circuit.layout is None:
        return circuit, circuit.num_qubits
    own = [circuit.qubits[position] for position in circuit.layout.final_index_layout()]
    acting = (item for item in circuit.data if not isinstance(item.operation, Barrier | Delay))
    wires = list(dict.fromkeys([*own, *(qubit for item in acting for qubit in item.qubits)]))
    plain = QuantumCircuit(wires, circuit.clbits, global_phase=circuit.global_phase)
    for item in circuit.data:
        if len(kept := [qubit for qubit in item.qubits if qubit in wires]) == len(item.qubits):
            plain.append(item, copy=False)
        elif kept:
            plain.barrier(kept)
    return plain, len(own)


def listed_gates(circuit: QuantumCircuit, names: Names) -> tuple[int, list[Gate]]:
    """The number of qubits, and the gates. Where none can be exact, it raises ValueError."""
    circuit, width = without_layout(circuit)
    if circuit.num_qubits > width:
        raise ValueError(
            "The circuit was transpiled with routes through other qubits than its own. "
            "Pass it as it was before transpiling."
        )
    gates, used = [], set[int]()
    for gate in _of_circuit(circuit, tuple(range(width)), names):
        if gate.name in ("reset", AMPLITUDES) and used.intersection(gate.qubits):
            raise ValueError(
                "The circuit resets or initializes a qubit that it has used, which no gates can "
                "do. Bind each row, and pass those circuits with encoding='precomputed'."
            )
        if gate.name not in ("reset", _PHASE):
            gates.append(gate)
            used.update(() if gate.name in WITHOUT_EFFECT else gate.qubits)
    return width, gates


def _of_circuit(circuit: QuantumCircuit, qubits: Qubits, names: Names) -> Gates:
    place = dict(zip(circuit.qubits, qubits, strict=True))
    yield Gate(_PHASE, (), (angle_of(circuit.global_phase, names),))
    for item in circuit.data:
        own = tuple(place[qubit] for qubit in item.qubits)
        if item.is_standard_gate():
            yield from _standard(item.name, own, [angle_of(p, names) for p in item.params])
        else:
            yield from _of_operation(item.operation, own, names)


def _standard(name: str, qubits: Qubits, angles: Sequence[Angle]) -> Gates:
    """Formulas meet here and not in Qiskit, whose time to substitute doubles with each term."""
    if name in GATE_NAMES or name == _PHASE:
        yield Gate(name, qubits, tuple(angles))
    else:
        like = STANDARD_GATES[name]
        yield from _of_circuit(like.definition, qubits, dict(zip(like.params, angles, strict=True)))


def _of_alone(operation: Operation, qubits: Qubits, names: Names) -> Gates:
    holder = QuantumCircuit(len(qubits))
    holder.append(operation, holder.qubits, copy=False)
    return _of_circuit(holder, qubits, names)


def _of_operation(operation: Any, qubits: Qubits, names: Names) -> Gates:
    if isinstance(operation, Barrier | Reset):
        # A barrier keeps the transpiler from merging gates, each of which has its own noise.
        yield from (Gate(operation.name, (qubit,), ()) for qubit in qubits)
    elif isinstance(operation, Delay):
        yield _delay(operation, qubits)
    elif holds_amplitudes(operation):
        yield from _amplitudes(operation, qubits, names)
    elif isinstance(operation, PauliEvolutionGate | HamiltonianGate):
        yield from _evolution(operation, qubits, names)
    elif isinstance(operation, AnnotatedOperation):
        yield from _annotated(operation, qubits, names)
    elif isinstance(operation, PermutationGate):
        yield from _of_circuit(synth_permutation_basic(operation.pattern), qubits, names)
    elif isinstance(operation, Clifford):
        yield from _of_circuit(operation.to_circuit(), qubits, names)
    else:
        yield from _defined(operation, qubits, names)


def _delay(delay: Delay, qubits: Qubits) -> Gate:
    if delay.unit == "expr" or varies(delay.duration):
        raise ValueError(
            "The circuit has a delay without a fixed length. Bind each row, and pass those "
            "circuits with encoding='precomputed'."
        )
    length = float(delay.duration)
    if delay.unit == "dt":
        return Gate(DELAYS["dt"], qubits, (length,))
    return Gate(DELAYS["s"], qubits, (float(apply_prefix(length, delay.unit)),))


def holds_amplitudes(operation: Operation) -> bool:
    """Whether it sets qubits to the vector of its parameters, and not to a label or a number."""
    if isinstance(operation, Initialize):
        return len(operation.params) > 1 and not isinstance(operation.params[0], str)
    return bool(operation.name == RAW_FEATURES)


def unit_vectors(amplitudes: np.ndarray) -> np.ndarray:
    largest = np.abs(amplitudes).max(axis=1, keepdims=True)
    if not (np.isfinite(largest) & (largest > 0)).all():
        raise ValueError("A row's amplitudes are all zero or not finite, and so are no state.")
    scaled = amplitudes / largest
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)


def _amplitudes(operation: Any, qubits: Qubits, names: Names) -> Gates:
    """Qiskit's definition is wrong for amplitudes that nearly vanish, so our tree stands in."""
    if any(map(varies, operation.params)):
        yield Gate(AMPLITUDES, qubits, tuple(angle_of(p, names) for p in operation.params))
        return
    state = real_if_close(unit_vectors(np.array([list(map(complex, operation.params))])))
    tree = plan_preparation(state.size, complex_amplitudes=np.iscomplexobj(state))
    yield from (Gate("reset", (qubit,), ()) for qubit in qubits)
    yield from tree.gates_on(qubits, iter(tree.angles(state)[0].tolist()))


def _evolution(gate: PauliEvolutionGate | HamiltonianGate, qubits: Qubits, names: Names) -> Gates:
    """exp(−itH): term by term if they commute, and otherwise as phases in H's eigenbasis."""
    time = angle_of(gate.params[-1], names)
    if isinstance(gate, HamiltonianGate):
        matrix = gate.params[0]
    else:
        parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
        terms = SparsePauliOp.sum(
            [
                SparsePauliOp.from_sparse_observable(p) if isinstance(p, SparseObservable) else p
                for p in parts
            ]
        )
        if all(terms.paulis.commutes(pauli).all() for pauli in terms.paulis):
            # Its own synthesis may be a random or truncated one. The default is a plain product.
            product = PauliEvolutionGate(gate.operator, _TIME).definition
            yield from _of_circuit(product, qubits, {_TIME: time})
            return
        _require_narrow(gate, "an evolution whose terms do not commute")
        matrix = terms.to_matrix()
    _require_narrow(gate, "an evolution under a matrix")
    energies, basis = np.linalg.eigh(matrix)
    yield from _unitary(basis.conj().T, qubits)
    for name, own, factors in _diagonal(-energies, qubits):
        yield Gate(name, own, tuple(times(time, float(factor)) for factor in factors))
    yield from _unitary(basis, qubits)


def _require_narrow(operation: Operation, what: str) -> None:
    if operation.num_qubits > _WIDEST_MATRIX:
        raise ValueError(
            f"The circuit holds {what} on {operation.num_qubits} qubits, and exact gates for that "
            f"are made on up to {_WIDEST_MATRIX}. To use Qiskit's approximate gates, pass "
            "circuit.decompose(). For the exact states, bind each row, and pass those circuits "
            "with encoding='precomputed'."
        )


def _annotated(operation: AnnotatedOperation, qubits: Qubits, names: Names) -> Gates:
    """The last modifier, applied to each gate of what the others make."""
    *others, last = operation.modifiers or [PowerModifier(1)]
    inner = AnnotatedOperation(operation.base_op, others) if others else operation.base_op
    if isinstance(last, ControlModifier):
        controls, targets = qubits[: last.num_ctrl_qubits], qubits[last.num_ctrl_qubits :]
        flips = [Gate("x", (q,), ()) for k, q in enumerate(controls) if ~last.ctrl_state >> k & 1]
        yield from flips
        for gate in _of_alone(inner, targets, names):
            yield from _modified(gate, controls)
        yield from flips
        return
    power = last.power if isinstance(last, PowerModifier) else -1
    if power != int(power):
        if any(map(varies, operation.params)):
            raise ValueError(
                f"The circuit holds a gate with parameters to the power {power}, which has no "
                "exact gates. Bind each row, and pass those circuits with encoding='precomputed'."
            )
        _require_narrow(operation, "a fractional power")
        yield from _unitary(Operator(operation).data, qubits)
        return
    gates = list(_of_alone(inner, qubits, names))
    if power < 0:
        gates = [part for gate in reversed(gates) for part in _modified(gate, None)]
    yield from gates * abs(int(power))


def _modified(gate: Gate, controls: Qubits | None) -> Gates:
    """The gate under these controls, or with None its inverse."""
    if gate.name in WITHOUT_EFFECT or controls == ():
        return iter([gate])
    if gate.name in ("reset", AMPLITUDES):
        raise ValueError("The circuit controls or inverts a reset, which is no gate.")
    like = STANDARD_GATES[gate.name]
    names = dict(zip(like.params, gate.angles, strict=True))
    if controls is None:
        return _of_alone(like.inverse(), gate.qubits, names)
    qubits = controls + gate.qubits
    if gate.name == _PHASE:
        if gate.angles == (0,):
            return iter([])
        like = PhaseGate(*like.params)
    if count := len(qubits) - like.num_qubits:
        like = like.control(count, annotated=False)
    return _of_alone(like, qubits, names)


def has_matrix(operation: Operation) -> bool:
    own = getattr(type(operation), "to_matrix", QiskitGate.to_matrix) is not QiskitGate.to_matrix
    return own or hasattr(operation, "__array__")


def _defined(operation: Any, qubits: Qubits, names: Names) -> Gates:
    """Any other operation: by its definition, unless it has a matrix that says otherwise."""
    is_trusted = isinstance(operation, _EXACTLY_DEFINED) or not has_matrix(operation)
    if not is_trusted:
        _require_narrow(operation, f"the matrix {operation.name!r}")
    try:
        definition = getattr(operation, "definition", None)
    except QiskitError:
        definition = None
    if definition is not None and (is_trusted or _is_exact(operation, definition)):
        return _of_circuit(definition, qubits, names)
    if is_trusted:
        raise ValueError(f"The circuit holds {operation.name!r}, which is not made of gates.")
    if any(map(varies, operation.params)):
        raise ValueError(
            f"The circuit holds {operation.name!r}, whose matrix no gates with parameters match. "
            "Bind each row, and pass those circuits with encoding='precomputed'."
        )
    return _unitary(Operator(operation).data, qubits)


def _is_exact(operation: Any, definition: QuantumCircuit) -> bool:
    """Whether the whole matrices agree. Analytic functions that differ do so at a random point."""
    holder = QuantumCircuit(operation.num_qubits)
    holder.append(operation, holder.qubits)
    points = np.random.default_rng(0).uniform(0.1, 0.9, (3, holder.num_parameters))
    for point in points[: 3 if holder.num_parameters else 1]:
        values = dict(zip(holder.parameters, point, strict=True))
        pair = (each.assign_parameters(values, strict=False) for each in (holder, definition))
        if not np.abs(np.subtract(*(Operator(each).data for each in pair))).max() <= _SAME_MATRIX:
            return False
    return True


def _diagonal(phases: np.ndarray, qubits: Qubits) -> Gates:
    """diag(exp(i·phases)), with angles that are linear in the phases."""
    for count in range(len(qubits), 0, -1):
        low, high = phases.reshape(2, -1)
        yield from multiplexed("rz", high - low, qubits[:count])
        phases = (low + high) / 2
    yield Gate(_PHASE, (), (float(phases[0]),))


def _unitary(matrix: np.ndarray, qubits: Qubits) -> Gates:
    """The quantum Shannon decomposition, down to single qubits and with its global phase."""
    if len(qubits) == 1:
        phase = np.angle(np.linalg.det(matrix)) / 2
        top, bottom = matrix[:, 0] * np.exp(-1j * phase)
        first, second = float(np.angle(top)), float(np.angle(bottom))
        tilt = 2 * float(np.arctan2(abs(bottom), abs(top)))
        yield Gate("u", qubits, (tilt, second - first, -second - first))
        yield Gate(_PHASE, (), (float(phase) + first,))
        return
    for factor in shannon_factors(matrix, qubits):
        yield from factor if isinstance(factor, tuple) else _unitary(factor, qubits[:-1])
