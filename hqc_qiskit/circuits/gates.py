"""The list of gates that every circuit here is held in, and the simulator that runs it.

The simulator makes state vectors in batches. It has two loops: `evolve` sends many states through
the same gates, and `GateList.states` gives each state its own angles.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import islice, product
from typing import Any, NamedTuple, Self

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister, qpy
from qiskit.circuit import Barrier, Delay, Instruction, ParameterVector
from qiskit.circuit.library import Initialize, get_standard_gate_name_mapping
from qiskit.quantum_info import Operator

from ..maths.linalg import matmul
from ..maths.memory import CACHED_NUMBERS, require_memory, row_blocks
from .steps import USERS_BARRIER

Pair = tuple[int, int]
# A number, or a formula that names what varies from row to row.
Angle = float | str

# By unit. A delay's one angle is its length.
DELAYS = {"s": "delay", "dt": "delay_dt"}
WITHOUT_EFFECT = ("barrier", *DELAYS.values())
# In a feature map, its angles are the amplitudes of fresh qubits, up to their norm.
AMPLITUDES = "amplitudes"
# The instruction of qiskit-machine-learning's `raw_feature_vector`.
RAW_FEATURES = "ParameterizedInitialize"
_REAL = ("barrier", "ccx", "cx", "cz", "h", "id", "ry", "swap", "x", "z")
# What Aer's density-matrix method runs as it is. Other gates are replaced by their definitions.
# New names go last: the positions are in the rows that seed a saved model's shots.
GATE_NAMES = (
    *_REAL,
    *("cy", "ecr", "p", "r", "rx", "rxx", "ryy", "rz", "rzx", "rzz"),
    *("s", "sdg", "sx", "sxdg", "t", "tdg", "u", "y"),
    *DELAYS.values(),
)
_HAS_METHOD = frozenset(GATE_NAMES).difference(WITHOUT_EFFECT)
STANDARD_GATES = get_standard_gate_name_mapping() | {"barrier": Barrier(1)}
# Every entry of those gates is a sum of exp(i k θ / 2) over these k, in each angle θ.
_FREQUENCIES = np.arange(-2, 3)
# From this width on, the time goes to passes over the state, so runs of gates are applied as one.
_FUSING_WIDTH, _FUSED_QUBITS = 14, 4


class Gate(NamedTuple):
    """A gate by its name in Qiskit."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple[Angle, ...] = ()


@dataclass(frozen=True)
class GateList:
    """Gates on `n_qubits` qubits, in the order in which they act."""

    n_qubits: int
    gates: tuple[Gate, ...]
    global_phase: float = 0.0

    @classmethod
    def of(cls, circuit: QuantumCircuit) -> Self:
        """The list of a circuit that has standard gates only, and no parameters."""
        gates = (Gate(item.name, qubits, tuple(item.params)) for item, qubits in _items(circuit))
        return cls(circuit.num_qubits, tuple(gates), float(circuit.global_phase))

    @classmethod
    def from_qpy(cls, data: np.ndarray) -> Self:
        """Read the QPY bytes that files of format 1 hold."""
        [circuit] = qpy.load(io.BytesIO(data.tobytes()))
        return cls.of(circuit)

    @classmethod
    def from_arrays(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `arrays`."""
        gates, qubits, angles = [], iter(fields["qubits"].tolist()), iter(fields["angles"].tolist())
        for name in fields["names"].tolist():
            if name not in STANDARD_GATES or name in WITHOUT_EFFECT:
                raise ValueError(f"The stored circuit has {name!r}, which is no standard gate.")
            like = STANDARD_GATES[name]
            own = tuple(islice(qubits, like.num_qubits)), tuple(islice(angles, len(like.params)))
            gates.append(Gate(name, *own))
        return cls(fields["n_qubits"], tuple(gates), fields["global_phase"])

    def arrays(self) -> dict[str, Any]:
        """Fixed gates as plain arrays, one gate after another, which are safe to read again."""
        return {
            "n_qubits": self.n_qubits,
            "names": np.array([gate.name for gate in self.gates], dtype=str),
            "qubits": np.array([q for gate in self.gates for q in gate.qubits], dtype=np.int32),
            "angles": np.array([a for gate in self.gates for a in gate.angles], dtype=float),
            "global_phase": self.global_phase,
        }

    @cached_property
    def formulas(self) -> list[str]:
        """The distinct angles that vary. They are the template's parameters, in this order."""
        varying = (a for gate in self.gates for a in gate.angles if isinstance(a, str))
        return list(dict.fromkeys(varying))

    @property
    def is_real(self) -> bool:
        return all(gate.name in _REAL + WITHOUT_EFFECT for gate in self.gates)

    def circuit(self, values: Sequence[Any] = ()) -> QuantumCircuit:
        """The gates, with one of `values` for each formula."""
        circuit = QuantumCircuit(self.n_qubits, global_phase=self.global_phase)
        known = dict(zip(self.formulas, values, strict=True))
        for name, qubits, angles in self.gates:
            values = [known[angle] if isinstance(angle, str) else angle for angle in angles]
            if name in _HAS_METHOD:
                # The circuit's own methods make no Python object of the gate, which is far faster.
                getattr(circuit, name)(*values, *qubits)
            else:
                circuit.append(_instruction(name, values), qubits, copy=False)
        return circuit

    def template(self, n_copies: int, n_references: int = 0) -> QuantumCircuit:
        """The registers `copy0`, `copy1`, … side by side, all driven by the same parameters.

        The last `n_references` qubits of each come after all of those, as `reference0`, …
        """
        one = self.circuit(ParameterVector("angle", len(self.formulas)))
        sizes = {"copy": self.n_qubits - n_references, "reference": n_references}
        registers = [
            QuantumRegister(size, f"{name}{copy}")
            for name, size in sizes.items()
            for copy in range(n_copies if size else 0)
        ]
        circuit = QuantumCircuit(*registers, name="state")
        for copy in range(n_copies):
            circuit.compose(
                one, [q for own in registers[copy::n_copies] for q in own], inplace=True
            )
        return circuit

    def states(self, angles: np.ndarray) -> np.ndarray:
        """The state vector for each row of `angles`, which has a column for each formula."""
        levels = 2**self.n_qubits
        job = f"Holding {len(angles):,} states of {self.n_qubits} qubits"
        require_memory(48 * len(angles) * levels, job, "Use fewer qubits or rows.")
        states = np.empty((len(angles), levels), dtype=complex)
        if self.n_qubits >= _FUSING_WIDTH:
            for state, row in zip(states, angles, strict=True):
                columns = dict(zip(self.formulas, row[:, None], strict=True))
                matrices = ((_matrices(g, columns)[..., 0], g.qubits) for g in self._acting)
                state[:] = _apply_fused(matrices, self.n_qubits, np.ones((1, 1)))[:, 0]
            return states
        for rows in row_blocks(len(angles), levels, CACHED_NUMBERS):
            columns = dict(zip(self.formulas, angles[rows].T, strict=True))
            tensor = np.zeros((2,) * self.n_qubits + (len(angles[rows]),), dtype=complex)
            tensor[(0,) * self.n_qubits] = 1
            _apply_by_row(self._acting, columns, tensor)
            states[rows] = tensor.reshape(levels, -1).T
        return states

    @cached_property
    def _acting(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.name not in WITHOUT_EFFECT]


def _items(circuit: QuantumCircuit) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """Each of the circuit's instructions, and the numbers of its qubits."""
    index = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    return ((item, tuple([index[qubit] for qubit in item.qubits])) for item in circuit.data)


class _Amplitudes(Instruction):  # type: ignore[misc]
    """What a loaded map has in place of qiskit-machine-learning's instruction."""

    def __init__(self, amplitudes: Sequence[Any]) -> None:
        super().__init__(RAW_FEATURES, len(amplitudes).bit_length() - 1, 0, list(amplitudes))

    def _define(self) -> None:
        circuit = QuantumCircuit(self.num_qubits)
        circuit.append(Initialize(list(map(complex, self.params)), normalize=True), circuit.qubits)
        self.definition = circuit


def _instruction(name: str, angles: Sequence[Any]) -> Instruction:
    if name == "barrier":
        return Barrier(1, label=USERS_BARRIER)
    if name in DELAYS.values():
        return Delay(angles[0], "s") if name == DELAYS["s"] else Delay(int(angles[0]), "dt")
    return _Amplitudes(angles) if name == AMPLITUDES else STANDARD_GATES[name].base_class(*angles)


# --------------------------------------------------------------------------------------------------
# The simulator.

# A gate's matrix, and its qubits from the lowest bit up.
_Operator = tuple[np.ndarray, Sequence[int]]


def evolve(circuit: QuantumCircuit, states: np.ndarray) -> np.ndarray:
    """The circuit applied to each column, less its global phase. Missing qubits start in |0⟩."""
    operators = ((item.matrix, qubits) for item, qubits in _items(circuit))
    return _apply_fused(operators, circuit.num_qubits, states)


def _apply_fused(operators: Iterable[_Operator], n_qubits: int, states: np.ndarray) -> np.ndarray:
    """One copy of the states and one matrix product for each run of gates."""
    padded = np.zeros((2**n_qubits, states.shape[1]), dtype=complex)
    padded[: len(states)] = states
    fused = (
        (_apply(run, np.eye(2 ** len(qubits), dtype=complex), qubits), qubits)
        for run, qubits in _runs(operators)
    )
    return _apply(fused, padded, range(n_qubits))


def _runs(operators: Iterable[_Operator]) -> Iterator[tuple[list[_Operator], list[int]]]:
    """Consecutive gates that keep to a few qubits, and those qubits."""
    run: list[_Operator] = []
    touched: set[int] = set()
    for matrix, qubits in operators:
        if len(touched.union(qubits)) > _FUSED_QUBITS:
            yield run, sorted(touched)
            run, touched = [], set()
        run.append((matrix, qubits))
        touched.update(qubits)
    if run:
        yield run, sorted(touched)


def _apply(operators: Iterable[_Operator], states: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """Apply matrices to the columns of `states`, whose bit i is `qubits[i]`."""
    tensor = states.reshape((2,) * len(qubits) + (-1,))
    # The axes stay wherever the last matrix left them, which saves a copy each time.
    axes = [*reversed(qubits), -1]
    final_axes, shape = axes, tensor.shape
    for matrix, targets in operators:
        moved = [*targets[::-1], *[axis for axis in axes if axis not in targets]]
        tensor = tensor.transpose([axes.index(axis) for axis in moved])
        flat = tensor.reshape(len(matrix), -1)
        # `matmul` leaves NumPy's threads asleep, but its call outweighs a product of gates.
        flat = matrix.dot(flat) if states.size <= 4**_FUSED_QUBITS else matmul(flat.T, matrix.T).T
        tensor, axes = flat.reshape(shape), moved
    return tensor.transpose([axes.index(axis) for axis in final_axes]).reshape(states.shape)


def _apply_by_row(
    gates: Sequence[Gate], columns: Mapping[str, np.ndarray], tensor: np.ndarray
) -> None:
    """Change `tensor` in place. Its axes are the qubits from the highest down, then the rows."""
    for gate in gates:
        matrices = _matrices(gate, columns)
        axes = [tensor.ndim - 2 - qubit for qubit in reversed(gate.qubits)]
        view = np.moveaxis(tensor, axes, range(len(axes)))
        parts = [view[bits] for bits in product((0, 1), repeat=len(axes))]
        # Most gates have one or two entries a row, so only those are applied.
        used = np.abs(_fourier_terms(gate.name)).any(axis=0).reshape(len(parts), -1)
        new = [
            sum(row[column] * parts[column] for column in np.flatnonzero(mask))
            for row, mask in zip(matrices, used, strict=True)
        ]
        for part, value in zip(parts, new, strict=True):
            part[...] = value


@cache
def _fourier_terms(name: str) -> np.ndarray:
    """The gate's matrix for each combination of frequencies, from `Operator` at a few angles."""
    n_angles = len(STANDARD_GATES[name].params)
    grid = 4 * np.pi * np.arange(len(_FREQUENCIES)) / len(_FREQUENCIES)
    points = product(grid, repeat=n_angles)
    samples = np.array([Operator(_instruction(name, point)).data.ravel() for point in points])
    transform = np.exp(-0.5j * np.outer(_FREQUENCIES, grid)) / len(grid)
    terms = np.asarray(reduce(np.kron, [np.ones((1, 1)), *[transform] * n_angles])) @ samples
    # The exact terms are zero or of order one, and zeros keep real gates real.
    return np.where(np.abs(terms) > 1e-9, terms, 0)


def _matrices(gate: Gate, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The gate's matrix for each row's angles, shape (side, side, rows), or for all rows."""
    waves = np.ones((1, 1))
    for angle in gate.angles:
        values = columns[angle] if isinstance(angle, str) else [angle]
        waves = waves[:, None] * np.exp(0.5j * np.outer(_FREQUENCIES, values))
        waves = waves.reshape(-1, waves.shape[-1])
    side = 2 ** len(gate.qubits)
    return matmul(_fourier_terms(gate.name).T, waves).reshape(side, side, -1)
