"""Levenberg–Marquardt on an ansatz's angles, with a stated effort."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.linalg import blas, lapack

from .ansatz import Ansatz, fewest_gates, repeated, round_robin
from .dilation import qubits_for
from .gates import Gate
from .objectives import Objective

MAX_STEPS = 80
_RESIDUAL_NORM = 1e-12
_STALL_STEPS, _STALL_RATIO = 10, 0.7


def gate_counts(fewest: int, *, projective: bool = True) -> list[int]:
    """The gates of each attempt. A few spare ones make a fit converge much sooner."""
    if not projective:
        # Effects close to projectors are about as hard as those, with up to twice the conditions.
        return np.linspace(fewest, 2 * fewest + 4, 8 if fewest < 50 else 4, dtype=int).tolist()
    n_attempts = 16 if fewest < 50 else 6 if fewest < 250 else 3
    return [
        fewest + attempt // 3 + math.floor(fewest * 0.01 * (1 + attempt**2 / 2))
        for attempt in range(n_attempts)
    ]


def _descend(
    ansatz: Ansatz, angles: np.ndarray, inputs: np.ndarray, readout: np.ndarray, goal: Objective
) -> np.ndarray | None:
    """Angles at which the residuals vanish, or None if they stall or the steps run out."""
    costs, damping, trial = [math.inf], 0.2, angles
    for _ in range(MAX_STEPS):
        matrices = ansatz.matrices(trial)
        forward = ansatz.forward(matrices, inputs)
        residuals, linearise = goal(readout.T @ forward[-1])
        cost = float(residuals @ residuals)
        if cost < _RESIDUAL_NORM**2:
            return trial
        if cost < costs[-1]:
            angles, damping = trial, damping / 2
            jacobian = linearise(ansatz.derivatives(ansatz.backward(matrices, readout), forward))
            normal, gradient = blas.dsyrk(1.0, jacobian.T, trans=1), jacobian @ residuals
        else:
            cost, damping = costs[-1], damping * 4
        costs.append(cost)
        if len(costs) > _STALL_STEPS and cost > _STALL_RATIO * costs[-1 - _STALL_STEPS]:
            break
        # Damping in proportion to the cost keeps convergence quadratic despite spare angles.
        damped = normal.copy(order="F")
        np.fill_diagonal(damped, normal.diagonal() + damping * cost + 1e-12)
        _, step, failed = lapack.dposv(damped, gradient, overwrite_a=True)
        if failed:
            break
        trial = angles - step
    return None


def fit(
    attempts: Iterable[Ansatz],
    inputs: np.ndarray,
    goal: Objective,
    rng: np.random.Generator,
    readout: np.ndarray | None = None,
) -> list[Gate] | None:
    """The gates of the first ansatz U that meets `goal` on the outputs readoutᵀ U inputs."""
    readout = np.eye(len(inputs)) if readout is None else readout
    for ansatz in attempts:
        # Quarter turns mix best: an RY near 0 or π nearly commutes with its neighbours.
        start = rng.normal(rng.choice([-math.pi / 2, math.pi / 2], ansatz.n_angles), 0.4)
        angles = _descend(ansatz, start, inputs, readout, goal)
        if angles is not None:
            return ansatz.gates(angles)
    return None


def fit_all_to_all(
    n_angles: int, inputs: np.ndarray, goal: Objective, rng: np.random.Generator
) -> list[Gate] | None:
    """`fit` with CZ gates between all pairs of qubits in turn, from `n_angles` angles up."""
    n_qubits = qubits_for(len(inputs))
    counts, pattern = gate_counts(fewest_gates(n_angles, n_qubits)), round_robin(n_qubits)
    return fit((Ansatz(n_qubits, repeated(pattern, n)) for n in counts), inputs, goal, rng)
