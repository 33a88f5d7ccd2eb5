"""Running steps in Aer: one template for all rows, groups of qubits apart, and trajectories."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    CircuitInstruction,
    Instruction,
    Parameter,
    ParameterExpression,
    ParameterVector,
)
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Kraus, Operator, SuperOp
from qiskit_aer import AerError, AerSimulator
from qiskit_aer.library import SetDensityMatrix, SetStatevector
from scipy.cluster.hierarchy import DisjointSet

from ..errors import SimulationError
from ..maths.linalg import real_if_close
from ..maths.memory import BLOCK_NUMBERS, memory_limit, require_memory, row_blocks
from ..maths.threads import thread_count
from ..progress import counted, step, tracked
from .steps import Program, Step, merged

# --------------------------------------------------------------------------------------------------
# Aer jobs: one template, with all rows bound in few jobs of bounded memory.

# In larger jobs each experiment costs more, in Aer and in Python's garbage collector.
_MOST_EXPERIMENTS = 512
# An experiment's overhead is as much as that of handing Aer this many steps.
_STEPS_AN_EXPERIMENT = 2
_MOST_ROWS_AN_EXPERIMENT = 32
# Another thread pays once it has this many steps to run.
_STEPS_A_LANE = 4000
# Aer says nothing until a job is over, so progress needs jobs of about this forecast.
_SECONDS_A_JOB = 4.0


@cache
def _native_names() -> frozenset[str]:
    return frozenset(AerSimulator(method="density_matrix").configuration().basis_gates)


class Template:
    """Steps as an Aer circuit. Ask for its `states`, or add to `circuit` and `run` it.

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
        for operation, qubits in counted("Building the circuit for Aer", merged(steps)):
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

    def _values(self, angles: np.ndarray) -> np.ndarray:
        """Each row's value of each parameter."""
        if not np.isfinite(angles).all():
            raise ValueError("A state holds NaN or infinity, which Aer would run without a word.")
        if not self._terms:
            return angles[:, :0]
        constants, terms = zip(*self._terms, strict=True)
        slopes = [slope for term in terms for slope in term.values()]
        products = angles[:, [index for term in terms for index in term]] * slopes
        return np.add.reduceat(products, np.cumsum([0, *map(len, terms[:-1])]), axis=1) + constants

    def run(self, angles: np.ndarray, **options: Any) -> list[Any]:
        """One job, and the data of its result for each row of `angles`."""
        return _run(self.circuit, list(self._parameters.values()), self._values(angles), options)

    def states(self, angles: np.ndarray, saved: list[int] | None, **options: Any) -> np.ndarray:
        """Each row's density matrix on the qubits `saved`, or else its state vector.

        Most of Aer's time is its overhead for each experiment. So one experiment prepares a row,
        saves it, goes back to |0…0⟩ without noise, and goes on to the next row.
        """
        values, own = self._values(angles), list(self._parameters.values())
        work = len(values) * len(self.circuit) * bool(own)
        lanes = (
            min(thread_count(), len(values), work // _STEPS_A_LANE) if work > _STEPS_A_LANE else 1
        )
        share = math.isqrt(_STEPS_AN_EXPERIMENT * len(values) // (lanes * (len(self.circuit) + 4)))
        share = min(max(share * bool(own), 1), _MOST_ROWS_AN_EXPERIMENT)
        labels = [f"row{slot}" for slot in range(share)]
        circuit, parameters = self.circuit.copy(), own.copy()
        for label in labels:
            if label != labels[0]:
                circuit.append(
                    _start(circuit.num_qubits, options.get("method")), circuit.qubits, copy=False
                )
                parameters += (fresh := list(ParameterVector(label, len(own))))
                renamed = self.circuit.assign_parameters(dict(zip(own, fresh, strict=True)))
                circuit.compose(renamed, inplace=True, copy=False)
            if saved is None:
                circuit.save_statevector(label=label)
            else:
                circuit.save_density_matrix(saved, label=label)
        packed = np.resize(values, (max(lanes, -(-len(values) // share)), len(parameters)))
        results = _run(circuit, parameters, packed, options, lanes)
        found = [getattr(data, label).data for data in results for label in labels]
        return real_if_close(np.array(found[: len(values)]))


@lru_cache(maxsize=4)
def _start(width: int, method: str | None) -> Instruction:
    """Back to |0…0⟩, which is quicker than resetting each qubit."""
    zero = np.eye(1, 2**width)[0]
    return SetStatevector(zero) if method == "statevector" else SetDensityMatrix(np.diag(zero))


def _run(
    circuit: QuantumCircuit,
    parameters: list[Parameter],
    values: np.ndarray,
    options: dict[str, Any],
    lanes: int = 1,
) -> list[Any]:
    """One job, with an experiment for each row of `values`.

    Aer gives a circuit's bindings one thread, so the circuit goes in once for each of `lanes`.
    """
    options = {"method": "density_matrix", "shots": 1, "seed_simulator": 0} | options
    parts = np.array_split(values, lanes)
    binds = [dict(zip(parameters, part.T.tolist(), strict=True)) for part in parts]
    options = {"max_parallel_experiments": lanes, "runtime_parameter_bind_enable": True} | options
    try:
        result = (
            AerSimulator().run([circuit] * lanes, binds if parameters else None, **options).result()
        )
    except AerError as error:
        raise SimulationError(f"The Aer job failed: {error}") from error
    expected = len(values) if parameters else 1
    if not result.success or sum(row.success for row in result.results) != expected:
        raise SimulationError(f"The Aer job failed: {result.status}")
    return [row.data for row in result.results] * (1 if parameters else len(values))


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


def job_blocks(
    n_rows: int, saved_numbers: int, seconds: float, *, shared: bool = False
) -> Iterator[slice]:
    """The rows of each job, if each saves so many numbers and is forecast to take `seconds`.

    Experiments may be `shared`, and then run on all threads.
    """
    most_rows = _MOST_EXPERIMENTS * (_MOST_ROWS_AN_EXPERIMENT if shared else 1)
    size = first = max(1, min(most_rows, BLOCK_NUMBERS // saved_numbers))
    if seconds * n_rows > _SECONDS_A_JOB:
        lanes = thread_count() if shared else 1
        size = min(size, lanes * math.ceil(_SECONDS_A_JOB / seconds))
        # A short first job soon replaces the forecast by this machine's own pace.
        first = min(size, lanes * math.ceil(_SECONDS_A_JOB / 4 / seconds))
    return (slice(*ends) for ends in pairwise([0, *range(first, n_rows, size), n_rows]) if n_rows)


def job_seed(rng: np.random.Generator) -> int:
    """A seed for one job. Aer's streams overlap for nearby seeds, so it is drawn at random."""
    return int(rng.integers(2**62))


# --------------------------------------------------------------------------------------------------
# A program's independent groups of qubits, each run in Aer by itself.

# For the forecast of a long job: what Aer takes for one gate on one stored amplitude.
_SECONDS_PER_AMPLITUDE = 3e-9


def _simulation_bytes(width: int, n_matrices: int) -> int:
    # The exponent is capped only so that the number stays quick to compute.
    return 16 * (n_matrices + 2) * 4 ** min(width, 10**5)


def most_qubits(n_matrices: int) -> int:
    """The most qubits whose density matrices fit in memory."""
    return ((memory_limit() // _simulation_bytes(0, n_matrices)).bit_length() - 1) // 2


def require_qubits(
    width: int, n_matrices: int, remedy: str = "Use fewer copies or features."
) -> None:
    """Refuse a simulation whose density matrices would not fit in memory."""
    job = f"Simulating {width:,} qubits with density matrices"
    require_memory(_simulation_bytes(width, n_matrices), job, remedy)


def aer_seconds(n_steps: int, width: int, method: str) -> float:
    """Roughly how long Aer takes for one row."""
    return _SECONDS_PER_AMPLITUDE * n_steps * (4.0 if method == "density_matrix" else 2.0) ** width


def _connected(width: int, steps: Sequence[Step]) -> list[list[int]]:
    groups = DisjointSet(range(width))
    for _, qubits in steps:
        for qubit in qubits[1:]:
            groups.merge(qubits[0], qubit)
    return sorted(sorted(group) for group in groups.subsets())


def _within(steps: Sequence[Step], group: list[int]) -> list[Step]:
    """An independent group's steps, with its qubits numbered from 0."""
    return [Step(op, tuple(map(group.index, qubits))) for op, qubits in steps if qubits[0] in group]


def independent_groups(program: Program) -> list[list[int]]:
    """The sets of qubits that no gate or channel of the preparation connects."""
    return _connected(program.width, program.preparation)


def choose_execution(execution: str, *, separate: bool) -> str:
    """`"factored"` where it is wanted and the registers are `separate`, and else `"joint"`."""
    if execution == "factored" and not separate:
        raise ValueError(
            "execution='factored' is not valid on this device: routing couples the registers "
            "before the measurement. Use 'auto' or 'joint'."
        )
    return "factored" if separate and execution != "joint" else "joint"


def _fingerprint(step: Step) -> tuple[object, ...]:
    values = [p.tobytes() if isinstance(p, np.ndarray) else str(p) for p in step.operation.params]
    return step.operation.name, step.qubits, *values


class Factors:
    """Runs groups of a program's qubits apart, and each distinct group only once.

    Each group comes with the qubits of it to keep, lowest bit first. Aer's statevector `method`
    gives the same states faster, but only without noise. With `as_vectors` it returns them as
    such, which needs each group kept whole and in order.
    """

    def __init__(
        self,
        program: Program,
        groups: Sequence[tuple[list[int], list[int]]],
        method: str,
        *,
        as_vectors: bool = False,
    ) -> None:
        # Fusing gates anew for every row costs more than it saves.
        self._options: dict[str, Any] = program.options | {"method": method, "fusion_enable": False}
        self._templates: dict[tuple[object, ...], tuple[Template, list[int] | None]] = {}
        self._keys = []
        self._seconds = 0.0
        for group, kept in groups:
            own = _within(program.preparation, group)
            saved = [group.index(qubit) for qubit in kept]
            key = (*saved, *map(_fingerprint, own))
            if key not in self._templates:
                if not as_vectors:
                    require_qubits(len(group), 1)
                self._templates[key] = Template(own, len(group)), None if as_vectors else saved
                self._seconds += aer_seconds(len(own), len(group), method)
            self._keys.append(key)
        self._saved_numbers = sum((2 if as_vectors else 4) ** len(kept) for _, kept in groups)

    def blocks(self, angles: np.ndarray) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Blocks of rows, and each group's states in Kronecker order, the last group first."""
        jobs = job_blocks(len(angles), self._saved_numbers, self._seconds, shared=True)
        forecast = len(angles) * self._seconds
        for rows in tracked("Preparing rows in Aer", jobs, len(angles), forecast=forecast):
            states = {
                key: template.states(angles[rows], saved, **self._options)
                for key, (template, saved) in self._templates.items()
            }
            yield rows, tuple(states[key] for key in reversed(self._keys))


# --------------------------------------------------------------------------------------------------
# Trajectories: each shot is a pure state that meets one random outcome of every channel.

# Aer seeds shot j of a job's experiment i with seed + 2113·i + j, so more would share streams.
_MOST_TRAJECTORIES = 2048
# A job cannot be interrupted or report its progress, so it has about this many shots times steps.
_STEPS_A_JOB = 2**19
_SECONDS_PER_TRAJECTORY_STEP = 5e-6
# Wider groups of qubits are quicker as matrix product states.
WIDEST_VECTOR = 12
# No bond is capped, and a decomposition drops only weights that are rounding error.
_TRAJECTORY_OPTIONS = {
    "matrix_product_state_truncation_threshold": 1e-16,
    "runtime_parameter_bind_enable": False,
    "fusion_enable": False,
    "memory": True,
}


def pure_method(width: int) -> str:
    """Aer's method for a pure state of few gates."""
    return "statevector" if width <= WIDEST_VECTOR else "matrix_product_state"


def _as_kraus(operation: Instruction) -> Instruction:
    """Aer tries a channel's operators in turn until one is drawn, so the likeliest come first."""
    if operation.name != "superop":
        return operation
    operators = sorted(Kraus(SuperOp(operation.params[0])).data, key=np.linalg.norm, reverse=True)
    return Instruction("kraus", operation.num_qubits, 0, operators)


class _SampledGroup:
    """Qubits that no step joins to any others, and their bits of the program's strings."""

    def __init__(self, program: Program, steps: Sequence[Step], group: list[int]) -> None:
        bits = [bit for bit, qubit in enumerate(program.final) if qubit in group]
        own = [Step(_as_kraus(operation), qubits) for operation, qubits in _within(steps, group)]
        self._template = Template(own, len(group), len(program.final))
        self._template.circuit.measure([group.index(program.final[b]) for b in bits], bits)
        self._options = program.options | _TRAJECTORY_OPTIONS | {"method": pure_method(len(group))}

    def strings(self, angles: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        # Without parameters a job is one experiment, whose shots the rows must not share.
        each = shots if self._template.circuit.parameters else shots * len(angles)
        results = self._template.run(
            angles[: len(angles) * shots // each],
            shots=each,
            seed_simulator=job_seed(rng),
            **self._options,
        )
        found = [int(key, 16) for data in results for key in data.memory]
        kind = np.int64 if self._template.circuit.num_clbits < 64 else object
        return np.array(found, dtype=kind).reshape(-1, shots)


class Trajectories:
    """A noisy program that Aer samples shot by shot, with no density matrix.

    Independent groups of qubits run apart. The cost of a wide group follows its entanglement and
    not its width, so this serves wide circuits of few gates.
    """

    def __init__(self, program: Program) -> None:
        steps = merged(program.preparation + program.measurement)
        self._groups = [
            _SampledGroup(program, steps, group)
            for group in _connected(program.width, steps)
            if not set(group).isdisjoint(program.final)
        ]
        self._n_steps = len(steps) + len(program.final)
        self._flips = [matrix[[0, 1], [1, 0]] for matrix in program.confusions]

    def strings(
        self, angles: np.ndarray, shots: int, rng: np.random.Generator, *, misread: bool = True
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows, and some of their shots' bit strings, shape (rows, shots).

        Bit i is qubit `final[i]`, with readout error if it is `misread`. A row with many shots
        comes several times.
        """
        a_job, total = max(1, _STEPS_A_JOB // self._n_steps), len(angles) * shots
        most = min(shots, a_job, _MOST_TRAJECTORIES)
        forecast, done = _SECONDS_PER_TRAJECTORY_STEP * self._n_steps * total, 0
        with step("Sampling trajectories in Aer", total, forecast=forecast) as progress:
            for rows in row_blocks(len(angles), 1, min(a_job // most, _MOST_EXPERIMENTS)):
                for spent in range(0, shots, most):
                    some = min(most, shots - spent)
                    found = np.sum([g.strings(angles[rows], some, rng) for g in self._groups], 0)
                    for bit, flips in enumerate(self._flips if misread else ()):
                        flipped = rng.random(found.shape) < flips[(found >> bit & 1).astype(int)]
                        found ^= flipped.astype(found.dtype) << bit
                    yield rows, found
                    progress.advance(done := done + found.size)
