"""Class centroids, in three forms. Each knows the basis of its coordinates."""

from dataclasses import dataclass

import numpy as np

from ...progress import tracked
from ..bases.basis import Basis, coordinate_blocks, for_mixed_states
from ..bases.product import ProductBasis
from ..linalg import (
    eigh,
    lower_outer_sum,
    matmul,
    mirrored,
    outer_sum,
    real_if_close,
    squared_lengths,
)
from ..states.products import require_dense
from ..states.states import MixedStates, States


def factor_of(matrix: np.ndarray) -> np.ndarray:
    """B, with orthogonal columns and B B† = `matrix`."""
    values, vectors = eigh(matrix)
    kept = values > 2 * np.finfo(float).eps * values.max(initial=0)
    return vectors[:, kept] * np.sqrt(values[kept])


@dataclass(frozen=True)
class MatrixEnsemble:
    """Centroids as matrices, shape (classes, dimension, dimension)."""

    basis: Basis
    centroids: np.ndarray

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """Σ_c coefficients[c] · ρ_c."""
        return np.einsum("c,cij->ij", coefficients, self.centroids)

    def factor(self, label: int) -> np.ndarray:
        """B with B B† = ρ_label."""
        return factor_of(self.centroids[label])

    def principal_factor(self, label: int) -> np.ndarray:
        """A `factor` whose columns are orthogonal."""
        return self.factor(label)

    def weights_on(self, label: int, vectors: np.ndarray) -> np.ndarray:
        """v† ρ_label v for each column v."""
        return np.einsum("ij,ij->j", vectors.conj(), matmul(self.centroids[label], vectors)).real

    def within(self, basis: Basis) -> "MatrixEnsemble":
        """The centroids in a larger basis, or their part in a smaller one."""
        if basis is self.basis or (type(basis), basis.size) == (ProductBasis, self.basis.size):
            return MatrixEnsemble(basis, self.centroids)
        if isinstance(basis, ProductBasis):
            change = self.basis.embedding(basis)
        else:
            assert isinstance(self.basis, ProductBasis)
            change = basis.embedding(self.basis).conj().T
        changed = [matmul(matmul(change, rho), change.conj().T) for rho in self.centroids]
        return MatrixEnsemble(basis, np.array(changed))

    def in_coordinates(self) -> "MatrixEnsemble":
        return self


@dataclass(frozen=True)
class RowEnsemble:
    """Centroids as weighted rows. Each column of `weights`, shape (rows, classes), sums to 1.

    A mixed state takes several rows of `coordinates`, and `owners` names its row of `weights`.
    """

    basis: Basis
    coordinates: np.ndarray
    weights: np.ndarray
    owners: np.ndarray | None = None

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """Σ_c coefficients[c] · ρ_c."""
        total = np.zeros((self.basis.size,) * 2, self.coordinates.dtype, order="F")
        for label in np.flatnonzero(coefficients).tolist():
            part = lower_outer_sum(self._rows(label))
            part *= coefficients[label]
            total += part
        return mirrored(total)

    def _rows(self, label: int) -> np.ndarray:
        weights = self.weights[slice(None) if self.owners is None else self.owners, label]
        rows = self.coordinates[weights > 0]
        rows *= np.sqrt(weights[weights > 0, None])
        return rows

    def factor(self, label: int) -> np.ndarray:
        """B with B B† = ρ_label, and no more columns than dimensions."""
        rows = self._rows(label)
        return rows.T if len(rows) <= rows.shape[1] else factor_of(outer_sum(rows))

    def principal_factor(self, label: int) -> np.ndarray:
        """A `factor` whose columns are orthogonal."""
        factor = self.factor(label)
        return matmul(factor, eigh(lower_outer_sum(factor.conj()))[1])

    def weights_on(self, label: int, vectors: np.ndarray) -> np.ndarray:
        """v† ρ_label v for each column v."""
        return squared_lengths(matmul(vectors.conj().T, self._rows(label).T))


Ensemble = MatrixEnsemble | RowEnsemble


@dataclass(frozen=True)
class StateEnsemble:
    """Centroids as single registers' states and their weights, which is small at any size.

    Each column of `weights`, shape (rows, classes), sums to 1. `basis` is the one to work in.
    """

    basis: Basis
    states: States
    weights: np.ndarray

    def within(self, basis: Basis) -> MatrixEnsemble:
        """The centroids, or their part in `basis`, as matrices."""
        require_dense(basis.size, self.weights.shape[1])
        if isinstance(self.states, MixedStates):
            means = for_mixed_states(basis).means(self.states, self.weights)
            return MatrixEnsemble(basis, real_if_close(means))
        vectors = self.states.vectors
        centroids = np.zeros((self.weights.shape[1], basis.size, basis.size), vectors.dtype)
        blocks = coordinate_blocks(len(vectors), basis.size)
        for rows in tracked("Averaging the rows", blocks, len(vectors)):
            block = _true_coordinates(basis, vectors[rows])
            for centroid, weights in zip(centroids, self.weights[rows].T, strict=True):
                if (members := weights > 0).any():
                    centroid += outer_sum(block[members] * np.sqrt(weights[members, None]))
        return MatrixEnsemble(basis, centroids)

    def as_rows(self) -> RowEnsemble:
        """Every row's coordinates, for measurements that are fitted to rows."""
        if isinstance(self.states, MixedStates):
            coordinates, owners = self.states.components()
            return RowEnsemble(self.basis, coordinates, self.weights, owners)
        coordinates = _true_coordinates(self.basis, self.states.vectors)
        return RowEnsemble(self.basis, coordinates, self.weights)

    def in_coordinates(self) -> Ensemble:
        """Rows or matrices in `basis`, whichever is smaller."""
        few = not isinstance(self.states, MixedStates) and len(self.states) <= 2 * self.basis.size
        return self.as_rows() if few else self.within(self.basis)


def _true_coordinates(basis: Basis, vectors: np.ndarray) -> np.ndarray:
    coordinates, log_scale = basis.coordinates(vectors)
    return coordinates * np.exp(log_scale)[:, None] if log_scale.any() else coordinates


# What a fitted model keeps, to build dense centroids and the bound on request.
Centroids = MatrixEnsemble | StateEnsemble


def observable_of(ensemble: Ensemble, priors: np.ndarray) -> np.ndarray:
    """Λ = p₁ρ₁ − p₀ρ₀."""
    return ensemble.combine(priors * [-1, 1])
