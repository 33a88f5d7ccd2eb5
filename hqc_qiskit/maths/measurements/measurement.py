"""A measurement in a basis, and what it gives on states."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..bases import (
    Basis,
    GramBasis,
    ProductBasis,
    SymmetricBasis,
    coordinate_blocks,
    for_mixed_states,
    nearest_overlaps,
    raised,
    restore_scale,
    true_coordinates,
)
from ..centroids import Ensemble
from ..inverse_root import InverseRoot
from ..linalg import (
    Array,
    adjoint,
    cholesky,
    conj,
    divide_by_adjoint,
    eigh,
    lower_outer_sum,
    matmul,
    move_to,
    namespace,
    side_by_side,
    squared_moduli,
    stacked_rows,
    take_columns,
)
from ..states import MixedStates, States, require_dense

# --------------------------------------------------------------------------------------------------
# The outcomes σ^(−1/2) B of a pretty good measurement, with σ = B B†, left in their factors.

# Past this spread of σ's eigenvalues, the whitened rows are no longer orthonormal to 1e-12.
_WELL_CONDITIONED = 1e4


def _orthonormal_rows(rows: Array) -> Array:
    """Gram–Schmidt on nearly orthonormal rows, so that the effects sum to 1."""
    return adjoint(divide_by_adjoint(adjoint(rows), cholesky(lower_outer_sum(rows.T))))


def whitened_columns(stacked: Array, cut: float) -> Array:
    """σ^(−1/2) B on the eigenvalues of σ above `cut`. Its own such σ is a projector to 1e-12."""
    values, vectors = eigh(lower_outer_sum(stacked.T))
    # Largest first, so that the inexact rows of small eigenvalues are the ones corrected.
    kept = np.flatnonzero(values > cut)[::-1]
    support = take_columns(vectors, kept)
    lengths = move_to(stacked, np.sqrt(values[kept]))
    if not len(kept) or values[kept[-1]] * _WELL_CONDITIONED >= values[-1]:
        return matmul(matmul(support / lengths, adjoint(support)), stacked)
    # Rotating first keeps the rounding error of small eigenvalues out of the large ones.
    whitened = matmul(adjoint(support), stacked)
    whitened /= lengths[:, None]
    return matmul(support, _orthonormal_rows(whitened))


@dataclass(frozen=True)
class Whitened(ABC):
    """Columns σ^(−1/2) B in `basis`. Finding them costs as much as measuring that many rows."""

    basis: Basis
    root: InverseRoot

    @property
    @abstractmethod
    def stacked(self) -> Array:
        """B."""

    @abstractmethod
    def amplitudes(self, states: Array) -> tuple[Array, Array]:
        """Each state's overlap with each column, and the log of a factor left out of them."""

    @property
    @abstractmethod
    def product(self) -> Array:
        """The columns, to the same rounding error as `amplitudes`."""


@dataclass(frozen=True)
class WhitenedCoordinates(Whitened):
    """`root` is that of σ, and `columns` are B."""

    columns: Array

    @property
    def stacked(self) -> Array:
        return self.columns

    def amplitudes(self, states: Array) -> tuple[Array, Array]:
        coordinates, log_scale = self.basis.coordinates(states)
        return matmul(self.root.times(coordinates), conj(self.columns)), log_scale

    @cached_property
    def product(self) -> Array:
        return self.root.times(self.columns.T).T


@dataclass(frozen=True)
class WhitenedOverlaps(Whitened):
    """`root` is that of G = B† B, for σ^(−1/2) B = B G^(−1/2). Rows then need no coordinates.

    B's columns are the powers of `states`, times their `lengths`.
    """

    states: Array
    lengths: Array

    @property
    def stacked(self) -> Array:
        return true_coordinates(self.basis, self.states).T * self.lengths

    def amplitudes(self, states: Array) -> tuple[Array, Array]:
        overlaps, n_copies = matmul(states, adjoint(self.states)), self.basis.n_copies
        nearest = nearest_overlaps(overlaps)
        overlaps /= nearest[:, None]
        overlaps = raised(overlaps, n_copies)
        overlaps *= self.lengths
        return self.root.times(overlaps), n_copies * namespace(states).log(nearest)

    @cached_property
    def product(self) -> Array:
        return conj(self.root.times(conj(self.stacked)))


# --------------------------------------------------------------------------------------------------
# A measurement in a basis, and what it gives on states.

# The computed sign of a smaller eigenvalue is rounding noise. Both paths share this tolerance.
NULL_TOLERANCE = 1e-14
# Multiplying factors out costs as much as measuring a row for each outcome, and the rows that
# follow are then a few times cheaper.
_ROWS_PER_OUTCOME = 2


class Projectors(NamedTuple):
    """Projectors on the positive, negative and zero eigenspaces of the Helstrom observable."""

    positive: np.ndarray
    negative: np.ndarray
    null: np.ndarray


@dataclass(frozen=True)
class Measurement:
    """A measurement whose outcomes each name a class.

    With v_j the columns of `vectors`, in the coordinates of `basis`, Σ v_j v_j† is a projector P.
    Class c has the effect Σ_{j: labels[j] = c} v_j v_j† + null_shares[c] (1 − P), so all that lies
    outside the basis is null space. The Helstrom measurement's vectors are orthonormal. Those of
    other kinds are not, and may outnumber the dimensions.

    `outcomes` are the vectors, or factors from which they are worked out when they are first read.
    """

    basis: Basis
    outcomes: Array | Whitened
    labels: np.ndarray
    null_shares: np.ndarray

    @cached_property
    def _multiplied_out(self) -> Array:
        return whitened_columns(self.outcomes.stacked, NULL_TOLERANCE)

    @property
    def vectors(self) -> Array:
        return self._multiplied_out if isinstance(self.outcomes, Whitened) else self.outcomes

    @property
    def n_classes(self) -> int:
        return len(self.null_shares)

    @property
    def class_weights(self) -> np.ndarray:
        """Each outcome's share of each class, shape (outcomes, classes)."""
        return np.eye(self.n_classes)[self.labels]

    @property
    def width(self) -> int:
        """The most numbers that measuring takes for one row."""
        return max(self.basis.size, len(self.labels))

    def for_rows(self, n_rows: int) -> "Measurement":
        """The form that measures so many rows soonest."""
        if isinstance(self.outcomes, Whitened) and n_rows > _ROWS_PER_OUTCOME * len(self.labels):
            return Measurement(self.basis, self.outcomes.product, self.labels, self.null_shares)
        return self

    @cached_property
    def _votes(self) -> np.ndarray:
        return self.class_weights - self.null_shares

    def _pure_values(self, vectors: Array) -> Array:
        if isinstance(self.outcomes, Whitened):
            amplitudes, log_scale = self.outcomes.amplitudes(vectors)
        else:
            coordinates, log_scale = self.basis.coordinates(vectors)
            amplitudes = matmul(coordinates, conj(self.outcomes))
        decision_values = matmul(squared_moduli(amplitudes), move_to(vectors, self._votes))
        return restore_scale(decision_values, log_scale)

    def decision_values(self, states: States) -> Array:
        """Each class's probability less 1/classes, shape (rows, classes).

        Leaving out the constant keeps the sign of values far below rounding error.
        """
        if isinstance(states, MixedStates):
            basis = for_mixed_states(self.basis)
            require_dense(basis.size, self.n_classes)
            parts = self.within(basis)._parts()
            parts -= self.null_shares[:, None, None] * parts.sum(axis=0)
            decision_values = basis.expectations(states, parts)
        else:
            vectors, form = states.vectors, self.for_rows(len(states))
            blocks = coordinate_blocks(len(states), self.width, vectors)
            decision_values = stacked_rows([form._pure_values(vectors[rows, :]) for rows in blocks])
        decision_values += move_to(decision_values, self.null_shares - 1 / self.n_classes)
        return decision_values

    def success(self, ensemble: Ensemble, priors: np.ndarray) -> float:
        """The chance to name the class of a centroid, drawn by `priors`, in one shot."""
        total = priors @ self.null_shares
        for label, prior in enumerate(priors):
            gains = (self.labels == label) - self.null_shares[label]
            total += prior * gains @ ensemble.weights_on(label, self.vectors)
        return min(1.0, float(total))

    def _parts(self) -> np.ndarray:
        """Each class's effect without its share of the null space."""
        parts = [self.vectors[:, self.labels == label] for label in range(self.n_classes)]
        return np.array([matmul(part, part.conj().T) for part in parts])

    def effects(self) -> np.ndarray:
        """The effect of each class, shape (classes, dimension, dimension)."""
        effects = self._parts()
        null = np.eye(len(self.vectors)) - effects.sum(axis=0)
        for effect, share in zip(effects, self.null_shares, strict=True):
            effect += share * null
        return effects

    def projectors(self) -> Projectors:
        """The eigenspaces of a Helstrom measurement, whichever way it shares the null space."""
        negative, positive = self._parts()
        return Projectors(positive, negative, np.eye(len(positive)) - positive - negative)

    def within(self, larger: ProductBasis | SymmetricBasis) -> "Measurement":
        """The same measurement in a basis that holds its own."""
        if isinstance(self.basis, GramBasis):
            embedding = self.basis.embedding(larger)
        elif self.basis == larger:
            return self
        else:
            assert isinstance(larger, ProductBasis)
            embedding = self.basis.embedding(larger)
        return Measurement(larger, matmul(embedding, self.vectors), self.labels, self.null_shares)


def from_factors(basis: Basis, factors: list[Array]) -> Measurement:
    """The measurement with the effects F F†, one factor a class, and an evenly shared rest."""
    labels = np.repeat(np.arange(len(factors)), [factor.shape[1] for factor in factors])
    vectors = side_by_side(factors)
    return Measurement(basis, vectors, labels, np.full(len(factors), 1 / len(factors)))


class Goal(NamedTuple):
    """What users ask of a measurement, besides its kind."""

    priors: np.ndarray
    null_space: str = "split"
    margin: float = 0.1
    alpha: float = 1e-3


Found = TypeVar("Found")


@dataclass(frozen=True)
class Discrimination(Generic[Found]):
    """A measurement, its chance to name the right class, and the best chance if that is known.

    `find_success` is that chance, or a function for it, which is called when it is first needed.
    """

    measurement: Found
    find_success: float | Callable[[], float]
    bound: float | None = None

    @cached_property
    def success(self) -> float:
        return self.find_success() if callable(self.find_success) else self.find_success
