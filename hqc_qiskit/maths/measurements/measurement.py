"""The Helstrom and pretty good measurements, in any orthonormal coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..linalg import eigh, lower_outer_sum, matmul

# The computed sign of a smaller eigenvalue is rounding noise. Both paths share this tolerance.
NULL_TOLERANCE = 1e-14


class Projectors(NamedTuple):
    """Projectors on the positive, negative and zero eigenspaces of the Helstrom observable."""

    positive: np.ndarray
    negative: np.ndarray
    null: np.ndarray


@dataclass(frozen=True)
class Measurement:
    """A measurement whose outcomes each name a class.

    With v_j the columns of `vectors`, Σ v_j v_j† is a projector P, and class c has the effect
    Σ_{j: labels[j] = c} v_j v_j† + null_shares[c] (1 − P). The Helstrom measurement's vectors are
    orthonormal. The pretty good measurement's are not, and may outnumber the dimensions.
    """

    vectors: np.ndarray
    labels: np.ndarray
    null_shares: np.ndarray

    @property
    def class_weights(self) -> np.ndarray:
        """Each outcome's share of each class, shape (outcomes, classes)."""
        return np.eye(len(self.null_shares))[self.labels]

    def excess(self, coordinates: np.ndarray) -> np.ndarray:
        """Class probabilities of real pure states, one per row, less `null_shares`.

        Leaving out the constant keeps the sign of values far below rounding error.
        """
        amplitudes = matmul(coordinates, self.vectors)
        return matmul(np.square(amplitudes, out=amplitudes), self.class_weights - self.null_shares)

    def effects(self) -> np.ndarray:
        """The effect of each class, shape (classes, dimension, dimension)."""
        parts = [self.vectors[:, self.labels == c] for c in range(len(self.null_shares))]
        effects = np.array([matmul(part, part.conj().T) for part in parts])
        null = np.eye(len(self.vectors)) - effects.sum(axis=0)
        for effect, share in zip(effects, self.null_shares, strict=True):
            effect += share * null
        return effects

    def projectors(self) -> Projectors:
        """The eigenspaces of a Helstrom measurement, whichever way it shares the null space."""
        negative, positive, null = replace(self, null_shares=np.array([0.0, 0.0, 1.0])).effects()
        return Projectors(positive, negative, null)

    def embedded(self, isometry: np.ndarray) -> "Measurement":
        """The same measurement in a larger space, into which `isometry` maps this one."""
        return replace(self, vectors=matmul(isometry, self.vectors))


def helstrom(observable: np.ndarray, null_space: str = "split") -> tuple[Measurement, float]:
    """The measurement of the sign of Λ = p₁ρ₁ − p₀ρ₀, and the bound (1 + ‖Λ‖₁)/2."""
    values, vectors = eigh(observable)
    kept = np.abs(values) > NULL_TOLERANCE
    shares = np.array([0.5, 0.5] if null_space == "split" else [0.0, 1.0])
    measurement = Measurement(vectors[:, kept], (values[kept] > 0).astype(np.intp), shares)
    return measurement, bound_of_spectrum(values)


def bound_of_spectrum(values: np.ndarray) -> float:
    """The Helstrom bound, from the eigenvalues of Λ."""
    return min(1.0, float(1 + np.abs(values).sum()) / 2)


def _orthonormal_rows(rows: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on nearly orthonormal rows, so that the effects sum to 1."""
    lower = scipy.linalg.cholesky(lower_outer_sum(rows.T), lower=True, check_finite=False)
    return scipy.linalg.solve_triangular(
        lower, rows, lower=True, overwrite_b=True, check_finite=False
    )


def pretty_good(factors: Sequence[np.ndarray]) -> Measurement:
    """The measurement σ^(−1/2) p_c ρ_c σ^(−1/2), from factors B_c with B_c B_c† = p_c ρ_c."""
    stacked = np.hstack(factors)
    values, vectors = eigh(lower_outer_sum(stacked.T))
    # Largest first, so that the inexact rows of small eigenvalues are the ones corrected.
    kept = np.flatnonzero(values > NULL_TOLERANCE)[::-1]
    support = vectors[:, kept]
    # Rotating first keeps the rounding error of small eigenvalues out of the large ones.
    whitened = matmul(support.conj().T, stacked)
    whitened /= np.sqrt(values[kept])[:, None]
    if len(kept) and values[kept[-1]] < 1e-4 * values[-1]:
        whitened = _orthonormal_rows(whitened)
    labels = np.repeat(np.arange(len(factors)), [factor.shape[1] for factor in factors])
    return Measurement(matmul(support, whitened), labels, np.full(len(factors), 1 / len(factors)))
