"""What a circuit must do on the symmetric subspace, and how many gates that takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...maths.linalg import matmul
from ...maths.measurements.measurement import Measurement
from .generic import completed, polished


@dataclass(frozen=True)
class Target:
    """Groups of bit strings, whose effects F Fᵀ add up to the identity.

    Attributes
    ----------
    factors : list of ndarray of shape (dimension, rank)
        Each group's F. A group needs as many strings as its rank.
    shares : ndarray of shape (groups, classes)
        Each group's row of the table. The classes come first, then any null space.
    """

    factors: list[np.ndarray]
    shares: np.ndarray

    @classmethod
    def variants(cls, measurement: Measurement) -> list[Self]:
        """The ways to treat the null space: as a part of each class, or as a group of its own."""
        measurement, support = polished(measurement)
        null, null_shares = completed(support)[:, support.shape[1] :], measurement.null_shares
        own = [measurement.vectors[:, measurement.labels == c] for c in range(len(null_shares))]
        shared = [
            np.hstack([factor, np.sqrt(share) * null]) if share else factor
            for factor, share in zip(own, null_shares, strict=True)
        ]
        classes = np.eye(len(null_shares))
        variants = [cls(shared, classes)]
        if null.size and np.count_nonzero(null_shares) > 1:
            variants.append(cls([*own, null], np.vstack([classes, null_shares])))
        return variants

    @property
    def dimension(self) -> int:
        return len(self.factors[0])

    @property
    def ranks(self) -> np.ndarray:
        return np.array([factor.shape[1] for factor in self.factors])

    @property
    def n_outcomes(self) -> int:
        return int(self.ranks.sum())

    @property
    def n_classes(self) -> int:
        return self.shares.shape[1]

    @property
    def is_projective(self) -> bool:
        return self.n_outcomes == self.dimension

    def class_effects(self) -> np.ndarray:
        effects = [matmul(factor, factor.T) for factor in self.factors]
        return np.tensordot(self.shares.T, effects, axes=1)

    def n_conditions(self, sizes: np.ndarray) -> int:
        """The independent equations that a circuit must meet, with `sizes` strings per group.

        A group's strings must get no amplitude outside its effect's support, and the right Gram
        matrix inside it. That the effects add up to the identity comes for free.
        """
        ranks = np.append(self.ranks, 0)
        per_group = sizes * (self.dimension - ranks) + ranks * (ranks + 1) // 2
        return int(per_group.sum()) - self.dimension * (self.dimension + 1) // 2

    def group_sizes(self, n_strings: int) -> np.ndarray:
        """How many strings each group gets, and last how many stay unused.

        The classes get equal numbers as far as their ranks allow.
        """
        sizes, classes = np.append(self.ranks, 0), slice(self.n_classes)
        spare = n_strings - self.n_outcomes
        while spare and np.ptp(sizes[classes]):
            sizes[np.argmin(sizes[classes])] += 1
            spare -= 1
        # A string costs fewer conditions in a group of higher rank.
        if np.append(self.ranks, 0)[self.n_classes] <= self.ranks[classes].mean():
            each, spare = divmod(spare, self.n_classes)
            sizes[classes] += each
        sizes[self.n_classes] += spare
        return sizes
