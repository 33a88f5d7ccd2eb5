"""Class centroids from the states that Aer gives for the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from ...errors import SimulationError
from ...maths.bases.basis import Basis
from ...maths.centroids.ensemble import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.linalg import real_if_close
from ...maths.states.states import States, concatenated
from ..registers import Registers, Stage
from .records import Estimate, Task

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
