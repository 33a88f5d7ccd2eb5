"""Finding a Gram basis: the Cholesky factor of the training states' Gram matrix."""

import numpy as np

from ...progress import step
from ..arrays import Array, adjoint, beside, namespace, real, take_rows, zeros_beside
from ..linalg import (
    cholesky,
    divide_by_adjoint,
    lower_outer_sum,
    matmul,
    pivoted_cholesky,
    squared_lengths,
    squared_moduli,
    to_host,
)
from ..memory import row_blocks
from .gram import GramBasis, Split, deflated_kernel, power_gap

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


def _unpivoted(rows: Split, others: np.ndarray, n_copies: int, tolerance: float) -> Array | None:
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
    rows: Split, known: Array, pivots: list[int], chosen: np.ndarray, lower: Array, n_copies: int
) -> Array:
    """Every state's next coordinates, given those of the states `chosen`, which are `lower`."""
    (n_rows, rank), found = known.shape, lower.shape[1]
    others = np.setdiff1d(np.arange(n_rows), np.append(chosen, pivots), assume_unique=True)
    # Earlier pivots are already explained in full, and keep their zeros at the end.
    new = zeros_beside(lower, (n_rows, found))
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
    mean = matmul(beside(states, weights[None]), states)
    first = int(to_host(real(matmul(mean, adjoint(states)))).argmax())
    pivots, rows = [first], Split.of(states, states[first : first + 1, :])
    factor = zeros_beside(states, (n_rows, rank_limit))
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
