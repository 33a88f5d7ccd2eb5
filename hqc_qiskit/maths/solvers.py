"""The solvers, which find a basis for n copies and the centroids in it, and the choice of one.

For pure states neither the symmetric nor the Gram solver builds (d + 1)^n numbers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..progress import step
from .bases import (
    Decomposed,
    GramBasis,
    ProductBasis,
    SymmetricBasis,
    deflated_kernel,
    power_gap,
    symmetric_dimension,
)
from .centroids import (
    Centroids,
    Ensemble,
    KernelEnsemble,
    KernelFactor,
    MatrixEnsemble,
    RowEnsemble,
    SortedRows,
    StateEnsemble,
    TrainingSet,
    average,
)
from .linalg import (
    Array,
    adjoint,
    cholesky,
    divide_by_adjoint,
    is_complex,
    lower_outer_sum,
    matmul,
    move_to,
    namespace,
    pivoted_cholesky,
    real,
    squared_lengths,
    squared_moduli,
    take_rows,
    to_host,
    zeros_at,
)
from .memory import format_count, memory_limit, require_memory, row_blocks
from .states import MixedStates, PureStates, States, real_vectors

# --------------------------------------------------------------------------------------------------
# Finding a Gram basis: the Cholesky factor of the training states' Gram matrix.

_EXACT_BLOCK = 1024
_RANDOM_BLOCK = 128
# A pivot far below the largest residual would magnify rounding errors.
_PIVOT_THRESHOLD = 0.01
# A residual below this is rounding error even where all states coincide.
_LEAST_RESIDUAL = 1e-28
# States are taken in their given order only if there are enough of them for that to save time,
# and if all pivots are this many times the tolerance: in every fourth state, and then in all.
_FEWEST_UNPIVOTED = 256
_CLEAR_IN_SAMPLE, _CLEAR_IN_ALL = 1e9, 1e5


def _candidates(
    residual: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The worst row and others drawn, without replacement, by their weight left unexplained."""
    keys = residual * weights / rng.standard_exponential(len(residual))
    keys[residual.argmax()] = np.inf
    return np.argpartition(keys, -count)[-count:]


def _unpivoted(
    rows: Decomposed, others: np.ndarray, n_copies: int, tolerance: float
) -> Array | None:
    """The factor for the states `others` in one call, if they are clearly independent."""
    for chosen, clearance in ((others[::4], _CLEAR_IN_SAMPLE), (others, _CLEAR_IN_ALL)):
        part = rows.take(chosen)
        if (lower := cholesky(deflated_kernel(part, part, n_copies, lower=True))) is None:
            return None
        pivots = to_host(real(namespace(lower).linalg.diagonal(lower)))
        if pivots.min() ** 2 < clearance * tolerance:
            return None
    return lower


def _new_columns(
    rows: Decomposed,
    known: Array,
    pivots: list[int],
    chosen: np.ndarray,
    lower: Array,
    n_copies: int,
) -> Array:
    """Every state's next coordinates, given those of the states `chosen`, which are `lower`."""
    (n_rows, rank), found = known.shape, lower.shape[1]
    others = np.setdiff1d(np.arange(n_rows), np.append(chosen, pivots), assume_unique=True)
    # Earlier pivots are already explained in full, and keep their zeros at the end.
    new = zeros_at(lower, (n_rows, found))
    new[: len(chosen), :] = lower
    latest, latest_known = rows.take(chosen[:found]), take_rows(known, chosen[:found])
    for part in row_blocks(len(others), rank + found, 2**22, known):
        columns = deflated_kernel(rows.take(others[part]), latest, n_copies)
        if rank > 1:
            columns -= matmul(take_rows(known, others[part])[:, 1:], adjoint(latest_known[:, 1:]))
        place = slice(len(chosen) + part.start, len(chosen) + part.stop)
        new[place, :] = divide_by_adjoint(columns, lower[:found, :])
    return take_rows(new, np.argsort(np.concatenate([chosen, others, pivots])))


def factorise(
    states: Array,
    weights: np.ndarray,
    n_copies: int,
    *,
    rank_limit: int,
    sketch: np.random.Generator | None = None,
) -> tuple[GramBasis, Array, np.ndarray]:
    """A basis of at most `rank_limit` of the `states`, their coordinates, and the pivots' rows.

    Pivots are taken in blocks, so a large Gram matrix of low rank is never formed. With `sketch`
    the rank is expected to run out first, and small random blocks spend it where the weight is.
    """
    rng, n_rows = sketch or np.random.default_rng(0), len(weights)
    mean = matmul(move_to(states, weights[None]), states)
    first = int(to_host(real(matmul(mean, adjoint(states)))).argmax())
    pivots, rows = [first], Decomposed.of(states, states[first : first + 1, :])
    factor = zeros_at(states, (n_rows, rank_limit))
    factor[:, 0] = rows.along**n_copies
    residual = to_host(
        power_gap(squared_moduli(rows.along), squared_lengths(rows.across), n_copies)
    )
    tolerance = max((4 + n_copies) * np.finfo(float).eps * residual.max(), _LEAST_RESIDUAL)

    with step("Finding a basis", rank_limit) as progress:
        if rank_limit == n_rows >= _FEWEST_UNPIVOTED:
            others = np.delete(np.arange(n_rows), first)
            if (lower := _unpivoted(rows, others, n_copies, tolerance)) is not None:
                if first:
                    factor[:first, 1:] = lower[:first, :]
                if first + 1 < n_rows:
                    factor[first + 1 :, 1:] = lower[first:, :]
                order = np.append(first, others)
                return GramBasis(take_rows(states, order), lower, n_copies), factor, order
        while (rank := len(pivots)) < rank_limit and (worst := residual.max()) > tolerance:
            count = (
                min(_RANDOM_BLOCK, rank_limit - rank)
                if sketch
                else min(_EXACT_BLOCK, 2 * rank_limit)
            )
            chosen = np.flatnonzero(residual > tolerance)
            last_block = len(chosen) <= count
            if not last_block:
                chosen = _candidates(residual, weights, count, rng)
            block = deflated_kernel(rows.take(chosen), rows.take(chosen), n_copies, lower=True)
            if rank > 1:
                block -= lower_outer_sum(take_rows(factor[:, 1:rank], chosen).T)
            floor = tolerance if last_block else max(tolerance, _PIVOT_THRESHOLD * worst)
            lower, order = pivoted_cholesky(block, floor)
            if not (found := min(lower.shape[1], rank_limit - rank)):
                break
            chosen = chosen[order]
            new = _new_columns(rows, factor[:, :rank], pivots, chosen, lower[:, :found], n_copies)
            factor[:, rank : rank + found] = new
            residual = np.maximum(residual - to_host(squared_lengths(new)), 0)
            residual[chosen[:found]] = 0
            pivots += chosen[:found].tolist()
            progress.advance(len(pivots))

    rank, order = len(pivots), np.array(pivots)
    triangle = take_rows(factor[:, 1:rank], order[1:]) if rank > 1 else factor[:0, :0]
    return GramBasis(take_rows(states, order), triangle, n_copies), factor[:, :rank], order


# --------------------------------------------------------------------------------------------------
# The solvers, which find a basis for n copies and the centroids in it, and the choice of one.

# From here on a row can overlap every training state by less than rounding error. Only the Gram
# solver keeps its sign then, and its rank is also far below the symmetric dimension.
_MANY_COPIES = 32
# Below this dimension, looking for equal rows costs more than merging them could save.
_WORTH_MERGING = 200
# Below this one, a matrix for each class costs next to nothing.
_WORTH_KEEPING_ROWS = 64
# The Gram solver pays for its pivoting, so the symmetric one is as fast at a dimension of this
# factor times the rows, plus this many. `benchmarks/exact.py` checks the choice.
_SYMMETRIC_FACTOR, _SYMMETRIC_HEAD_START = 1.1, 40
# A kernel is factorised if it has this many rows for each of its dimensions, and many in all.
_ROWS_PER_FEATURE, _MANY_ROWS = 4, 1000
_LARGEST_EXAMPLE_RANK = 1000


def _rows_are_fewer(n_rows: int, dimension: int, n_classes: int) -> bool:
    """Whether many classes are better left as rows than summed to a matrix each."""
    return n_classes > 2 and dimension >= _WORTH_KEEPING_ROWS and n_rows <= n_classes * dimension


# What a kind of measurement is fitted to.
Form = Literal["centroids", "rows", "kernel"]


class Solution(NamedTuple):
    """The centroids in coordinates, and in the form to keep.

    `discarded` is each one's trace outside the basis.
    """

    solver: str
    ensemble: Ensemble | KernelEnsemble
    centroids: Centroids
    discarded: np.ndarray

    @property
    def rank(self) -> int:
        if not isinstance(ensemble := self.ensemble, KernelEnsemble):
            return ensemble.basis.size
        return len(ensemble.factor.pivots if ensemble.factor else ensemble.weights)


@dataclass(frozen=True)
class Solver:
    """How to solve. The `form` "rows" gives a `RowEnsemble`, and "kernel" a `KernelEnsemble`.

    `seed` draws the pivots where `max_rank` cuts the basis short.
    """

    n_copies: int
    name: str = "auto"
    max_rank: int | None = None
    seed: int = 0
    form: Form = "centroids"

    def choose(self, n_rows: int, levels: int, n_classes: int, like: Array = None) -> str:
        """The solver for so many distinct pure states, whose type and place are those of `like`.

        One past the memory limit is refused.
        """
        number_bytes, limit = (
            16 if hasattr(like, "dtype") and is_complex(like) else 8,
            memory_limit(like),
        )
        dimension = symmetric_dimension(levels, self.n_copies)
        rank = min(n_rows, dimension, self.max_rank or dimension)
        kept_rows = 3 * n_rows * dimension if self.form == "rows" else 0
        matrices = (4 * n_classes - 1) * dimension**2
        if _rows_are_fewer(n_rows, dimension, n_classes):
            matrices = 3 * n_rows * dimension + 5 * dimension**2
        needs = {
            "symmetric": number_bytes * (matrices + kept_rows),
            "gram": number_bytes * (2 * n_rows * rank + 5 * rank**2),
        }
        if self.name != "auto":
            name = self.name
        elif self.max_rank is not None and self.max_rank < dimension:
            name = "gram"
        elif max(needs.values()) > limit:
            name = min(needs, key=needs.__getitem__)
        else:
            small = dimension <= _SYMMETRIC_FACTOR * n_rows + _SYMMETRIC_HEAD_START
            name = "symmetric" if small and self.n_copies < _MANY_COPIES else "gram"
        per_vector = 7 * n_rows
        if self.form == "rows":
            # The margin measurement then holds more copies of the rows, and of its effects.
            per_vector += n_classes * (n_rows + 20 * min(n_rows, _LARGEST_EXAMPLE_RANK))
        affordable = min(limit // (number_bytes * per_vector), _LARGEST_EXAMPLE_RANK)
        require_memory(
            needs[name],
            f"The {name} solver, on {n_rows:,} rows and {format_count(dimension)} dimensions,",
            f"Set max_rank (for example max_rank={max(affordable, 1)}, with solver='auto') in "
            "HelstromClassifier for a low-rank approximation, or use fewer copies.",
            like,
        )
        return name

    def solve_rows(
        self, data: TrainingSet, encode: Callable[[Array], States], levels: int | None = None
    ) -> Solution:
        """Solve for rows that `encode` turns into states, a block at a time where that can be.

        `levels` marks one of the plain encodings, which give real vectors of that length and may
        run in several threads at once.
        """
        like, n_rows, threads = data.X, len(data.labels), levels is not None
        if not levels and isinstance(first := encode(take_rows(like, np.arange(1))), PureStates):
            like, levels = first.vectors, first.vectors.shape[1]
        if levels and self.form != "kernel":
            dimension = symmetric_dimension(levels, self.n_copies)
            if dimension > _WORTH_MERGING or self.name == "gram":
                enough = math.isqrt(memory_limit(like) // 32) + 1
                n_rows = data.count_distinct(min(dimension, enough))
            name = self.choose(n_rows, levels, data.n_classes, like)
            as_rows = self.form == "rows" or _rows_are_fewer(n_rows, dimension, data.n_classes)
            if name == "symmetric" and not as_rows:
                return _stream(data, encode, SymmetricBasis(levels, self.n_copies), threads)
        rows, weights = data.merged()
        return self.solve(encode(rows), weights)

    def solve(self, states: States, weights: np.ndarray) -> Solution:
        """Solve for distinct states, with each one's share of each class."""
        nothing = np.zeros(weights.shape[1])
        if self.form == "kernel":
            return self._kernel(states, weights)
        if isinstance(states, MixedStates):
            name, centroids = "product", self._product(states, weights)
        else:
            vectors = states.vectors
            name = self.choose(len(states), vectors.shape[1], len(nothing), vectors)
            if name == "gram":
                return self._gram(states, weights)
            basis = SymmetricBasis(vectors.shape[1], self.n_copies)
            centroids = StateEnsemble(basis, states, weights)
            if _rows_are_fewer(len(states), basis.size, len(nothing)):
                return Solution(name, centroids.as_rows(), centroids, nothing)
        matrices = centroids.within(centroids.basis)
        return Solution(
            name, centroids.as_rows() if self.form == "rows" else matrices, matrices, nothing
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

    def _factorise(
        self, vectors: Array, weights: np.ndarray, power: int, dimension: int
    ) -> tuple[GramBasis, Array, np.ndarray, np.ndarray]:
        """What `factorise` gives within `max_rank`, and each class's weight that it leaves out."""
        full_rank = min(len(weights), dimension)
        rank = min(full_rank, self.max_rank or full_rank)
        sketch = np.random.default_rng(self.seed) if rank < full_rank else None
        basis, coordinates, pivots = factorise(
            vectors, weights.sum(axis=1), power, rank_limit=rank, sketch=sketch
        )
        discarded = np.zeros(weights.shape[1])
        if sketch:
            outside = np.maximum(1 - to_host(squared_lengths(coordinates)), 0)
            discarded = np.einsum("i,ic->c", outside, weights)
        return basis, coordinates, pivots, discarded

    def _gram(self, states: PureStates, weights: np.ndarray) -> Solution:
        vectors, n_copies = states.vectors, self.n_copies
        dimension = symmetric_dimension(vectors.shape[1], n_copies)
        basis, coordinates, _, discarded = self._factorise(vectors, weights, n_copies, dimension)
        ensemble = RowEnsemble(basis, coordinates, weights, states=vectors)
        return Solution("gram", ensemble, StateEnsemble(basis, states, weights), discarded)

    def _kernel(self, states: States, weights: np.ndarray) -> Solution:
        """The rows as they are, and their kernel in factors where that is smaller or asked for."""
        n_rows, n_copies = len(weights), self.n_copies
        if isinstance(states, MixedStates):
            centroids, rows = self._product(states, weights), states.registers[0]
        else:
            rows = states.vectors
            centroids = StateEnsemble(SymmetricBasis(rows.shape[1], n_copies), states, weights)
        assert not isinstance(centroids.basis, GramBasis)
        # The kernel of real states is the Gram matrix of twice the copies.
        is_real = rows.ndim == 2 and not is_complex(rows)
        dimension = (
            symmetric_dimension(rows.shape[1], 2 * n_copies) if is_real else centroids.basis.size**2
        )
        rank = min(n_rows, dimension, self.max_rank or dimension)
        is_narrow = rows.ndim == 2 and max(_ROWS_PER_FEATURE * dimension, _MANY_ROWS) <= n_rows
        is_cut = rank < min(n_rows, dimension)
        name = self.name if self.name != "auto" else "symmetric" if is_narrow else "gram"
        in_factors = name == "symmetric" or (self.max_rank or n_rows) < n_rows
        lifted_numbers = 0 if is_real or not in_factors else 3 * n_rows * rows.shape[1] ** 2
        require_memory(
            8
            * (lifted_numbers + (3 * n_rows * rank + 5 * rank**2 if in_factors else 4 * n_rows**2)),
            f"The kernel of {n_rows:,} rows, of rank {rank:,},",
            "Set max_rank (for example max_rank=500) in HelstromClassifier for a low-rank "
            "approximation, or use fewer copies.",
            rows,
        )
        ensemble = KernelEnsemble(centroids.basis, rows, weights)
        if not in_factors:
            return Solution("gram", ensemble, centroids, np.zeros(weights.shape[1]))
        lifted, power = (rows, 2 * n_copies) if is_real else (real_vectors(rows), n_copies)
        basis, features, pivots, discarded = self._factorise(lifted, weights, power, dimension)
        ensemble = replace(ensemble, factor=KernelFactor(basis, features, pivots))
        return Solution("gram" if is_cut else name, ensemble, centroids, discarded)


def in_coordinates(centroids: Centroids) -> Ensemble:
    """The centroids as rows or matrices, in whichever form is smaller."""
    if isinstance(centroids, MatrixEnsemble) or isinstance(centroids.states, MixedStates):
        return centroids.within(centroids.basis)
    if isinstance(centroids.basis, GramBasis):
        return centroids.as_rows()
    ensemble = Solver(centroids.basis.n_copies).solve(centroids.states, centroids.weights).ensemble
    assert not isinstance(ensemble, KernelEnsemble)
    return ensemble


def _stream(
    data: TrainingSet, encode: Callable[[Array], States], basis: SymmetricBasis, threads: bool
) -> Solution:
    """The symmetric solver on any number of rows: none of their states is kept."""
    # NumPy sorts small integers in linear time.
    order = np.argsort(data.labels.astype(np.min_scalar_type(data.n_classes)), kind="stable")

    def vectors_of(part: slice) -> Array:
        states = encode(take_rows(data.X, order[part]))
        assert isinstance(states, PureStates)
        return states.vectors

    weights = None if data.weights is None else data.weights[order]
    rows = SortedRows(data.labels[order], weights, data.class_totals())
    ensemble = MatrixEnsemble(basis, average(rows, vectors_of, basis, data.X, threads=threads))
    return Solution("symmetric", ensemble, ensemble, np.zeros(data.n_classes))
