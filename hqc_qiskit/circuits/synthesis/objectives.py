"""Residuals that vanish when a circuit's outputs are right.

All are amplitudes. Probabilities are flat where they reach zero, and converge slowly there.
"""

from collections.abc import Callable, Sequence

import numpy as np

# Maps derivatives of the outputs, (angles, strings, inputs), to those of the residuals.
Linearisation = Callable[[np.ndarray], np.ndarray]
Objective = Callable[[np.ndarray], tuple[np.ndarray, Linearisation]]


def match_amplitudes(wanted: np.ndarray, counted: np.ndarray) -> Objective:
    """The outputs must equal `wanted` wherever `counted` is true."""
    entries = np.flatnonzero(counted)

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
