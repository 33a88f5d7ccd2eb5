"""A measurement in a basis, and what it gives on states."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..bases.basis import Basis, coordinate_blocks, for_mixed_states, restore_scale
from ..bases.gram import GramBasis
from ..bases.product import ProductBasis
from ..bases.symmetric import SymmetricBasis
from ..centroids.ensemble import Ensemble
from ..linalg import matmul, squared_moduli
from ..states.states import MixedStates, States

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

    With v_j the columns of `vectors`, in the coordinates of `basis`, Σ v_j v_j† is a projector P.
    Class c has the effect Σ_{j: labels[j] = c} v_j v_j† + null_shares[c] (1 − P), so all that lies
    outside the basis is null space. The Helstrom measurement's vectors are orthonormal. Those of
    other kinds are not, and may outnumber the dimensions.
    """

    basis: Basis
    vectors: np.ndarray
    labels: np.ndarray
    null_shares: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(self.null_shares)

    @property
    def class_weights(self) -> np.ndarray:
        """Each outcome's share of each class, shape (outcomes, classes)."""
        return np.eye(self.n_classes)[self.labels]

    def leads(self, states: States) -> np.ndarray:
        """Each class's probability less 1/classes, shape (rows, classes).

        Leaving out the constant keeps the sign of values far below rounding error.
        """
        if isinstance(states, MixedStates):
            parts = self._parts()
            parts -= self.null_shares[:, None, None] * parts.sum(axis=0)
            leads = for_mixed_states(self.basis).expectations(states, parts)
        else:
            leads = np.empty((len(states), self.n_classes))
            votes = self.class_weights - self.null_shares
            for rows in coordinate_blocks(len(states), max(self.vectors.shape)):
                coordinates, log_scale = self.basis.coordinates(states.vectors[rows])
                chances = squared_moduli(matmul(coordinates, self.vectors.conj()))
                leads[rows] = restore_scale(matmul(chances, votes), log_scale)
        leads += self.null_shares - 1 / self.n_classes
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
        return replace(self, basis=larger, vectors=matmul(embedding, self.vectors))


def from_factors(basis: Basis, factors: list[np.ndarray]) -> Measurement:
    """The measurement with the effects F F†, one factor a class, and an evenly shared rest."""
    labels = np.repeat(np.arange(len(factors)), [factor.shape[1] for factor in factors])
    return Measurement(basis, np.hstack(factors), labels, np.full(len(factors), 1 / len(factors)))


class Goal(NamedTuple):
    """What users ask of a measurement, besides its kind."""

    priors: np.ndarray
    null_space: str = "split"
    margin: float = 0.1


class Discrimination(NamedTuple):
    """A measurement, its chance to name the right class, and the best chance if that is known."""

    measurement: Measurement
    success: float
    bound: float | None = None
