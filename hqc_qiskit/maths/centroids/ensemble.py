"""Class centroids, in three forms. Each knows the basis of its coordinates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, adjoint, beside, namespace, stacked_rows, take_rows, zeros_beside
from ..bases.basis import Basis, for_mixed_states, true_coordinates
from ..bases.gram import GramBasis
from ..bases.product import ProductBasis
from ..bases.symmetric import SymmetricBasis
from ..linalg import (
    eigh,
    lower_outer_sum,
    matmul,
    mirrored,
    outer_sum,
    real_if_close,
    row_dots,
    squared_lengths,
    to_host,
)
from ..states.products import require_dense
from ..states.states import MixedStates, States
from .averaging import SortedRows, average
from .factors import factor_of, principal_factor_of


def _side_by_side(ensemble: "Ensemble", priors: np.ndarray) -> tuple[Array, np.ndarray]:
    factors = [root * ensemble.factor(label) for label, root in enumerate(np.sqrt(priors).tolist())]
    labels = np.repeat(np.arange(len(factors)), [factor.shape[1] for factor in factors])
    return stacked_rows([factor.T for factor in factors]).T, labels


@dataclass(frozen=True)
class MatrixEnsemble:
    """Centroids as matrices, shape (classes, dimension, dimension)."""

    basis: Basis
    centroids: Array

    @property
    def array(self) -> Array:
        """One of its arrays, which shows where it lies."""
        return self.centroids

    def combine(self, coefficients: np.ndarray) -> Array:
        """Σ_c coefficients[c] · ρ_c."""
        xp, (count, *shape) = namespace(self.centroids), self.centroids.shape
        flat = xp.reshape(self.centroids, (count, -1))
        return xp.reshape(matmul(beside(flat, 1.0 * coefficients[None]), flat), tuple(shape))

    def factor(self, label: int) -> Array:
        """B with B B† = ρ_label."""
        return factor_of(self.centroids[label, ...])

    def principal_factor(self, label: int) -> Array:
        """A `factor` whose columns are orthogonal."""
        return principal_factor_of(self.centroids[label, ...])

    def stacked_factors(self, priors: np.ndarray) -> tuple[Array, np.ndarray]:
        """Factors of all p_c ρ_c side by side, and the class of each column."""
        return _side_by_side(self, priors)

    def weights_on(self, label: int, vectors: Array) -> np.ndarray:
        """v† ρ_label v for each column v."""
        return to_host(row_dots(matmul(self.centroids[label, ...], vectors).T, vectors.T))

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


@dataclass(frozen=True)
class RowEnsemble:
    """Centroids as weighted rows. Each column of `weights`, shape (rows, classes), sums to 1.

    A mixed state takes several rows of `coordinates`, and `owners` names its row of `weights`.
    The Gram solver also leaves the single registers' `states`.
    """

    basis: Basis
    coordinates: Array
    weights: np.ndarray
    owners: np.ndarray | None = None
    states: Array | None = None

    @property
    def array(self) -> Array:
        """One of its arrays, which shows where it lies."""
        return self.coordinates

    @property
    def _row_weights(self) -> np.ndarray:
        return self.weights if self.owners is None else self.weights[self.owners]

    def _weighted(self, members: np.ndarray, weights: np.ndarray) -> Array:
        rows = take_rows(self.coordinates, members)
        rows *= beside(rows, np.sqrt(weights)[:, None])
        return rows

    def _rows(self, label: int) -> Array:
        weights = self._row_weights[:, label]
        return self._weighted(np.flatnonzero(weights), weights[weights != 0])

    def combine(self, coefficients: np.ndarray) -> Array:
        """Σ_c coefficients[c] · ρ_c."""
        total = zeros_beside(self.coordinates, (self.basis.size,) * 2)
        for label in np.flatnonzero(coefficients).tolist():
            part = lower_outer_sum(self._rows(label))
            part *= float(coefficients[label])
            total += part
        return mirrored(total)

    def factor(self, label: int) -> Array:
        """B with B B† = ρ_label, and no more columns than dimensions."""
        rows = self._rows(label)
        return rows.T if rows.shape[0] <= rows.shape[1] else factor_of(outer_sum(rows))

    def principal_factor(self, label: int) -> Array:
        """A `factor` whose columns are orthogonal."""
        rows = self._rows(label)
        if rows.shape[0] > rows.shape[1]:
            return principal_factor_of(lower_outer_sum(rows))
        return matmul(rows.T, eigh(lower_outer_sum(adjoint(rows)))[1])

    def stacked_factors(self, priors: np.ndarray) -> tuple[Array, np.ndarray]:
        """Factors of all p_c ρ_c side by side, and the class of each column."""
        weights = self._row_weights
        labels, members = np.nonzero(weights.T)
        if len(members) <= len(priors) * self.basis.size:
            return self._weighted(members, weights[members, labels] * priors[labels]).T, labels
        return _side_by_side(self, priors)

    def weights_on(self, label: int, vectors: Array) -> np.ndarray:
        """v† ρ_label v for each column v."""
        return to_host(squared_lengths(matmul(adjoint(vectors), self._rows(label).T)))


Ensemble = MatrixEnsemble | RowEnsemble


class KernelFactor(NamedTuple):
    """Each row's `features`, whose dot products are the kernel, in a basis of the rows `pivots`."""

    basis: GramBasis
    features: Array
    pivots: np.ndarray


@dataclass(frozen=True)
class KernelEnsemble:
    """Weighted rows without coordinates, for a measurement that needs only tr(ρσ)^n.

    `rows` are one register's vectors or density matrices.
    """

    basis: SymmetricBasis | ProductBasis
    rows: Array
    weights: np.ndarray
    factor: KernelFactor | None = None

    @property
    def array(self) -> Array:
        """One of its arrays, which shows where it lies."""
        return self.rows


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
        if isinstance(self.states, MixedStates):
            require_dense(basis.size, self.weights.shape[1])
            basis = for_mixed_states(basis)
            means = basis.means(self.states, self.weights)
            return MatrixEnsemble(basis, real_if_close(means))
        vectors = self.states.vectors
        require_dense(basis.size, self.weights.shape[1], vectors)
        labels, members = np.nonzero(self.weights.T)
        rows = SortedRows(labels, self.weights[members, labels], np.ones(self.weights.shape[1]))
        return MatrixEnsemble(
            basis, average(rows, lambda part: take_rows(vectors, members[part]), basis, vectors)
        )

    def as_rows(self) -> RowEnsemble:
        """Every row's coordinates, for measurements that are fitted to rows."""
        if isinstance(self.states, MixedStates):
            coordinates, owners = self.states.components()
            return RowEnsemble(self.basis, coordinates, self.weights, owners)
        coordinates = true_coordinates(self.basis, self.states.vectors)
        return RowEnsemble(self.basis, coordinates, self.weights)


# What a fitted model keeps, to build dense centroids and the bound on request.
Centroids = MatrixEnsemble | StateEnsemble


def observable_of(ensemble: Ensemble, priors: np.ndarray) -> Array:
    """Λ = p₁ρ₁ − p₀ρ₀."""
    return ensemble.combine(priors * [-1, 1])
