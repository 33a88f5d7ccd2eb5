"""Each state's lead for each class over the first, as a function of the circuit's outputs.

A class's contrasts are its column of the vote table less the first, and a state's lead is their
mean over its bit strings. Both ways to compute it return the leads, shape (classes − 1, vectors),
and the map from their gradient to those of the outputs and the contrasts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...maths.linalg import eigh, lower_outer_sum, squared_moduli
from .network import product

Leads = tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]

# A direction with less than this share of the largest one's weight is rounding error.
_NEGLIGIBLE = 1e-13


def by_outcomes(
    coordinates: np.ndarray | None, outputs: np.ndarray, contrasts: np.ndarray
) -> Leads:
    """Through each vector's bit strings. Without `coordinates`, the outputs are their own."""
    amplitudes = outputs if coordinates is None else product(coordinates.T, outputs)
    outcomes = squared_moduli(amplitudes)

    def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_output = amplitudes * product(gradient.T, 2 * contrasts)
        if coordinates is not None:
            by_output = product(coordinates.conj(), by_output)
        return by_output, product(gradient, outcomes)

    return product(contrasts, outcomes.T), pullback


def by_observables(coordinates: np.ndarray, outputs: np.ndarray, contrasts: np.ndarray) -> Leads:
    """Through one small matrix per class, so that no vector is ever written out in bit strings."""
    bras, conjugates = coordinates.conj(), outputs.conj()
    leads = [
        np.einsum("ji,ji->i", coordinates, product(product(outputs * row, conjugates.T), bras)).real
        for row in contrasts
    ]

    def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pulled = np.array(
            [product(product(bras * row, coordinates.T), outputs) for row in gradient]
        )
        by_output = np.einsum("cjs,cs->js", pulled, 2 * contrasts)
        return by_output, np.einsum("cjs,js->cs", pulled, conjugates).real

    return np.array(leads), pullback


def _span(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the given ones."""
    used = np.flatnonzero(vectors.any(axis=0))
    weights, directions = eigh(lower_outer_sum(vectors[:, used]))
    kept = weights > _NEGLIGIBLE * weights[-1]
    basis = np.zeros((kept.sum(), vectors.shape[1]), dtype=vectors.dtype)
    basis[:, used] = directions[:, kept].T
    return basis


def cheapest_leads(
    vectors: np.ndarray, n_strings: int, n_classes: int
) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], Leads]]:
    """The inputs to send through the circuit, and the function that makes leads of their outputs.

    Copies of a state span few dimensions, so a basis is often far smaller than the vectors.
    """
    if 2 * len(vectors) <= vectors.shape[1] or 2 * len(basis := _span(vectors)) > len(vectors):
        return vectors, partial(by_outcomes, None)
    way = by_observables if (n_classes - 1) * len(basis) <= n_strings else by_outcomes
    return basis, partial(way, product(basis.conj(), vectors.T))
