"""Labelled rows, and the mean state of each class in the forms that measurements are fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..progress import tracked
from .bases import (
    Basis,
    GramBasis,
    ProductBasis,
    SymmetricBasis,
    coordinate_blocks,
    for_mixed_states,
    most_threads,
    thread_blocks,
    true_coordinates,
)
from .linalg import (
    Array,
    adjoint,
    cholesky,
    distinct_rows,
    eigh,
    lower_outer_sum,
    matmul,
    mirrored,
    move_to,
    namespace,
    on_host,
    outer_sum,
    pivoted_cholesky,
    real_if_close,
    row_dots,
    squared_lengths,
    stacked_rows,
    take_columns,
    take_rows,
    to_host,
    zeros_at,
)
from .states import MixedStates, States, require_dense
from .threads import in_threads

# --------------------------------------------------------------------------------------------------
# Labelled rows.


class TrainingSet(NamedTuple):
    """Validated rows, their class indices, and their positive weights unless all are equal."""

    X: Array
    labels: np.ndarray
    weights: np.ndarray | None
    n_classes: int

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def balanced_weights(self) -> np.ndarray:
        """Each row's share of its class."""
        return (1 if self.weights is None else self.weights) / self.class_totals()[self.labels]

    def merged(self) -> tuple[Array, np.ndarray]:
        """The distinct rows, and the share that each has of each class, (rows, classes)."""
        rows, index = distinct_rows(self.X)
        cells = index * self.n_classes + self.labels
        totals = np.bincount(cells, self.weights, rows.shape[0] * self.n_classes)
        return rows, totals.reshape(-1, self.n_classes) / self.class_totals()

    def count_distinct(self, enough: int) -> int:
        """How many rows differ. Once `enough` do, all are taken to, which spares sorting them."""
        n_rows = len(self.labels)
        head = take_rows(self.X, np.arange(min(n_rows, 4 * enough)))
        found = distinct_rows(head)[0].shape[0]
        if head.shape[0] == n_rows:
            return found
        return n_rows if found >= enough else distinct_rows(self.X)[0].shape[0]


# --------------------------------------------------------------------------------------------------
# Factors B of a centroid, with B B† = ρ.

_ROUNDING = 2 * np.finfo(float).eps
# A Cholesky factor whose trace is further off than this has met a negative eigenvalue.
_TRACE_TOLERANCE = 1e-13


def principal_factor_of(matrix: Array) -> Array:
    """A factor with orthogonal columns."""
    values, vectors = eigh(matrix)
    kept = np.flatnonzero(values > _ROUNDING * values.max(initial=0))
    return take_columns(vectors, kept) * move_to(vectors, np.sqrt(values[kept]))


def factor_of(matrix: Array) -> Array:
    """Any factor with about as many columns as the rank. Cholesky's is the quickest."""
    if (lower := cholesky(namespace(matrix).asarray(matrix, copy=True))) is not None:
        return lower
    if on_host(matrix):
        diagonal = matrix.diagonal().real
        lower, order = pivoted_cholesky(np.array(matrix, order="F"), _ROUNDING * diagonal.max())
        if abs(squared_lengths(lower).sum() - diagonal.sum()) <= _TRACE_TOLERANCE:
            return lower[order.argsort()]
    return principal_factor_of(matrix)


# --------------------------------------------------------------------------------------------------
# Summing ΨΨ† over the rows of each class, a block at a time and on all threads.


class SortedRows(NamedTuple):
    """The ascending class of each row, its weight unless all are 1, and each class's total."""

    labels: np.ndarray
    weights: np.ndarray | None
    totals: np.ndarray

    def part(self, rows: slice) -> "SortedRows":
        weights = None if self.weights is None else self.weights[rows]
        return SortedRows(self.labels[rows], weights, self.totals)


def _add(sums: dict[int, Array], label: int, matrix: Array) -> None:
    if label in sums:
        matrix += sums[label]
    sums[label] = matrix


def _sums(basis: Basis, part: SortedRows, vectors: Array) -> dict[int, Array]:
    labels, weights, _ = part
    sums: dict[int, Array] = {}
    for rows in coordinate_blocks(len(labels), basis.size, vectors):
        coordinates = true_coordinates(basis, vectors[rows, :])
        if weights is not None:
            coordinates = coordinates * move_to(vectors, np.sqrt(weights[rows, None]))
        present = range(labels[rows.start], labels[rows.stop - 1] + 1)
        edges = np.searchsorted(labels[rows], [*present, present.stop]).tolist()
        for label, start, stop in zip(present, edges, edges[1:], strict=False):
            _add(sums, label, lower_outer_sum(coordinates[start:stop, :]))
    return {label: mirrored(lower) for label, lower in sums.items()}


def average(
    rows: SortedRows,
    vectors_of: Callable[[slice], Array],
    basis: Basis,
    near: Array,
    *,
    threads: bool = True,
) -> Array:
    """The centroids, shape (classes, dimension, dimension).

    `vectors_of` gives the states of some of the rows. With `threads`, it is called from several.
    """
    parts = list(thread_blocks(len(rows.labels), basis.size, near))

    def total(results: Iterator[dict[int, Array]]) -> dict[int, Array]:
        sums: dict[int, Array] = {}
        for _ in tracked("Averaging the rows", parts, len(rows.labels)):
            for label, matrix in next(results).items():
                _add(sums, label, matrix)
        return sums

    most = most_threads(parts, basis.size, near) if threads else 1
    sums = in_threads(
        lambda part: _sums(basis, rows.part(part), vectors_of(part)), parts, total, most
    )
    matrix = next(iter(sums.values()))
    xp = namespace(matrix)
    centroids = xp.stack(
        [sums.pop(c) if c in sums else xp.zeros_like(matrix) for c in range(len(rows.totals))]
    )
    centroids /= move_to(centroids, rows.totals[:, None, None])
    return centroids


# --------------------------------------------------------------------------------------------------
# Class centroids, in three forms. Each knows the basis of its coordinates.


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
        return xp.reshape(matmul(move_to(flat, 1.0 * coefficients[None]), flat), tuple(shape))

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
        rows *= move_to(rows, np.sqrt(weights)[:, None])
        return rows

    def _rows(self, label: int) -> Array:
        weights = self._row_weights[:, label]
        return self._weighted(np.flatnonzero(weights), weights[weights != 0])

    def combine(self, coefficients: np.ndarray) -> Array:
        """Σ_c coefficients[c] · ρ_c."""
        total = zeros_at(self.coordinates, (self.basis.size,) * 2)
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
