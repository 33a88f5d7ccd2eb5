"""What goes into a simulated fit, and the class centroids from the states that Aer gives."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ...errors import SimulationError
from ...maths.bases import Basis, ProductBasis, SymmetricBasis
from ...maths.centroids import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.linalg import real_if_close
from ...maths.measurements.kinds import Kind
from ...maths.measurements.measurement import Goal
from ...maths.states import States, concatenated
from ..registers import Registers, Stage
from ..runners import Runner
from ..synthesis import synthesis_for

# --------------------------------------------------------------------------------------------------
# What goes into training, and what comes out.


@dataclass(frozen=True)
class Task:
    """What to fit. `inputs` are the distinct rows as the preparation takes them.

    Each column of `weights`, shape (rows, classes), sums to 1.
    """

    registers: Registers
    inputs: np.ndarray
    weights: np.ndarray
    kind: Kind
    goal: Goal
    execution: str
    wanted_synthesis: str
    fit_shots: int | None
    max_gates: int | None
    seed: int

    @property
    def n_classes(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def is_real(self) -> bool:
        """Whether the states are real and pure, but for what noise does to them."""
        parts = self.registers.split(self.inputs)
        return not self.is_mixed and all(each.preparation.is_real for _, each in parts)

    @property
    def is_mixed(self) -> bool:
        return self.registers.preparation.is_mixed

    @property
    def synthesis(self) -> str:
        """The row of `SYNTHESES` that serves these states."""
        return synthesis_for(self.wanted_synthesis, is_real=self.is_real, is_mixed=self.is_mixed)


@dataclass
class Estimate:
    """The centroids that training found, and in words how.

    Where they come from shots, `held_out` gives a runner's success on the true ones.
    """

    centroids: Centroids
    description: str
    execution: str
    is_noisy: bool
    held_out: Callable[[Runner], float] | None = None
    _matrices: dict[SymmetricBasis | ProductBasis, MatrixEnsemble] = field(default_factory=dict)

    def within(self, basis: SymmetricBasis | ProductBasis) -> MatrixEnsemble:
        if basis not in self._matrices:
            self._matrices[basis] = self.centroids.within(basis)
        return self._matrices[basis]

    def success(self, runner: Runner, priors: np.ndarray) -> float:
        """The chance that the runner's measurement, without its noise, names a centroid's class."""
        if self.held_out is not None:
            return self.held_out(runner)
        measurement = runner.apparatus.measurement or runner.apparatus.on_qubits()
        assert isinstance(measurement.basis, SymmetricBasis | ProductBasis)
        basis = measurement.basis
        return measurement.within(basis).success(self.within(basis), priors)


class Fit(NamedTuple):
    """A runner with its apparatus, and what users can ask about it. `bound` may be left open.

    `success` leaves out the noise of prediction, which `on_device` adds when it is called.
    """

    runner: Runner
    centroids: Centroids
    success: float
    bound: float | None
    training: str
    execution: str
    on_device: Callable[[], float | None] | None = None

    def real_success(self) -> float:
        """The chance of success on the device as configured, or NaN if Aer cannot find it."""
        try:
            found = self.on_device() if self.on_device else None
        except (MemoryError, ValueError) as error:
            warnings.warn(f"success_probability_ is not known. {error}", stacklevel=4)
            return math.nan
        return self.success if found is None else found


# --------------------------------------------------------------------------------------------------
# Class centroids from the states that Aer gives for the training rows.

# The Helstrom bound of noisy centroids takes all their qubits, and past this many it is replaced
# by that of their symmetric part.
MOST_QUBITS_FOR_BOUND = 13
_METHODS = {"density_matrix": "density matrices", "statevector": "state vectors"}


Parts = list[tuple[np.ndarray, Stage]]


def stages_of(task: Task, registers: Registers, execution: str) -> Parts:
    """The training rows that share a preparation, and their stage."""
    parts = registers.split(task.inputs)
    return [(rows, each.in_stage("training", execution)) for rows, each in parts]


def _blocks(task: Task, parts: Parts) -> Iterator[tuple[States, np.ndarray]]:
    """Blocks of states from Aer, with their weights."""
    for rows, stage in parts:
        for block, states in stage.blocks(task.inputs[rows]):
            yield states, task.weights[rows[block]]


def state_ensemble(task: Task, parts: Parts, basis: Basis) -> StateEnsemble:
    """Every row's registers, from stages that all give the same kind of states."""
    states, weights = zip(*_blocks(task, parts), strict=True)
    return StateEnsemble(basis, concatenated(list(states)), np.concatenate(weights))


def _centroids(task: Task, parts: Parts) -> Centroids:
    """The registers' states, or the matrices on all qubits where those are needed or smaller."""
    registers, stages = task.registers, [stage for _, stage in parts]
    if all(stage.is_pure for stage in stages):
        return state_ensemble(task, parts, registers.symmetric_basis)
    qubits, n_rows = registers.qubit_basis, len(task.inputs)
    smaller = task.n_classes * qubits.size**2 <= n_rows * qubits.n_copies * qubits.levels**2
    if smaller or any(stage.is_pure or stage.execution == "joint" for stage in stages):
        sums = (StateEnsemble(qubits, *block).within(qubits) for block in _blocks(task, parts))
        return MatrixEnsemble(qubits, real_if_close(reduce(np.add, (s.centroids for s in sums))))
    dense = registers.width <= MOST_QUBITS_FOR_BOUND or task.is_mixed
    return state_ensemble(task, parts, qubits if dense else registers.symmetric_basis)


def simulate_centroids(task: Task) -> Estimate:
    """Run every distinct training row in Aer."""
    registers = task.registers
    parts = stages_of(task, registers, task.execution)
    centroids = _centroids(task, parts)
    if registers.device and task.execution == "joint":
        # Synthesis turns a change in the last bit into other gates, and so into other noise.
        # Both executions therefore go on with the same digits, once they are seen to agree.
        joint = centroids.within(registers.qubit_basis).centroids
        centroids = _centroids(task, stages_of(task, registers, "auto"))
        if (gap := np.abs(joint - centroids.within(registers.qubit_basis).centroids).max()) > 1e-12:
            raise SimulationError(f"The joint and the factored centroids differ by {gap:.2g}.")
    stage = max((stage for _, stage in parts), key=lambda s: (s.is_noisy, s.execution == "joint"))
    description = f"{_METHODS[stage.method]} on {'noisy' if stage.is_noisy else 'ideal'} Aer"
    return Estimate(centroids, description, stage.execution, stage.is_noisy)


def ideal_centroids(task: Task) -> Estimate:
    """The same without the device, for a sampler: it gives no states, and runs whole circuits."""
    ideal = replace(task, registers=task.registers.without_device(), execution="auto")
    return replace(simulate_centroids(ideal), execution="joint")
