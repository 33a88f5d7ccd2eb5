"""Fitting an ansatz's angles until its outputs are exactly right: the goals, and the solver."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.linalg import blas, lapack

from ...progress import counted
from ..ansatz import Ansatz, fewest_gates, repeated, round_robin
from ..gates import Gate
from .generic import qubits_for

# --------------------------------------------------------------------------------------------------
# Residuals that vanish when a circuit's outputs are right.
#
# All are amplitudes. Probabilities are flat where they reach zero, and converge slowly there.

# Maps derivatives of the outputs, (angles, strings, inputs), to those of the residuals.
Linearisation = Callable[[np.ndarray], np.ndarray]
Objective = Callable[[np.ndarray], tuple[np.ndarray, Linearisation]]


def match_amplitudes(wanted: np.ndarray, mask: np.ndarray) -> Objective:
    """The outputs must equal `wanted` wherever `mask` is true."""
    entries = np.flatnonzero(mask)

    def linearisation(derivatives: np.ndarray) -> np.ndarray:
        return derivatives.reshape(len(derivatives), -1).take(entries, axis=1)

    return lambda outputs: ((outputs - wanted).take(entries), linearisation)


def stay_in_groups(ranks: np.ndarray, groups: Sequence[np.ndarray]) -> Objective:
    """The inputs come in groups of `ranks`, and each must land on its own group's strings."""
    wrong = np.ones((sum(map(len, groups)), ranks.sum()), dtype=bool)
    owners = np.repeat(np.arange(len(ranks)), ranks)
    for at, strings in enumerate(groups):
        wrong[np.ix_(strings, owners == at)] = False
    # Inputs that fill their strings leave no room for others, which saves those residuals.
    full = [strings for strings, rank in zip(groups, ranks, strict=False) if len(strings) == rank]
    if full:
        wrong[max(full, key=len)] = False
    return match_amplitudes(np.zeros(wrong.shape), wrong)


def _match_effect(factor: np.ndarray, strings: np.ndarray) -> Objective:
    """The outputs B on `strings` must have BᵀB = F Fᵀ.

    In the effect's eigenbasis, B must be Q diag(s) for some isometry Q. The residual is B's
    distance from the nearest such matrix, without the directions in which only Q changes.
    """
    rank = factor.shape[1]
    axes, lengths, _ = np.linalg.svd(factor)
    support, kernel = axes[:, :rank], axes[:, rank:]
    row, column = np.triu_indices(rank)
    norms = np.hypot(lengths[row], lengths[column]) * np.where(row == column, np.sqrt(2), 1)
    upper, lower = lengths[row] / norms, lengths[column] / norms

    def objective(outputs: np.ndarray) -> tuple[np.ndarray, Linearisation]:
        left, _, right = np.linalg.svd(outputs[strings] @ support * lengths, full_matrices=False)
        nearest = left @ right

        def linearisation(derivatives: np.ndarray) -> np.ndarray:
            block = derivatives[:, strings]
            inside = nearest.T @ block @ support
            symmetric = upper * inside[:, row, column] + lower * inside[:, column, row]
            return np.hstack([symmetric, (block @ kernel).reshape(len(block), -1)])

        residuals = linearisation(outputs[None])[0]
        residuals[np.flatnonzero(row == column)] -= lengths
        return residuals, linearisation

    return objective


def match_effects(factors: Sequence[np.ndarray], groups: Sequence[np.ndarray]) -> Objective:
    """Each group of strings must have the effect F Fᵀ, and a last, extra group no amplitude."""
    unused = np.zeros((len(factors[0]), 0))
    parts = [_match_effect(*pair) for pair in zip([*factors, unused], groups, strict=True)]

    def objective(outputs: np.ndarray) -> tuple[np.ndarray, Linearisation]:
        residuals, maps = zip(*(part(outputs) for part in parts), strict=True)
        return np.concatenate(residuals), lambda slopes: np.hstack([m(slopes) for m in maps])

    return objective


# --------------------------------------------------------------------------------------------------
# Levenberg–Marquardt on an ansatz's angles, with a stated effort.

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
    for _ in counted("Steps on the angles", range(MAX_STEPS)):
        outputs, derivatives = ansatz.jacobian(trial, inputs, readout)
        residuals, linearise = goal(outputs)
        cost = float(residuals @ residuals)
        if cost < _RESIDUAL_NORM**2:
            return trial
        if cost < costs[-1]:
            angles, damping = trial, damping / 2
            jacobian = linearise(derivatives())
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
