"""The solvers, which find a basis for n copies and the centroids in it, and the choice of one.

For pure states neither the symmetric nor the Gram solver builds (d + 1)^n numbers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...progress import step
from ..bases.basis import coordinate_blocks
from ..bases.gram import factorise
from ..bases.product import ProductBasis
from ..bases.symmetric import SymmetricBasis, symmetric_dimension
from ..linalg import outer_sum, squared_lengths
from ..memory import format_count, memory_limit, require_memory
from ..states.states import MixedStates, PureStates, States
from .ensemble import Centroids, Ensemble, MatrixEnsemble, RowEnsemble, StateEnsemble
from .training_set import TrainingSet

# From here on a row can overlap every training state by less than rounding error. Only the Gram
# solver keeps its sign then, and its rank is also far below the symmetric dimension.
_MANY_COPIES = 32
# Below this dimension, looking for equal rows costs more than merging them could save.
_WORTH_MERGING = 200
# The Gram solver pays for its pivoting, so the symmetric one is as fast at a dimension of this
# factor times the rows, plus this many. `benchmarks/exact.py` checks the choice.
_SYMMETRIC_FACTOR, _SYMMETRIC_HEAD_START = 1.1, 40


class Solution(NamedTuple):
    """The centroids in coordinates, and in the form to keep.

    `discarded` is each one's trace outside the basis.
    """

    solver: str
    ensemble: Ensemble
    centroids: Centroids
    discarded: np.ndarray


@dataclass(frozen=True)
class Solver:
    """How to solve. With `keep_rows` the ensemble is a `RowEnsemble`.

    `seed` draws the pivots where `max_rank` cuts the basis short.
    """

    n_copies: int
    name: str = "auto"
    max_rank: int | None = None
    seed: int = 0
    keep_rows: bool = False

    def choose(self, n_rows: int, levels: int, n_classes: int, number_bytes: int = 8) -> str:
        """The solver for so many distinct pure states. One past the memory limit is refused."""
        dimension = symmetric_dimension(levels, self.n_copies)
        rank = min(n_rows, dimension, self.max_rank or dimension)
        kept_rows = 3 * n_rows * dimension if self.keep_rows else 0
        needs = {
            "symmetric": number_bytes * ((4 * n_classes - 1) * dimension**2 + kept_rows),
            "gram": number_bytes * (2 * n_rows * rank + 5 * rank**2),
        }
        if self.name != "auto":
            name = self.name
        elif self.max_rank is not None and self.max_rank < dimension:
            name = "gram"
        elif max(needs.values()) > memory_limit():
            name = min(needs, key=needs.__getitem__)
        else:
            small = dimension <= _SYMMETRIC_FACTOR * n_rows + _SYMMETRIC_HEAD_START
            name = "symmetric" if small and self.n_copies < _MANY_COPIES else "gram"
        affordable = min(memory_limit() // (7 * number_bytes * n_rows), 1000)
        require_memory(
            needs[name],
            f"The {name} solver, on {n_rows:,} rows and {format_count(dimension)} dimensions,",
            f"Set max_rank (for example max_rank={max(affordable, 1)}, with solver='auto') in "
            "HelstromClassifier for a low-rank approximation, or use fewer copies.",
        )
        return name

    def solve_rows(self, data: TrainingSet, encode: Callable[[np.ndarray], States]) -> Solution:
        """Solve for rows that `encode` turns into states, a block at a time where that can be."""
        if isinstance(first := encode(data.X[:1]), PureStates):
            levels, n_rows = first.vectors.shape[1], len(data.X)
            dimension = symmetric_dimension(levels, self.n_copies)
            if dimension > _WORTH_MERGING or self.name == "gram":
                n_rows = data.count_distinct(min(dimension, math.isqrt(memory_limit() // 32) + 1))
            name = self.choose(n_rows, levels, data.n_classes, first.vectors.itemsize)
            if name == "symmetric" and not self.keep_rows:
                return _stream(data, encode, SymmetricBasis(levels, self.n_copies))
        rows, weights = data.merged()
        return self.solve(encode(rows), weights)

    def solve(self, states: States, weights: np.ndarray) -> Solution:
        """Solve for distinct states, with each one's share of each class."""
        nothing = np.zeros(weights.shape[1])
        if isinstance(states, MixedStates):
            name, centroids = "product", self._product(states, weights)
        else:
            vectors = states.vectors
            name = self.choose(len(vectors), vectors.shape[1], len(nothing), vectors.itemsize)
            if name == "gram":
                return self._gram(states, weights)
            basis = SymmetricBasis(vectors.shape[1], self.n_copies)
            centroids = StateEnsemble(basis, states, weights)
        matrices = centroids.within(centroids.basis)
        return Solution(
            name, centroids.as_rows() if self.keep_rows else matrices, matrices, nothing
        )

    def _product(self, states: MixedStates, weights: np.ndarray) -> StateEnsemble:
        if self.name != "auto" or self.max_rank is not None:
            raise ValueError("Mixed states need solver='auto' and max_rank=None.")
        basis = ProductBasis(states.registers[0].shape[1], self.n_copies)
        require_memory(
            states.registers[0].itemsize * 4 * weights.shape[1] * basis.size**2,
            f"Measuring {self.n_copies:,} copies of mixed states, in "
            f"{format_count(basis.size)} dimensions,",
            "Use fewer copies.",
        )
        return StateEnsemble(basis, states, weights)

    def _gram(self, states: PureStates, weights: np.ndarray) -> Solution:
        vectors = states.vectors
        full_rank = min(len(vectors), symmetric_dimension(vectors.shape[1], self.n_copies))
        rank = min(full_rank, self.max_rank or full_rank)
        sketch = np.random.default_rng(self.seed) if rank < full_rank else None
        basis, coordinates = factorise(
            vectors, weights.sum(axis=1), self.n_copies, rank_limit=rank, sketch=sketch
        )
        discarded = np.zeros(weights.shape[1])
        if sketch:
            outside = np.maximum(1 - squared_lengths(coordinates), 0)
            discarded = np.einsum("i,ic->c", outside, weights)
        ensemble = RowEnsemble(basis, coordinates, weights)
        return Solution("gram", ensemble, StateEnsemble(basis, states, weights), discarded)


def _stream(
    data: TrainingSet, encode: Callable[[np.ndarray], States], basis: SymmetricBasis
) -> Solution:
    """The symmetric solver on any number of rows: none of their states is kept."""
    centroids = []
    with step("Averaging the rows", len(data.X)) as progress:
        for label, total in enumerate(data.class_totals()):
            members, centroid = np.flatnonzero(data.labels == label), np.zeros((1, 1))
            for rows in coordinate_blocks(len(members), basis.size):
                states = encode(data.X.take(members[rows], axis=0))
                assert isinstance(states, PureStates)
                coordinates, _ = basis.coordinates(states.vectors)
                if data.weights is not None:
                    coordinates = coordinates * np.sqrt(data.weights[members[rows], None])
                centroid = centroid + outer_sum(coordinates)
                progress.advance(progress.done + len(states))
            centroids.append(centroid / total)
    ensemble = MatrixEnsemble(basis, np.array(centroids))
    return Solution("symmetric", ensemble, ensemble, np.zeros(data.n_classes))
