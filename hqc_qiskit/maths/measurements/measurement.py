"""A measurement in a basis, and what it gives on states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array, beside, conj, side_by_side, stacked_rows
from ..bases.basis import Basis, coordinate_blocks, for_mixed_states, restore_scale
from ..bases.gram import GramBasis
from ..bases.product import ProductBasis
from ..bases.symmetric import SymmetricBasis
from ..centroids.ensemble import Ensemble
from ..linalg import matmul, squared_moduli
from ..states.products import require_dense
from ..states.states import MixedStates, States
from .whitened import Whitened, whitened_columns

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

    def _pure_leads(self, vectors: Array) -> Array:
        if isinstance(self.outcomes, Whitened):
            amplitudes, log_scale = self.outcomes.amplitudes(vectors)
        else:
            coordinates, log_scale = self.basis.coordinates(vectors)
            amplitudes = matmul(coordinates, conj(self.outcomes))
        leads = matmul(squared_moduli(amplitudes), beside(vectors, self._votes))
        return restore_scale(leads, log_scale)

    def leads(self, states: States) -> Array:
        """Each class's probability less 1/classes, shape (rows, classes).

        Leaving out the constant keeps the sign of values far below rounding error.
        """
        if isinstance(states, MixedStates):
            basis = for_mixed_states(self.basis)
            require_dense(basis.size, self.n_classes)
            parts = self.within(basis)._parts()
            parts -= self.null_shares[:, None, None] * parts.sum(axis=0)
            leads = basis.expectations(states, parts)
        else:
            vectors, form = states.vectors, self.for_rows(len(states))
            blocks = coordinate_blocks(len(states), self.width, vectors)
            leads = stacked_rows([form._pure_leads(vectors[rows, :]) for rows in blocks])
        leads += beside(leads, self.null_shares - 1 / self.n_classes)
        return leads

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
