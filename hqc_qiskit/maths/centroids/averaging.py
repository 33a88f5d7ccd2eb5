"""Summing ΨΨ† over the rows of each class, a block at a time and on all threads."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...progress import tracked
from ..arrays import Array, beside, namespace
from ..bases.basis import Basis, coordinate_blocks, most_threads, thread_blocks, true_coordinates
from ..linalg import lower_outer_sum, mirrored
from ..threads import in_threads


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
            coordinates = coordinates * beside(vectors, np.sqrt(weights[rows, None]))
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
    centroids /= beside(centroids, rows.totals[:, None, None])
    return centroids
