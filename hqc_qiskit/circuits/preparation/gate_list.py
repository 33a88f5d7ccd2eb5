"""A plain list of gates that Aer knows, with angles that rows can drive."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import (
    Barrier,
    Delay,
    Instruction,
    Parameter,
    ParameterExpression,
    ParameterVector,
)
from qiskit.circuit.library import Initialize, get_standard_gate_name_mapping
from qiskit.circuit.parameterexpression import op_code_to_method
from qiskit.quantum_info import Operator

from ...maths.linalg import matmul
from ...maths.memory import CACHED_NUMBERS, require_memory, row_blocks
from ..steps import USERS_BARRIER

# --------------------------------------------------------------------------------------------------
# A plain list of gates that Aer knows, with angles that rows can drive.

# By unit. A delay's one angle is its length.
DELAYS = {"s": "delay", "dt": "delay_dt"}
WITHOUT_EFFECT = ("barrier", *DELAYS.values())
# In a feature map, its angles are the amplitudes of fresh qubits, up to their norm.
AMPLITUDES = "amplitudes"
# The instruction of qiskit-machine-learning's `raw_feature_vector`.
RAW_FEATURES = "ParameterizedInitialize"
_REAL = (*WITHOUT_EFFECT, "ccx", "cx", "cz", "h", "id", "ry", "swap", "x", "z")
# What Aer's density-matrix method runs as it is. Other gates are replaced by their definitions.
GATE_NAMES = (
    *_REAL,
    *("cy", "ecr", "p", "r", "rx", "rxx", "ryy", "rz", "rzx", "rzz"),
    *("s", "sdg", "sx", "sxdg", "t", "tdg", "u", "y"),
)
STANDARD_GATES = get_standard_gate_name_mapping() | {"barrier": Barrier(1)}
# Every entry of those gates is a sum of exp(i k θ / 2) over these k, in each angle θ.
_FREQUENCIES = np.arange(-2, 3)
# From this width on, the time goes to passes over the state, so runs of gates are applied as one.
_FUSING_WIDTH, _FUSED_QUBITS = 14, 4


class ListedGate(NamedTuple):
    """Each angle is a number, or a formula that names what varies from row to row."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple[float | str, ...]


class _Amplitudes(Instruction):  # type: ignore[misc]
    """What a loaded map has in place of qiskit-machine-learning's instruction."""

    def __init__(self, amplitudes: Sequence[Any]) -> None:
        super().__init__(RAW_FEATURES, len(amplitudes).bit_length() - 1, 0, list(amplitudes))

    def _define(self) -> None:
        circuit = QuantumCircuit(self.num_qubits)
        circuit.append(Initialize(list(map(complex, self.params)), normalize=True), circuit.qubits)
        self.definition = circuit


def _gate(name: str, angles: Sequence[Any]) -> Instruction:
    if name == "barrier":
        return Barrier(1, label=USERS_BARRIER)
    if name in DELAYS.values():
        return Delay(angles[0], "s") if name == DELAYS["s"] else Delay(int(angles[0]), "dt")
    return _Amplitudes(angles) if name == AMPLITUDES else STANDARD_GATES[name].base_class(*angles)


@cache
def _fourier_terms(name: str) -> np.ndarray:
    """The gate's matrix for each combination of frequencies, from `Operator` at a few angles."""
    n_angles = len(STANDARD_GATES[name].params)
    grid = 4 * np.pi * np.arange(len(_FREQUENCIES)) / len(_FREQUENCIES)
    points = product(grid, repeat=n_angles)
    samples = np.array([Operator(_gate(name, point)).data.ravel() for point in points])
    transform = np.exp(-0.5j * np.outer(_FREQUENCIES, grid)) / len(grid)
    terms = np.asarray(reduce(np.kron, [np.ones((1, 1)), *[transform] * n_angles])) @ samples
    # The exact terms are zero or of order one, and zeros keep real gates real.
    return np.where(np.abs(terms) > 1e-9, terms, 0)


def _matrices(name: str, angles: Sequence[np.ndarray]) -> np.ndarray:
    """The gate's matrix for each row's angles, shape (side, side, rows), or for all rows."""
    waves = np.ones((1, 1))
    for angle in angles:
        waves = waves[:, None] * np.exp(0.5j * np.outer(_FREQUENCIES, angle))
        waves = waves.reshape(-1, waves.shape[-1])
    side = 2 ** STANDARD_GATES[name].num_qubits
    return matmul(_fourier_terms(name).T, waves).reshape(side, side, -1)


@dataclass(frozen=True)
class GateList:
    """The gates of one register."""

    n_qubits: int
    gates: tuple[ListedGate, ...]

    @cached_property
    def formulas(self) -> list[str]:
        """The distinct angles that vary. They are the template's parameters, in this order."""
        varying = (a for gate in self.gates for a in gate.angles if isinstance(a, str))
        return list(dict.fromkeys(varying))

    @property
    def is_real(self) -> bool:
        return all(gate.name in _REAL for gate in self.gates)

    def circuit(self, values: Sequence[Any]) -> QuantumCircuit:
        """The gates, with one of `values` for each formula."""
        circuit, known = (
            QuantumCircuit(self.n_qubits),
            dict(zip(self.formulas, values, strict=True)),
        )
        for name, qubits, angles in self.gates:
            values = [known[angle] if isinstance(angle, str) else angle for angle in angles]
            circuit.append(_gate(name, values), qubits, copy=False)
        return circuit

    def template(self, n_copies: int) -> QuantumCircuit:
        """The registers `copy0`, `copy1`, … side by side, all driven by the same parameters."""
        one = self.circuit(ParameterVector("angle", len(self.formulas)))
        registers = [QuantumRegister(self.n_qubits, f"copy{copy}") for copy in range(n_copies)]
        circuit = QuantumCircuit(*registers, name="state")
        for register in registers:
            circuit.compose(one, register, inplace=True)
        return circuit

    def states(self, angles: np.ndarray) -> np.ndarray:
        """The state vector for each row of `angles`, which has a column for each formula."""
        levels = 2**self.n_qubits
        job = f"Holding {len(angles):,} states of {self.n_qubits} qubits"
        require_memory(48 * len(angles) * levels, job, "Use fewer qubits or rows.")
        states = np.empty((len(angles), levels), dtype=complex)
        if self.n_qubits >= _FUSING_WIDTH:
            for state, row in zip(states, angles, strict=True):
                state[:] = self._evolve_fused(row)
            return states
        for rows in row_blocks(len(angles), levels, CACHED_NUMBERS):
            columns = dict(zip(self.formulas, angles[rows].T, strict=True))
            tensor = np.zeros((2,) * self.n_qubits + (len(angles[rows]),), dtype=complex)
            tensor[(0,) * self.n_qubits] = 1
            _apply(self._acting, columns, tensor, range(self.n_qubits)[::-1])
            states[rows] = tensor.reshape(levels, -1).T
        return states

    @cached_property
    def _acting(self) -> list[ListedGate]:
        return [gate for gate in self.gates if gate.name not in WITHOUT_EFFECT]

    def _evolve_fused(self, angles: np.ndarray) -> np.ndarray:
        """One row, with one copy and one matrix product for each run of gates."""
        columns = dict(zip(self.formulas, angles[:, None], strict=True))
        state = np.zeros((2,) * self.n_qubits, dtype=complex)
        state[(0,) * self.n_qubits] = 1
        # The qubit on each axis. They are put back in order only at the end.
        order = list(range(self.n_qubits))
        for qubits, gates in _runs(self._acting):
            matrix = np.eye(2 ** len(qubits), dtype=complex)
            _apply(gates, columns, matrix.reshape((2,) * len(qubits) + (-1,)), qubits)
            moved = qubits + [qubit for qubit in order if qubit not in qubits]
            flat = state.transpose([order.index(q) for q in moved]).reshape(len(matrix), -1)
            state, order = matmul(matrix, flat).reshape(state.shape), moved
        return state.transpose(np.argsort(order)[::-1]).ravel()


def _runs(gates: Sequence[ListedGate]) -> Iterator[tuple[list[int], list[ListedGate]]]:
    """Consecutive gates that keep to a few qubits, and those qubits."""
    qubits: set[int] = set()
    run: list[ListedGate] = []
    for gate in gates:
        if len(qubits.union(gate.qubits)) > _FUSED_QUBITS:
            yield sorted(qubits), run
            qubits, run = set(), []
        qubits.update(gate.qubits)
        run.append(gate)
    if run:
        yield sorted(qubits), run


def _apply(
    gates: Sequence[ListedGate],
    columns: Mapping[str, np.ndarray],
    tensor: np.ndarray,
    order: Sequence[int],
) -> None:
    """Change `tensor` in place. It has an axis for each qubit of `order`, and one for the rows."""
    for name, qubits, own in gates:
        values = [columns[angle] if isinstance(angle, str) else np.array([angle]) for angle in own]
        matrices = _matrices(name, values)
        axes = [order.index(qubit) for qubit in reversed(qubits)]
        view = np.moveaxis(tensor, axes, range(len(axes)))
        parts = [view[bits] for bits in product((0, 1), repeat=len(axes))]
        # Most gates have one or two entries a row, so only those are applied.
        used = np.abs(_fourier_terms(name)).any(axis=0).reshape(len(parts), -1)
        new = [
            sum(row[column] * parts[column] for column in np.flatnonzero(mask))
            for row, mask in zip(matrices, used, strict=True)
        ]
        for part, value in zip(parts, new, strict=True):
            part[...] = value


# --------------------------------------------------------------------------------------------------
# Angles as formulas of the features x0, x1, …, in postfix: "x0 x1 + 2.0 /" is their mean.
#
# Postfix needs no brackets and no recursion, however long a formula is, and is never run as code.

Angle = float | str

# Each symbol's function on Qiskit's parameters, and on numbers.
_OPERATORS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "^": (operator.pow, np.power),
}
# NumPy's functions and Qiskit's methods share these names.
_FUNCTIONS = (
    *("abs", "arccos", "arcsin", "arctan", "conjugate"),
    *("cos", "exp", "log", "sign", "sin", "tan"),
)
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "^"}
_METHODS = {f"__{name}__": symbol for name, symbol in _SYMBOLS.items()}
_REFLECTED = {f"__r{name}__": symbol for name, symbol in _SYMBOLS.items()}

_INFIX_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_INFIX_FUNCTIONS = {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "conj": "conjugate"}


def evaluate(formula: str, features: Sequence[Any]) -> Any:
    """The formula's value, where each feature is a column of numbers or a Qiskit parameter."""
    stack: list[Any] = []
    try:
        with np.errstate(all="ignore"):
            for word in formula.split():
                stack.append(_value(word, stack, features))
        [value] = stack
    except (ValueError, IndexError):
        raise ValueError(f"The angle {formula[:200]!r} is no formula of the features.") from None
    return value


def _value(word: str, stack: list[Any], features: Sequence[Any]) -> Any:
    if word in _OPERATORS:
        right, left = stack.pop(), stack.pop()
        on_parameters, on_numbers = _OPERATORS[word]
        is_symbolic = any(isinstance(side, ParameterExpression) for side in (left, right))
        value = (on_parameters if is_symbolic else on_numbers)(left, right)
    elif word in _FUNCTIONS:
        inner = stack.pop()
        value = getattr(type(inner) if isinstance(inner, ParameterExpression) else np, word)(inner)
    else:
        return features[int(word[1:])] if word[0] == "x" else float(word)
    # NumPy's scalars would take a parameter for an array.
    return value.item() if isinstance(value, np.generic) else value


def varies(value: Any) -> bool:
    return isinstance(value, ParameterExpression) and value.num_parameters > 0


def _real(value: Any) -> float:
    if (number := complex(value)).imag:
        raise ValueError(f"An angle holds {number}, and so is no real formula of the features.")
    return number.real


def _postfix(value: Any, names: Mapping[Parameter, Angle]) -> str:
    """Qiskit's display text drops brackets, so this reads the steps that it records to pickle."""
    if isinstance(value, Parameter):
        return str(names[value])
    if not varies(value):
        return repr(_real(value))
    _, (steps,), *_ = value.__reduce__()
    stack: list[str] = []
    for step in steps:
        stack += [_postfix(side, names) for side in (step.lhs, step.rhs) if side is not None]
        method, last = op_code_to_method(step.op), stack.pop()
        if method in _METHODS:
            stack.append(f"{stack.pop()} {last} {_METHODS[method]}")
        elif method in _REFLECTED:
            stack.append(f"{last} {stack.pop()} {_REFLECTED[method]}")
        else:
            stack.append(f"{last} {method}")
    return stack.pop()


def _require_same_value(expression: ParameterExpression) -> None:
    """The record is no promised interface, so a Qiskit that changes it must not go unnoticed."""
    parameters = sorted(expression.parameters, key=lambda parameter: parameter.name)
    point = np.random.default_rng(0).uniform(0.1, 0.9, len(parameters)).tolist()
    ours = evaluate(_postfix(expression, feature_names(parameters)), point)
    theirs = expression.bind_all(dict(zip(parameters, point, strict=True)))
    if abs(ours - theirs) > 1e-6 * (1 + abs(ours)):
        raise ValueError(f"The angle {expression} cannot be read from this version of Qiskit.")


def feature_names(parameters: Sequence[Parameter]) -> dict[Parameter, Angle]:
    return {parameter: f"x{k}" for k, parameter in enumerate(parameters)}


def angle_of(value: Any, names: Mapping[Parameter, Angle]) -> Angle:
    """A gate's parameter as a number or a formula. `names` has the angle of each `Parameter`."""
    if not varies(value):
        return _real(value)
    if not isinstance(value, Parameter):
        _require_same_value(value)
    formula = _postfix(value, names)
    return formula if any(word[0] == "x" for word in formula.split()) else evaluate(formula, [])


def times(angle: Angle, factor: float) -> Angle:
    return f"{angle} {float(factor)!r} *" if isinstance(angle, str) else angle * float(factor)


def readable(formula: str) -> str:
    """The formula with brackets, for a message."""
    stack: list[str] = []
    for word in formula.split():
        if word in _OPERATORS:
            right, left = stack.pop(), stack.pop()
            stack.append(f"({left} {word} {right})")
        else:
            stack.append(f"{word}({stack.pop()})" if word in _FUNCTIONS else word)
    return stack[0] if len(stack[0]) <= 200 else f"…{stack[0][-200:]}"


def from_infix(text: str) -> str:
    """A formula as files of format 2 hold it."""
    try:
        pending: list[ast.expr] = [ast.parse(text, mode="eval").body]
    except SyntaxError:
        raise ValueError(f"The angle {text!r} is no formula of the features.") from None
    backwards = []
    while pending:
        match pending.pop():
            case ast.Constant(value=int() | float() as number):
                backwards.append(repr(float(number)))
            case ast.Name(id=name) if name[0] == "x" and name[1:].isdecimal():
                backwards.append(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _INFIX_OPERATORS:
                backwards.append(_INFIX_OPERATORS[type(op)])
                pending += [left, right]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                backwards.append("-1.0 *")
                pending.append(operand)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if (
                function := _INFIX_FUNCTIONS.get(name, name)
            ) in _FUNCTIONS:
                backwards.append(function)
                pending.append(argument)
            case _:
                raise ValueError(f"The angle {text!r} is no formula of the features.")
    return " ".join(reversed(backwards))
