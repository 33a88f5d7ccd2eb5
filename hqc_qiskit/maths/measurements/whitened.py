"""The outcomes σ^(−1/2) B of a pretty good measurement, with σ = B B†, left in their factors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, adjoint, beside, conj, namespace, take_columns
from ..bases.basis import Basis, true_coordinates
from ..bases.gram import nearest_overlaps, raised
from ..inverse_root import InverseRoot
from ..linalg import cholesky, divide_by_adjoint, eigh, lower_outer_sum, matmul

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
    lengths = beside(stacked, np.sqrt(values[kept]))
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
