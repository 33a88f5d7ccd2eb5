"""The `Task` that goes into a simulated fit, the `Fit` that comes out, and Aer's centroids."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from ...errors import SimulationError
from ...maths.bases import Basis, ProductBasis, SymmetricBasis
from ...maths.centroids import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.linalg import real_if_close
from ...maths.measurements.kinds import Kind
from ...maths.measurements.measurement import Goal
from ...maths.states import States, concatenated
from ..aer import most_qubits
from ..registers import Registers, Stage
from ..runners import Runner, runner_for
from ..synthesis import synthesis_for

# --------------------------------------------------------------------------------------------------
# The two records.


@dataclass(frozen=True)
class Task:
    """What to fit. `inputs` are the distinct rows as the preparation takes them.

    Each column of `weights`, shape (rows, classes), sums to 1. `shots` are those that a
    predicted row will get.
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
    shots: int | None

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

    @property
    def runner_type(self) -> type[Runner]:
        """All that differs on a sampler follows from this one choice."""
        asked = self.wanted_synthesis != "auto" or self.max_gates is not None
        sampled = self.shots is not None and self.max_gates is not None and not self.is_mixed
        wide = sampled and self.registers.width > most_qubits(2 * self.n_classes)
        return runner_for(self.registers, gates_wanted=asked, wide=wide)

    @property
    def takes_tomography(self) -> bool:
        """Whether `fit_shots` estimate the centroids. For other kinds they refit the vote table."""
        return self.fit_shots is not None and not self.kind.needs_rows


@dataclass
class Fit:
    """What training finds: first the centroids, and then with `measured` the rest.

    Attributes
    ----------
    centroids : Centroids
    training, execution : str
        Where the centroids came from in words, and how the rows ran.
    is_noisy : bool
        Whether Aer added noise to them.
    held_out : callable or None
        Where they come from shots, it gives a runner's success on the true ones.
    counts_all_noise : bool
        Whether that success has met all of the device's noise.
    runner : Runner
    success : float
        It leaves out the noise of prediction, which `on_device` adds when it is called.
    bound : float or None
        The Helstrom bound, unless it is left open.
    """

    centroids: Centroids
    training: str
    execution: str
    is_noisy: bool = False
    held_out: Callable[[Runner], float] | None = None
    counts_all_noise: bool = False
    runner: Runner = field(init=False)
    success: float = field(init=False)
    bound: float | None = field(init=False)
    on_device: Callable[[], float | None] | None = field(init=False, default=None)
    _matrices: dict[Basis, MatrixEnsemble] = field(init=False, default_factory=dict)

    def within(self, basis: SymmetricBasis | ProductBasis) -> MatrixEnsemble:
        if basis not in self._matrices:
            self._matrices[basis] = self.centroids.within(basis)
        return self._matrices[basis]

    def success_of(self, runner: Runner, priors: np.ndarray) -> float:
        """The chance that the runner's measurement, without its noise, names a centroid's class."""
        if self.held_out is not None:
            return self.held_out(runner)
        measurement = runner.apparatus.measurement or runner.apparatus.on_qubits()
        assert isinstance(measurement.basis, SymmetricBasis | ProductBasis)
        basis = measurement.basis
        return measurement.within(basis).success(self.within(basis), priors)

    def measured(self, runner: Runner, success: float, bound: float | None, how: str) -> Self:
        """A copy with a measurement. `how` goes on from the words of `training`."""
        fit = replace(self, training=self.training + how, held_out=None)
        fit.runner, fit.success = runner, success
        # The noise of estimated centroids would inflate their bound, most with few shots.
        fit.bound = success if self.held_out else bound
        return fit

    def real_success(self) -> float:
        """The chance of success on the device as configured, or NaN if Aer cannot find it."""
        try:
            found = self.on_device() if self.on_device else None
        except (MemoryError, ValueError) as error:
            warnings.warn(f"success_probability_ is not known. {error}", stacklevel=4)
            return math.nan
        return self.success if found is None else found


# --------------------------------------------------------------------------------------------------
# Centroids from Aer's states.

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


def simulate_centroids(task: Task) -> Fit:
    """Run every distinct training row in Aer."""
    registers, execution = task.runner_type.for_training(task.registers, task.execution)
    parts = stages_of(task, registers, execution)
    centroids = _centroids(task, parts)
    if registers.device and execution == "joint":
        # Synthesis turns a change in the last bit into other gates, and so into other noise.
        # Both executions therefore go on with the same digits, once they are seen to agree.
        joint = centroids.within(registers.qubit_basis).centroids
        centroids = _centroids(task, stages_of(task, registers, "auto"))
        if (gap := np.abs(joint - centroids.within(registers.qubit_basis).centroids).max()) > 1e-12:
            raise SimulationError(f"The joint and the factored centroids differ by {gap:.2g}.")
    stage = max((stage for _, stage in parts), key=lambda s: (s.is_noisy, s.execution == "joint"))
    description = f"{_METHODS[stage.method]} on {'noisy' if stage.is_noisy else 'ideal'} Aer"
    return Fit(
        centroids, description, task.runner_type.execution_of(stage.execution), stage.is_noisy
    )
