"""Users' own circuits as preparations: a feature map, or a circuit for each row."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Barrier, Delay, ParameterVector, Reset
from qiskit.circuit import Gate as QiskitGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, DensityMatrix, Operator, Statevector

from ...maths.encoding import Encoder, columns_of
from ...maths.linalg import distinct_rows, matmul
from ...maths.memory import require_memory
from ...maths.states import without_phase
from ..gates import AMPLITUDES, DELAYS, GATE_NAMES, STANDARD_GATES, Angle, Gate, GateList
from .formulas import evaluate, feature_names, readable
from .translation import has_matrix, holds_amplitudes, listed_gates, unit_vectors, without_layout
from .vectors import plan_preparation


class _UsersGates:
    """A preparation that runs a list of gates as it is."""

    gates: GateList
    is_mixed = False

    @property
    def n_qubits(self) -> int:
        return self.gates.n_qubits

    @property
    def levels(self) -> int:
        return 2**self.n_qubits

    @property
    def is_real(self) -> bool:
        return self.gates.is_real

    def template(self, n_copies: int) -> QuantumCircuit:
        return self.gates.template(n_copies)


# --------------------------------------------------------------------------------------------------
# A Qiskit feature map: the exact path's encoding, and the simulated path's preparation.


def _values(angles: Sequence[Angle], features: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """Each angle for each row, shape (rows, angles)."""
    values = np.empty((len(angles), len(inputs)))
    for column, angle in zip(values, angles, strict=True):
        column[:] = evaluate(str(angle), features)
        if not np.isfinite(column).all():
            row = inputs[np.isfinite(column).argmin()].tolist()
            raise ValueError(
                f"The feature map's angle {readable(str(angle))} has no value at x = {row}."
            )
    return values.T


@dataclass(frozen=True)
class FeatureMap(_UsersGates):
    """Gates whose angles are formulas of the features. Its inputs are rows of features."""

    listed: GateList
    n_features: int

    @classmethod
    def of(cls, circuit: QuantumCircuit) -> Self:
        """Feature k drives `circuit.parameters[k]`."""
        if not circuit.num_parameters:
            raise ValueError("A feature map needs one parameter for each feature, and has none.")
        width, gates = listed_gates(circuit, feature_names(circuit.parameters))
        return cls(GateList(width, tuple(gates)), circuit.num_parameters)

    @cached_property
    def gates(self) -> GateList:  # type: ignore[override]
        """With a tree for each set of amplitudes. Its angles count as further features."""
        further = (f"x{k}" for k in count(self.n_features))
        gates: list[Gate] = []
        for gate in self.listed.gates:
            if gate.name == AMPLITUDES:
                gates += plan_preparation(len(gate.angles)).gates_on(gate.qubits, further)
            else:
                gates.append(gate)
        return GateList(self.listed.n_qubits, tuple(gates))

    def angles(self, inputs: np.ndarray) -> np.ndarray:
        features = list(inputs.T)
        for gate in self.listed.gates:
            if gate.name == AMPLITUDES:
                states = unit_vectors(_values(gate.angles, features, inputs))
                features += list(plan_preparation(len(gate.angles)).angles(states).T)
        return _values(self.gates.formulas, features, inputs)

    def circuit(self) -> QuantumCircuit:
        """The map as Qiskit's circuit again, with the parameters x[0], x[1], …"""
        features = list(ParameterVector("x", self.n_features))
        circuit = self.listed.circuit([evaluate(each, features) for each in self.listed.formulas])
        # A feature that drives no gate must keep its place among the parameters.
        circuit.global_phase = sum(set(features).difference(circuit.parameters))
        return circuit


@dataclass(frozen=True)
class MappedEncoder:
    """Rows are scaled, and then drive a feature map. Of `scaling` only the scaling is used."""

    scaling: Encoder
    feature_map: FeatureMap

    @property
    def levels(self) -> int:
        return self.feature_map.levels

    def features(self, X: np.ndarray) -> np.ndarray:
        return self.scaling.centred(columns_of(X)).T * self.scaling.gain

    def __call__(self, X: np.ndarray) -> np.ndarray:
        angles = self.feature_map.angles(self.features(X))
        return without_phase(self.feature_map.gates.states(angles))


def mapped_encoder(circuit: QuantumCircuit, scaling: Encoder, X: np.ndarray) -> MappedEncoder:
    """The encoder of `circuit`, which must have a parameter for each scaled feature of X."""
    encoder = MappedEncoder(scaling, FeatureMap.of(circuit))
    [row] = encoder.features(X[:1])
    if len(row) != circuit.num_parameters:
        raise ValueError(
            f"The feature map has {circuit.num_parameters} parameters, but the rows have "
            f"{len(row)} features. It needs one for each: n_components can reduce the features."
        )
    return encoder


# --------------------------------------------------------------------------------------------------
# Rows that are circuits without parameters: as gates where they can be, and else as states.

_NO_GATE = -1
_UNITARY = (QiskitGate, Clifford, AnnotatedOperation)
# Up to this width Qiskit applies an operation's matrix sooner than we find its gates.
_WIDEST_FOR_MATRICES = 8


def _operations(circuit: QuantumCircuit, qubits: Sequence[int]) -> Iterator[tuple[Any, list[int]]]:
    """What acts on the qubits. Whatever could hide a reset or a wide matrix is opened."""
    place = dict(zip(circuit.qubits, qubits, strict=True))
    for item in circuit.data:
        operation, own = item.operation, [place[qubit] for qubit in item.qubits]
        is_whole = has_matrix(operation) or holds_amplitudes(operation)
        if not is_whole and getattr(operation, "definition", None) is not None:
            yield from _operations(operation.definition, own)
        elif own and not isinstance(operation, Barrier):
            yield operation, own


def _evolved(circuit: QuantumCircuit) -> Statevector | DensityMatrix:
    """`Statevector` draws a reset's outcome at random, and `DensityMatrix` initializes inexactly.

    So the state is a vector for as long as it is sure to be pure.
    """

    def require_room(n_qubits: int) -> None:
        job = f"The state of {circuit.num_qubits} qubits"
        require_memory(64 * 2**n_qubits, job, "Use fewer qubits.")

    require_room(circuit.num_qubits)
    state, used = Statevector.from_int(0, (2,) * circuit.num_qubits), set[int]()
    for operation, qubits in _operations(circuit, range(circuit.num_qubits)):
        resets = isinstance(operation, Reset) or holds_amplitudes(operation)
        if isinstance(operation, Delay):
            continue
        if used.intersection(qubits) if resets else not isinstance(operation, _UNITARY):
            require_room(2 * circuit.num_qubits)
            state = DensityMatrix(state).reset(qubits) if resets else DensityMatrix(state)
        if holds_amplitudes(operation):
            state = _initialized(state, operation.params, qubits)
        elif not resets:
            require_room(2 * len(qubits))
            state = state.evolve(
                Operator(operation) if has_matrix(operation) else operation, qubits
            )
        used.update(() if isinstance(operation, Reset) else qubits)
    return state


def _initialized(state: Any, amplitudes: Sequence[Any], qubits: list[int]) -> Any:
    """`state` with these qubits taken from |0…0⟩ to the amplitudes."""
    [vector] = unit_vectors(np.array([list(map(complex, amplitudes))]))
    if qubits == list(range(state.num_qubits)):
        return Statevector(vector)
    return state.evolve(Operator(np.outer(vector, np.eye(1, len(vector)))), qubits)


def require_state(circuit: QuantumCircuit, index: int) -> None:
    if circuit.num_parameters or any(item.clbits for item in circuit.data):
        fault = "has unbound parameters" if circuit.num_parameters else "measures its qubits"
        raise ValueError(f"Row {index} is a circuit that {fault}, and so is no state.")


def state_of(circuit: QuantumCircuit, index: int) -> np.ndarray:
    """The vector or density matrix of row `index`, from `qiskit.quantum_info` and not our gates."""
    require_state(circuit, index)
    circuit, width = without_layout(circuit)
    try:
        state = _evolved(circuit).data
    except QiskitError as error:
        raise ValueError(f"Row {index} is a circuit without a state: {error.message}") from error
    levels, others = 2**width, 2 ** (circuit.num_qubits - width)
    if state.ndim == 2:
        return np.einsum("aiaj->ij", state.reshape(others, levels, others, levels))
    branches = state.reshape(others, levels)
    # Routing leaves its ancillas in |0⟩, unless gates were added afterwards.
    is_pure = np.abs(branches[1:]).max(initial=0) < 1e-9
    return branches[0] if is_pure else matmul(branches.T, branches.conj())


@dataclass(frozen=True)
class CircuitShape(_UsersGates):
    """The gates and delays that some rows share. Every angle varies."""

    gates: GateList

    def angles(self, inputs: np.ndarray) -> np.ndarray:
        if not isinstance(inputs, CircuitRows) or [s for _, s in inputs.by_shape()] != [self]:
            raise ValueError(
                "This step runs one template, so its rows must be circuits with the same gates and "
                "delays as the first training row, and only other angles. Or give all rows as "
                "states."
            )
        return inputs.angles_for(self)


class CircuitRows(np.ndarray):
    """Circuits as a table of numbers, so that they are picked, merged and hashed like other rows.

    Its shape is (rows, gates, 2, 4). A gate's first line is what rows must share to run in one
    template: its code, and its qubits or a delay's qubit and length. Its second line has the width
    of the register, and three angles.
    """

    @classmethod
    def of(cls, width: int, lists: Sequence[Sequence[Gate]]) -> Self:
        table = np.zeros((len(lists), max(1, *map(len, lists)), 2, 4))
        table[:, :, 0, 0], table[:, :, 1, 0] = _NO_GATE, width
        for row, gates in zip(table, lists, strict=True):
            for (head, tail), (name, qubits, angles) in zip(row, gates, strict=False):
                shared, own = (qubits + angles, ()) if name in DELAYS.values() else (qubits, angles)
                head[: 1 + len(shared)] = GATE_NAMES.index(name), *shared
                tail[1 : 1 + len(own)] = own
        if (wrong := ~np.isfinite(table).all(axis=(1, 2, 3))).any():
            raise ValueError(
                f"Row {wrong.argmax()} is no state: it has an angle of NaN or infinity."
            )
        return table.view(cls)

    @property
    def levels(self) -> int:
        return 2 ** int(self[0, 0, 1, 0])

    def _shape_of(self, row: int) -> CircuitShape:
        gates = []
        for position, (code, *shared) in enumerate(self[row, :, 0].tolist()):
            if code == _NO_GATE:
                break
            if (name := GATE_NAMES[int(code)]) in DELAYS.values():
                gates.append(Gate(name, (int(shared[0]),), (shared[1],)))
            else:
                like = STANDARD_GATES[name]
                angles = tuple(f"x{3 * position + k}" for k in range(len(like.params)))
                gates.append(Gate(name, tuple(map(int, shared[: like.num_qubits])), angles))
        return CircuitShape(GateList(int(self[row, 0, 1, 0]), tuple(gates)))

    def by_shape(self) -> list[tuple[np.ndarray, CircuitShape]]:
        """The rows of each shape, and that shape."""
        shapes, index = distinct_rows(np.asarray(self)[:, :, 0])
        groups = [np.flatnonzero(index == number) for number in range(len(shapes))]
        return [(rows, self._shape_of(rows[0])) for rows in groups]

    def angles_for(self, shape: CircuitShape, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        columns = [int(formula[1:]) for formula in shape.gates.formulas]
        angles = np.asarray(self)[rows, :, 1, 1:]
        return angles.reshape(len(angles), -1)[:, columns]

    def states(self) -> np.ndarray:
        """Each row's state vector."""
        job = f"Holding {len(self):,} states of {self.levels:,} amplitudes"
        require_memory(48 * len(self) * self.levels, job, "Use fewer qubits or rows.")
        states = np.empty((len(self), self.levels), dtype=complex)
        for rows, shape in self.by_shape():
            states[rows] = shape.gates.states(self.angles_for(shape, rows))
        return without_phase(states)

    def circuits(self) -> list[QuantumCircuit]:
        """The rows as Qiskit's circuits again."""
        found = {
            row: shape.gates.circuit(angles)
            for rows, shape in self.by_shape()
            for row, angles in zip(
                rows.tolist(), self.angles_for(shape, rows).tolist(), strict=True
            )
        }
        return [found[row] for row in range(len(self))]


def _suits_states(circuits: Sequence[QuantumCircuit], *, on_aer: bool) -> bool:
    """Whether states serve better than gates, even where there are exact ones."""
    if on_aer:
        # A bare vector is best left to the tree that is made for the device's couplings.
        return all(len(c.data) == 1 and holds_amplitudes(c.data[0].operation) for c in circuits)
    others = [item.operation for c in circuits for item in c.data if not item.is_standard_gate()]
    if any(map(holds_amplitudes, others)):
        return True
    is_narrow = circuits[0].num_qubits <= _WIDEST_FOR_MATRICES
    return is_narrow and not all(isinstance(operation, Barrier | Delay) for operation in others)


def circuit_rows(circuits: Sequence[QuantumCircuit], *, on_aer: bool) -> CircuitRows | None:
    """The circuits as gates, or None if they are to be taken as states."""
    if any(c.num_parameters for c in circuits) or _suits_states(circuits, on_aer=on_aer):
        return None
    try:
        widths, lists = zip(*(listed_gates(circuit, {}) for circuit in circuits), strict=True)
    except ValueError as error:
        operations = (op for c in circuits for op, _ in _operations(c, range(c.num_qubits)))
        if on_aer and any(isinstance(operation, Delay) for operation in operations):
            message = f"The rows are taken as states, so their delays have no effect. {error}"
            warnings.warn(message, stacklevel=2)
        return None
    return CircuitRows.of(widths[0], lists) if len(set(widths)) == 1 else None
