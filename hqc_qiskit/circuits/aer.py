"""Aer jobs: one template, with all rows bound in few jobs of bounded memory."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Parameter, ParameterExpression
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Operator
from qiskit_aer import AerError, AerSimulator

from ..errors import SimulationError
from ..maths.linalg import matmul
from ..maths.memory import row_blocks
from .steps import Step as Step
from .steps import merged

# In larger jobs each row costs more, in Aer and in Python's garbage collector.
_MOST_ROWS = 512


@cache
def _native_names() -> frozenset[str]:
    return frozenset(AerSimulator(method="density_matrix").configuration().basis_gates)


class Template:
    """Steps as an Aer circuit. Add what to save or measure to `circuit`, then `run` it.

    Aer evaluates an expression such as θ + π row by row in Python, so each gets a parameter of
    its own here, and all are evaluated at once.
    """

    def __init__(self, steps: Sequence[Step], width: int, n_clbits: int = 0) -> None:
        self.circuit = QuantumCircuit(width, n_clbits)
        self._parameters: dict[ParameterExpression, Parameter] = {}
        self._terms: list[tuple[float, dict[int, float]]] = []
        self.extend(steps)

    def extend(self, steps: Sequence[Step]) -> None:
        wires = self.circuit.qubits
        for operation, qubits in merged(steps):
            if operation.is_parameterized():
                operation = operation.base_class(*map(self._plain, operation.params))
            elif operation.name not in _native_names():
                operation = UnitaryGate(Operator(operation))
            self.circuit.append(
                CircuitInstruction(operation, [wires[q] for q in qubits]), copy=False
            )

    def _plain(self, value: Any) -> Any:
        if not (isinstance(value, ParameterExpression) and value.parameters):
            return value
        if value not in self._parameters:
            self._parameters[value] = Parameter(f"p{len(self._parameters)}")
            self._terms.append(_affine(value))
        return self._parameters[value]

    def _bind(self, angles: np.ndarray) -> dict[Parameter, list[float]]:
        slopes = np.zeros((angles.shape[1], len(self._terms)))
        for column, (_, terms) in enumerate(self._terms):
            slopes[list(terms), column] = list(terms.values())
        values = matmul(angles, slopes) + [constant for constant, _ in self._terms]
        return dict(zip(self._parameters.values(), values.T.tolist(), strict=True))

    def run(self, angles: np.ndarray, **options: Any) -> list[Any]:
        """One job, and the data of its result for each row of `angles`."""
        if not np.isfinite(angles).all():
            raise ValueError("A state holds NaN or infinity, which Aer would run without a word.")
        options = {"method": "density_matrix", "shots": 1, "seed_simulator": 0} | options
        binds = [self._bind(angles)] if self._terms else None
        try:
            job = AerSimulator().run(
                self.circuit, binds, runtime_parameter_bind_enable=True, **options
            )
            result = job.result()
        except AerError as error:
            raise SimulationError(f"The Aer job failed: {error}") from error
        expected = len(angles) if binds else 1
        if not result.success or sum(row.success for row in result.results) != expected:
            raise SimulationError(f"The Aer job failed: {result.status}")
        return [row.data for row in result.results] * (1 if binds else len(angles))


def _affine(expression: ParameterExpression) -> tuple[float, dict[int, float]]:
    """An angle as a constant, and a slope for each index of the row's angles."""
    if isinstance(expression, Parameter):
        return 0.0, {expression.index: 1.0}
    origin = dict.fromkeys(expression.parameters, 0.0)
    constant = float(expression.bind(origin))
    slopes = {p.index: float(expression.bind(origin | {p: 1.0})) - constant for p in origin}
    elsewhere = float(expression.bind(dict.fromkeys(origin, 0.3)))
    if abs(elsewhere - constant - 0.3 * sum(slopes.values())) > 1e-12:
        raise ValueError(f"The pass manager made the angle {expression}, which is not linear.")
    return constant, slopes


def job_blocks(n_rows: int, saved_numbers: int) -> Iterator[slice]:
    """The rows of each job, if every row's result holds `saved_numbers` numbers."""
    return row_blocks(n_rows, max(saved_numbers, 2**20 // _MOST_ROWS), 2**20)


def job_seed(rng: np.random.Generator) -> int:
    """A seed for one job. Aer's streams overlap for nearby seeds, so it is drawn at random."""
    return int(rng.integers(2**62))
