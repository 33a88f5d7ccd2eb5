"""Every row's held-out decision value, from one eigendecomposition per class.

Without row i, the observable Λ and the mean state σ each lose a term wΨᵢΨᵢᵀ. Once the weights of
its class are renormalised, the matrices and w are the same for that whole class.
"""

from collections.abc import Iterator

import numpy as np

from ..centroids.ensemble import RowEnsemble
from ..centroids.solvers import Solution, TrainingSet
from ..linalg import distinct_rows, eigh, matmul
from ..memory import row_blocks
from .downdate import downdated_roots, downdated_signs
from .measurement import NULL_TOLERANCE

# Below this, a value's sign is quadrature error, which could even follow the row's own label.
RESOLUTION = 1e-7
_HIGH_LEVERAGE = 0.99


def _coordinates(
    solution: Solution, X: np.ndarray, members: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the rows `members`, and their coordinates."""
    if isinstance(solution.ensemble, RowEnsemble):
        # Only the very coordinates that made Λ cancel in it down to the null tolerance.
        states, known = distinct_rows(X)[1][members], solution.ensemble.coordinates
        for rows in row_blocks(len(members), known.shape[1], 2**22):
            yield members[rows], known[states[rows]]
    else:
        for rows, coordinates, _ in solution.space.blocks(X.take(members, axis=0)):
            yield members[rows], coordinates


def _helstrom(
    data: TrainingSet, solution: Solution, label: int, weights: np.ndarray, null_space: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of one class's rows, and their decisions. A row of class c weighs `weights[c]`."""
    signed = weights * [-1, 1]
    values, vectors = eigh(solution.ensemble.combine(signed * data.class_totals()))
    for rows, coordinates in _coordinates(solution, data.X, np.flatnonzero(data.labels == label)):
        overlaps = np.square(matmul(coordinates, vectors))
        yield rows, downdated_signs(values, overlaps, signed[label], null_space)


def _pretty_good(
    data: TrainingSet, solution: Solution, label: int, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `_helstrom`, for the pretty good measurement. A later value replaces an earlier one."""
    values, vectors = eigh(solution.ensemble.combine(weights * data.class_totals()))
    above_rounding = values > NULL_TOLERANCE / 100
    values, vectors = values[above_rounding], vectors[:, above_rounding]
    signed = weights * [-1, 1]
    # With many rows the quadratic form of Λ is cheaper than a sum over them.
    many = len(data.X) > 3 * len(values)
    if many:
        observable = solution.ensemble.combine(signed * data.class_totals())
        observable = matmul(matmul(vectors.T, observable), vectors)
    for rows, coordinates in _coordinates(solution, data.X, np.flatnonzero(data.labels == label)):
        states = matmul(coordinates, vectors)
        whitened, leverage = downdated_roots(values, states, weights[label])
        if many:
            own = signed[label] * np.einsum("ij,ij->i", whitened, states) ** 2
            yield rows, np.einsum("ij,ij->i", matmul(whitened, observable), whitened) - own
            # The row's own term grows with its leverage, until subtracting it loses all digits.
            rows, whitened = rows[leverage > _HIGH_LEVERAGE], whitened[leverage > _HIGH_LEVERAGE]
        if len(rows):
            yield rows, _sum_over_others(data, solution, rows, matmul(whitened, vectors.T), signed)


def _sum_over_others(
    data: TrainingSet, solution: Solution, rows: np.ndarray, probes: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Σ_j signed[class of j] · (probe · Ψ_j)² for each row's probe, over all rows j but itself."""
    total = np.zeros(len(rows))
    for others, coordinates in _coordinates(solution, data.X, np.arange(len(data.X))):
        overlaps = matmul(probes, coordinates.T)
        overlaps[rows[:, None] == others] = 0
        total += np.einsum("ij,ij,j->i", overlaps, overlaps, signed[data.labels[others]])
    return total


def left_out_decisions(
    data: TrainingSet, solution: Solution, priors: np.ndarray, kind: str, null_space: str
) -> np.ndarray:
    """Each row's decision value under the `"helstrom"` or `"pretty-good"` measurement of the rest.

    The rows weigh the same, and each of the two classes has at least two. `priors[c]` are the
    priors once a row of class c is gone.
    """
    decisions = np.empty(len(data.X))
    for label, weights in enumerate(priors / (data.class_totals() - np.eye(2))):
        for rows, values in (
            _helstrom(data, solution, label, weights, null_space)
            if kind == "helstrom"
            else _pretty_good(data, solution, label, weights)
        ):
            decisions[rows] = values
    decisions[np.abs(decisions) < RESOLUTION] = 0
    return np.clip(decisions, -1, 1)
