"""Class centroids in orthonormal coordinates, and the measurement that tells them apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..linalg import eigh, eigvalsh, lower_outer_sum, matmul, mirrored, outer_sum
from ..measurements.measurement import Measurement, bound_of_spectrum, helstrom, pretty_good


@dataclass(frozen=True)
class MatrixEnsemble:
    """Centroids as matrices, shape (classes, dimension, dimension)."""

    centroids: np.ndarray

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """Σ_c coefficients[c] · ρ_c."""
        return np.einsum("c,cij->ij", coefficients, self.centroids)

    def factor(self, label: int) -> np.ndarray:
        """B with B B† = ρ_label."""
        values, vectors = eigh(self.centroids[label])
        kept = values > 2 * np.finfo(float).eps * values.max(initial=0)
        return vectors[:, kept] * np.sqrt(values[kept])

    def principal_factor(self, label: int) -> np.ndarray:
        """A `factor` whose columns are orthogonal."""
        return self.factor(label)


@dataclass(frozen=True)
class RowEnsemble:
    """Centroids as weighted rows. Each column of `weights`, shape (rows, classes), sums to 1."""

    coordinates: np.ndarray
    weights: np.ndarray

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """Σ_c coefficients[c] · ρ_c."""
        total = np.zeros((self.coordinates.shape[1],) * 2, order="F")
        for label in np.flatnonzero(coefficients).tolist():
            part = lower_outer_sum(self._rows(label))
            part *= coefficients[label]
            total += part
        return mirrored(total)

    def _rows(self, label: int) -> np.ndarray:
        members = self.weights[:, label] > 0
        rows = self.coordinates[members]
        rows *= np.sqrt(self.weights[members, label, None])
        return rows

    def factor(self, label: int) -> np.ndarray:
        """B with B Bᵀ = ρ_label, and no more columns than dimensions."""
        rows = self._rows(label)
        if len(rows) <= rows.shape[1]:
            return rows.T
        return MatrixEnsemble(outer_sum(rows)[None]).factor(0)

    def principal_factor(self, label: int) -> np.ndarray:
        """A `factor` whose columns are orthogonal."""
        factor = self.factor(label)
        return matmul(factor, eigh(lower_outer_sum(factor))[1])


Ensemble = MatrixEnsemble | RowEnsemble


class Discrimination(NamedTuple):
    """A measurement, its chance to name the right class, and the best chance for two classes."""

    measurement: Measurement
    success: float
    bound: float | None


def observable_of(ensemble: Ensemble, priors: np.ndarray) -> np.ndarray:
    """Λ = p₁ρ₁ − p₀ρ₀."""
    return ensemble.combine(priors * [-1, 1])


def discriminate(
    ensemble: Ensemble, priors: np.ndarray, kind: str, null_space: str = "split"
) -> Discrimination:
    """Work out the `"helstrom"` or the `"pretty-good"` measurement of the centroids."""
    if kind == "helstrom":
        measurement, best = helstrom(observable_of(ensemble, priors), null_space)
        return Discrimination(measurement, best, best)
    factors = [np.sqrt(prior) * ensemble.factor(label) for label, prior in enumerate(priors)]
    measurement = pretty_good(factors)
    success = 0.0
    for label, factor in enumerate(factors):
        own = matmul(measurement.vectors[:, measurement.labels == label].conj().T, factor)
        outside = priors[label] - np.square(np.abs(factor)).sum()
        success += np.square(np.abs(own)).sum() + outside / len(priors)
    two = len(priors) == 2
    bound = bound_of_spectrum(eigvalsh(observable_of(ensemble, priors))) if two else None
    return Discrimination(measurement, min(1.0, float(success)), bound)
