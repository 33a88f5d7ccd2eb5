"""The two exact solvers, and the choice between them. Neither builds (d + 1)^n numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..bases.gram import GramBasis, factorise
from ..bases.symmetric import SymmetricBasis, symmetric_dimension
from ..linalg import distinct_rows, matmul, outer_sum
from ..memory import format_count, memory_limit, require_memory, row_blocks
from ..states.encoding import Encoder
from ..states.products import tensor_power
from .ensemble import Ensemble, MatrixEnsemble, RowEnsemble

Basis = SymmetricBasis | GramBasis

# From here on a row can overlap every training state by less than rounding error. Only the Gram
# solver keeps its sign then, and its rank is also far below the symmetric dimension.
_MANY_COPIES = 32
# Below this dimension, looking for equal rows costs more than merging them could save.
_WORTH_MERGING = 200


class TrainingSet(NamedTuple):
    """Validated rows, their class indices, and their positive weights unless all are equal."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    n_classes: int

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def merged(self, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        """The distinct states, and the share that each has of each class, (states, classes)."""
        rows, index = distinct_rows(self.X)
        cells = index * self.n_classes + self.labels
        totals = np.bincount(cells, self.weights, len(rows) * self.n_classes)
        return encoder(rows), totals.reshape(len(rows), -1) / self.class_totals()


@dataclass(frozen=True)
class Space:
    """The way from raw rows to coordinates."""

    encoder: Encoder
    basis: Basis

    def blocks(
        self, X: np.ndarray, width: int = 0
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of rows, their coordinates, and the log of a factor left out of each row."""
        width = max(width, self.basis.size, self.encoder.levels)
        for rows in row_blocks(len(X), width, max(2**17, min(width**2, 2**23))):
            yield rows, *self.basis.coordinates(self.encoder(X[rows]))


@dataclass(frozen=True)
class WeightedStates:
    """What the Gram solver keeps, to build dense centroids on request."""

    states: np.ndarray
    weights: np.ndarray


class Solution(NamedTuple):
    """The centroids in coordinates. `discarded` is each one's trace outside the basis."""

    solver: str
    space: Space
    ensemble: Ensemble
    source: MatrixEnsemble | WeightedStates
    discarded: np.ndarray


def dense_centroids(
    source: MatrixEnsemble | WeightedStates, basis: Basis, padded_levels: int
) -> np.ndarray:
    """The centroids on all `padded_levels ** n_copies` dimensions."""
    if isinstance(source, MatrixEnsemble):
        isometry = basis.isometry(padded_levels)
        return np.array([matmul(matmul(isometry, rho), isometry.T) for rho in source.centroids])
    dimension = padded_levels**basis.n_copies
    centroids = np.zeros((source.weights.shape[1], dimension, dimension))
    for rows in row_blocks(len(source.states), dimension, max(2**20, dimension**2)):
        powers = tensor_power(source.states[rows], basis.n_copies, padded_levels)
        for centroid, weights in zip(centroids, source.weights[rows].T, strict=True):
            centroid += outer_sum(powers * np.sqrt(weights)[:, None])
    return centroids


def _count_distinct(X: np.ndarray, enough: int) -> int:
    """How many rows differ. Once `enough` do, all are taken to, which spares sorting the rest."""
    head = X[: 4 * enough]
    found = len(distinct_rows(head)[0])
    if len(head) == len(X):
        return found
    return len(X) if found >= enough else len(distinct_rows(X)[0])


def _choose(data: TrainingSet, n_copies: int, solver: str, max_rank: int | None) -> str:
    dimension = symmetric_dimension(data.X.shape[1] + 1, n_copies)
    n_rows = len(data.X)
    if dimension > _WORTH_MERGING or solver == "gram":
        n_rows = _count_distinct(data.X, min(dimension, math.isqrt(memory_limit() // 32) + 1))
    rank = min(n_rows, dimension, max_rank or dimension)
    needs = {
        "symmetric": 8 * (4 * data.n_classes - 1) * dimension**2,
        "gram": 8 * (2 * n_rows * rank + 5 * rank**2),
    }
    if solver == "auto":
        if max_rank is not None and max_rank < dimension:
            solver = "gram"
        elif max(needs.values()) > memory_limit():
            solver = min(needs, key=needs.__getitem__)
        else:
            small = dimension <= 1.1 * n_rows + 40 and n_copies < _MANY_COPIES
            solver = "symmetric" if small else "gram"
    affordable = min(memory_limit() // (56 * n_rows), 1000)
    require_memory(
        needs[solver],
        f"The {solver} solver, on {n_rows:,} rows and {format_count(dimension)} dimensions,",
        f"Set max_rank (for example max_rank={max(affordable, 1)}, with solver='auto') for a "
        "low-rank approximation, or use fewer copies.",
    )
    return solver


def _solve_symmetric(data: TrainingSet, encoder: Encoder, n_copies: int) -> Solution:
    basis = SymmetricBasis(encoder.levels, n_copies)
    centroids = np.zeros((data.n_classes, basis.size, basis.size))
    for label, total in enumerate(data.class_totals()):
        members = np.flatnonzero(data.labels == label)
        for rows in row_blocks(len(members), basis.size, max(2**17, basis.size**2)):
            coordinates, _ = basis.coordinates(encoder(data.X.take(members[rows], axis=0)))
            if data.weights is not None:
                coordinates *= np.sqrt(data.weights[members[rows], None])
            centroids[label] += outer_sum(coordinates)
        centroids[label] /= total
    ensemble = MatrixEnsemble(centroids)
    return Solution(
        "symmetric", Space(encoder, basis), ensemble, ensemble, np.zeros(data.n_classes)
    )


def solve(
    data: TrainingSet,
    encoder: Encoder,
    n_copies: int,
    *,
    solver: str = "auto",
    max_rank: int | None = None,
    rng: np.random.Generator | None = None,
) -> Solution:
    """Find coordinates for the n-copy states, and the class centroids in them.

    `rng` draws the pivots where `max_rank` cuts the basis short.
    """
    if _choose(data, n_copies, solver, max_rank) == "symmetric":
        return _solve_symmetric(data, encoder, n_copies)
    states, weights = data.merged(encoder)
    full_rank = min(len(states), symmetric_dimension(encoder.levels, n_copies))
    rank = min(full_rank, max_rank or full_rank)
    sketch = (rng or np.random.default_rng(0)) if rank < full_rank else None
    basis, coordinates = factorise(
        states, weights.sum(axis=1), n_copies, rank_limit=rank, sketch=sketch
    )
    discarded = np.zeros(data.n_classes)
    if sketch:
        outside = np.maximum(1 - np.einsum("ij,ij->i", coordinates, coordinates), 0)
        discarded = np.einsum("i,ic->c", outside, weights)
    ensemble, source = RowEnsemble(coordinates, weights), WeightedStates(states, weights)
    return Solution("gram", Space(encoder, basis), ensemble, source, discarded)
