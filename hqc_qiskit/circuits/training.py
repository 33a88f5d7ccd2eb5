"""Class centroids from Aer, and their tomography on Aer or on a sampler."""

from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector

from ..errors import SimulationError
from ..maths.centroids import tomography
from ..maths.linalg import real_if_close
from ..maths.states.products import product_sum
from .devices.placement import Placer, Program
from .preparation import preparation_angles, preparation_template
from .registers import Factors, choose_execution, independent_groups
from .sampler import SamplerCircuit, draw_rows

# RZ and then RY by these angles turn the X, Y and Z bases into the one that is read.
_BASIS_ANGLES = np.array([[0, -np.pi / 2], [-np.pi / 2, -np.pi / 2], [0, 0]])


class Simulated(NamedTuple):
    """The centroids, the program that made them, and how it ran."""

    centroids: np.ndarray
    program: Program
    execution: str


def _weighted_means(
    program: Program, angles: np.ndarray, weights: np.ndarray, n_parts: int
) -> np.ndarray:
    """The centroids, from running the program as `n_parts` equal parts: its registers, or one."""
    groups = [(list(range(program.width)), program.final)]
    if n_parts > 1:
        registers = np.reshape(program.final, (n_parts, -1)).tolist()
        parts = independent_groups(program)
        groups = [(next(g for g in parts if kept[0] in g), kept) for kept in registers]
    totals: list[np.ndarray | int] = [0] * weights.shape[1]
    for rows, factors in Factors(program.preparation, groups).blocks(angles):
        for label, column in enumerate(weights[rows].T):
            if (members := column > 0).any():
                part = product_sum([factor[members] for factor in factors], column[members])
                totals[label] = totals[label] + part
    return real_if_close(np.array(totals))


def simulate_centroids(
    placer: Placer,
    states: np.ndarray,
    weights: np.ndarray,
    n_copies: int,
    execution: str,
    *,
    read: bool,
) -> Simulated:
    """The weighted means, one per column of `weights`, of the rows' density matrices.

    If they are to be `read` in tomography, the program has the readout's errors too.
    """
    placed = placer.place(preparation_template(states.shape[1], n_copies))
    noisy = read and placer.device is not None and "training" in placer.device.noisy_stages
    program = placer.program(placed, ["training", None, "readout" if noisy else None])
    execution = choose_execution(program, n_copies, execution)
    angles = preparation_angles(states)
    centroids = _weighted_means(program, angles, weights, 1 if execution == "joint" else n_copies)
    if placer.device and n_copies > 1 and execution != choose_execution(program, n_copies, "auto"):
        # Synthesis turns a change in the last bit into other gates, and so into other noise.
        # Both executions therefore go on with the same digits, once they are seen to agree.
        joint, centroids = centroids, _weighted_means(program, angles, weights, n_copies)
        if (gap := np.abs(joint - centroids).max()) > 1e-12:
            raise SimulationError(f"The joint and the factored centroids differ by {gap:.2g}.")
    return Simulated(centroids, program, execution)


def sample_tomography(
    placer: Placer,
    states: np.ndarray,
    weights: np.ndarray,
    n_copies: int,
    shots: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[np.ndarray] | None]:
    """Tallies of random Pauli measurements on a sampler, (classes, 2 halves, 6^qubits), in one job.

    The readout's confusion matrices come with them if the device is to be mitigated.
    """
    circuit = preparation_template(states.shape[1], n_copies)
    width = circuit.num_qubits
    # Parameters are bound in the order of their names, so these follow the state's.
    turns = ParameterVector("basis", 2 * width)
    for qubit in range(width):
        circuit.rz(turns[2 * qubit], qubit)
        circuit.ry(turns[2 * qubit + 1], qubit)
    runner = SamplerCircuit(placer, circuit)
    rows, each = draw_rows(weights, shots, rng)
    bases = rng.integers(3, size=(*rows.shape, width))
    values = [preparation_angles(states)[rows.ravel()], _BASIS_ANGLES[bases].reshape(rows.size, -1)]
    outcomes = runner.outcomes(np.hstack(values), each, rng).reshape(*rows.shape, each)
    tallies = [tomography.tally(*pair) for pair in zip(bases, outcomes, strict=True)]
    return np.array(tallies), runner.calibrate()
