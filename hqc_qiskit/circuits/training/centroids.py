"""Class centroids from the states that Aer gives for the training rows."""

import numpy as np

from ...errors import SimulationError
from ...maths.centroids.ensemble import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.linalg import real_if_close
from ...maths.states.states import MixedStates, concatenated
from ..registers import Registers, Stage
from .records import Estimate, Task

# The Helstrom bound of noisy centroids takes all their qubits, and past this many it is replaced
# by that of their symmetric part.
MOST_QUBITS_FOR_BOUND = 13
_METHODS = {"density_matrix": "density matrices", "statevector": "state vectors"}


def _centroids(task: Task, registers: Registers, stage: Stage) -> Centroids:
    """The registers' states, or the matrices on all qubits where those are needed or smaller."""
    qubits, n_rows = registers.qubit_basis, len(task.inputs)
    smaller = task.n_classes * qubits.size**2 <= n_rows * qubits.n_copies * qubits.levels**2
    if not stage.is_pure and (smaller or stage.execution == "joint"):
        sums = np.zeros(1)
        for rows, states in stage.blocks(task.inputs):
            assert isinstance(states, MixedStates)
            sums = sums + qubits.means(states, task.weights[rows])
        return MatrixEnsemble(qubits, real_if_close(sums))
    states = concatenated([states for _, states in stage.blocks(task.inputs)])
    dense = not stage.is_pure and registers.width <= MOST_QUBITS_FOR_BOUND
    return StateEnsemble(qubits if dense else registers.symmetric_basis, states, task.weights)


def simulate_centroids(task: Task) -> Estimate:
    """Run every distinct training row in Aer. A sampler gives no states, so there it is ideal."""
    registers = task.registers.without_device() if task.on_sampler else task.registers
    stage = registers.in_stage("training", "auto" if task.on_sampler else task.execution)
    centroids = _centroids(task, registers, stage)
    if registers.device and task.execution == "joint":
        # Synthesis turns a change in the last bit into other gates, and so into other noise.
        # Both executions therefore go on with the same digits, once they are seen to agree.
        joint = centroids.within(registers.qubit_basis).centroids
        centroids = _centroids(task, registers, registers.in_stage("training", "auto"))
        if (gap := np.abs(joint - centroids.within(registers.qubit_basis).centroids).max()) > 1e-12:
            raise SimulationError(f"The joint and the factored centroids differ by {gap:.2g}.")
    description = f"{_METHODS[stage.method]} on {'noisy' if stage.is_noisy else 'ideal'} Aer"
    execution = "joint" if task.on_sampler else stage.execution
    return Estimate(centroids, description, execution, stage.is_noisy)
