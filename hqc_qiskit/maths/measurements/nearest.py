"""Trace distances to centroids. Pure states need no eigendecomposition per row."""

from functools import reduce

import numpy as np

from ...progress import tracked
from ..bases import Basis, ProductBasis
from ..linalg import eigvalsh, matmul, squared_lengths, squared_moduli
from ..memory import row_blocks
from ..states import require_dense


def closeness(coordinates: np.ndarray, log_scale: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """One minus the trace distance to ρ = B B†, divided by exp(2 · `log_scale`).

    The columns of `factor` B are orthogonal, with squared lengths λ_k. The distance is the one
    positive eigenvalue μ of ΨΨ† − ρ, and with b = B†Ψ it solves t(μ) = 1 − μ, where
    t(μ) = Σ |b_k|² / (μ + λ_k). As 1/t is concave, the root of its tangent's version of that
    equation, a quadratic, falls to μ from above in a few steps.
    """
    spectrum = squared_lengths(factor.T)
    overlaps = squared_moduli(matmul(coordinates, factor.conj()))
    scale = np.exp(2 * log_scale)
    distance = np.ones(len(coordinates))
    result = np.zeros(len(coordinates))
    active = np.flatnonzero(overlaps.sum(axis=1) > 0)
    for _ in range(64):
        mu = distance[active]
        inverse = 1 / (mu[:, None] + spectrum)
        terms = overlaps[active] * inverse
        result[active] = value = terms.sum(axis=1)
        # t is modelled as strength / (μ + pole), with the same value and slope.
        reach = value / np.einsum("ij,ij->i", terms, inverse)
        pole, strength = reach - mu, value * scale[active] * reach
        root = (1 - pole + np.sqrt(np.maximum((1 + pole) ** 2 - 4 * strength, 0))) / 2
        distance[active] = np.clip(root, 1e-17, mu)
        active = active[mu - distance[active] > 1e-14]
        if not len(active):
            break
    return result


def mixed_closeness(states: np.ndarray, basis: Basis, factors: list[np.ndarray]) -> np.ndarray:
    """One minus the trace distance from each ρ^⊗n to each centroid B B†, (rows, centroids)."""
    whole = ProductBasis(basis.levels, basis.n_copies)
    require_dense(whole.size, 2 * len(factors))
    embedding = basis.embedding(whole)
    centroids = [matmul(b, b.conj().T) for b in (matmul(embedding, factor) for factor in factors)]
    distances = np.empty((len(states), len(factors)))
    for row in tracked("Measuring distances", row_blocks(len(states), 1, 1), len(states)):
        power = reduce(np.kron, [states[row.start]] * basis.n_copies)
        distances[row] = [np.abs(eigvalsh(power - rho)).sum() / 2 for rho in centroids]
    return 1 - distances
