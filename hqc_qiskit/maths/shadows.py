"""Classical shadows, and the values of local Pauli strings in shadows and in states."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .linalg import apply_per_axis, eigh, matmul, squared_lengths
from .memory import CACHED_NUMBERS, format_count, require_memory, row_blocks
from .states import paired_axes, register_qubits

# --------------------------------------------------------------------------------------------------
# The three bases, in the order X, Y, Z.

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
# RZ and then RY by these angles turn a basis into Z.
BASIS_ANGLES = np.array([[0, -np.pi / 2], [-np.pi / 2, -np.pi / 2], [0, 0]])
# For each basis, the bra of outcome 0 and that of outcome 1.
_BRAS = np.linalg.eigh(PAULIS)[1][:, :, ::-1].conj().swapaxes(1, 2)

# --------------------------------------------------------------------------------------------------
# Records of measurements.

_MEANINGS = {
    "bases": (3, "0, 1 or 2, for X, Y and Z"),
    "outcomes": (2, "0 for the eigenvalue +1, or 1 for −1"),
}


def _table(name: str, values: ArrayLike) -> np.ndarray:
    """A checked, read-only copy of `values`."""
    try:
        table = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have the same number of qubits in each snapshot.") from None
    count, meaning = _MEANINGS[name]
    if (wrong := table[~np.isin(table, np.arange(count))]).size:
        [value] = wrong[:1].tolist()
        swapped = " The bases, PennyLane's recipes, come first." * (value == 2)
        raise ValueError(f"{name} must be {meaning}, not {value!r:.40}.{swapped}")
    if table.ndim != 2 or not table.size:
        raise ValueError(
            f"{name} must have the shape (snapshots, qubits), with at least one of each, not "
            f"{table.shape}. Make one Shadow for each state."
        )
    table = table.astype(np.uint8)
    table.flags.writeable = False
    return table


def _settings(results: Any) -> Iterator[np.ndarray]:
    """The bits of each setting in Qiskit's results, shape (shots, qubits), with qubit 0 first."""
    if hasattr(results, "to_bool_array"):
        bits = results.to_bool_array(order="little")
        yield from bits.reshape(-1, *bits.shape[-2:])
    elif isinstance(results, Mapping):
        keys = [str(key).replace(" ", "") for key in results]
        counts = np.array(list(results.values()))
        is_binary = len(set(map(len, keys))) == 1 and set("".join(keys)) <= {"0", "1"}
        if not (is_binary and counts.dtype.kind in "iu" and counts.min() >= 0):
            raise ValueError(
                "Counts must give a whole number of shots for bit strings of one length, not "
                f"{results!r:.80}."
            )
        yield np.repeat([[bit == "1" for bit in reversed(key)] for key in keys], counts, axis=0)
    elif isinstance(results, list | tuple):
        for part in results:
            yield from _settings(part)
    else:
        raise ValueError(
            "results must be a BitArray, such as result[0].data.meas, or counts, or a list of "
            f"these, not {results!r:.80}."
        )


class Shadow:
    """The record of measuring one state many times, each qubit in a random Pauli basis.

    Parameters
    ----------
    bases : array-like of shape (snapshots, qubits)
        0, 1 and 2 stand for X, Y and Z, and column q is qubit q. These are PennyLane's `recipes`.
    outcomes : array-like of shape (snapshots, qubits)
        0 stands for the eigenvalue +1, and 1 for −1. These are PennyLane's `bits`.

    Examples
    --------
    >>> Shadow([[2, 2], [0, 2], [1, 0]], [[0, 1], [1, 1], [0, 0]])
    Shadow(3 snapshots of 2 qubits)
    """

    def __init__(self, bases: ArrayLike, outcomes: ArrayLike) -> None:
        self.bases, self.outcomes = _table("bases", bases), _table("outcomes", outcomes)
        if self.bases.shape != self.outcomes.shape:
            raise ValueError(
                f"bases has the shape {self.bases.shape}, but outcomes has {self.outcomes.shape}."
            )

    @classmethod
    def from_qiskit(cls, bases: ArrayLike, results: Any) -> Self:
        """The shadow of a sampler's `BitArray`, of counts, or of a list of these.

        `bases` has shape (settings, qubits): a row for each dict of counts, and for each set of
        parameter values in a `BitArray`. Every shot is a snapshot. Qubit q must have been read into
        bit q, so that qubit 0 is the first column of `bases` and the last character of a key.
        """
        settings = list(_settings(results))
        table = _table("bases", np.atleast_2d(np.asarray(bases, dtype=object)))
        if len(table) != len(settings):
            raise ValueError(
                f"bases has {len(table):,} settings, but the results have {len(settings):,}."
            )
        if other := {bits.shape[1] for bits in settings} - {table.shape[1]}:
            raise ValueError(
                f"bases has {table.shape[1]} qubits, but the results have {other.pop()} bits."
            )
        return cls(np.repeat(table, list(map(len, settings)), axis=0), np.vstack(settings))

    @property
    def n_qubits(self) -> int:
        """The number of qubits in each snapshot."""
        return self.bases.shape[1]

    def __repr__(self) -> str:
        return f"Shadow({len(self.bases):,} snapshots of {self.n_qubits} qubits)"


# --------------------------------------------------------------------------------------------------
# Drawing a shadow from a state.
#
# A matrix product state is a tensor (left, 2, right) for each qubit, from qubit 0 on. All but the
# first have orthonormal rows, so a qubit's chances do not depend on the tensors after it.


def matrix_product_state(state: np.ndarray) -> list[np.ndarray]:
    """The tensors of a vector. Those of a density matrix end in an index that purifies it."""
    width, tensors = register_qubits(len(state)), []
    if state.ndim == 2:
        values, vectors = eigh(state)
        state = vectors * np.sqrt(np.maximum(values, 0))
    rest = state.reshape(*(2,) * width, -1).transpose(*reversed(range(width)), width)
    for _ in range(width - 1):
        columns, triangle = np.linalg.qr(rest.reshape(-1, 2 * rest.shape[-1]).T)
        tensors.append(columns.T.reshape(-1, 2, rest.shape[-1]))
        rest = triangle.T
    return [rest.reshape(1, 2, -1), *reversed(tensors)]


def draw_shadow(tensors: Sequence[np.ndarray], shots: int, rng: np.random.Generator) -> Shadow:
    """Measure a matrix product state qubit by qubit, in all shots at once."""
    bases = rng.integers(3, size=(shots, len(tensors)), dtype=np.uint8)
    outcomes = np.empty_like(bases)
    for block in row_blocks(shots, 2 * max(tensor.shape[2] for tensor in tensors)):
        count = block.stop - block.start
        left = np.ones((count, 1), dtype=complex)
        for qubit, tensor in enumerate(tensors):
            both = matmul(left, tensor.reshape(len(tensor), -1)).reshape(count, 2, -1)
            both = _BRAS[bases[block, qubit]] @ both
            chances = squared_lengths(both.reshape(2 * count, -1)).reshape(count, 2)
            outcomes[block, qubit] = rng.random(count) * chances.sum(axis=1) >= chances[:, 0]
            seen = np.arange(count), outcomes[block, qubit]
            left = both[seen] / np.sqrt(chances[seen])[:, None]
    return Shadow(bases, outcomes)


# --------------------------------------------------------------------------------------------------
# Local Pauli strings.

# A string's name and the work on one row take about as much memory as this many rows.
_ROWS_OF_OVERHEAD = 16


def require_strings(n_strings: int, n_rows: int) -> None:
    """Refuse more values than the memory holds."""
    require_memory(
        8 * n_strings * (n_rows + _ROWS_OF_OVERHEAD),
        f"Holding at least {format_count(n_strings)} Pauli features for {n_rows:,} rows",
        "Use a lower weight, fewer couplings or fewer rows.",
    )


def _reduced(states: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """Each row's density matrix of some qubits, with the first of them as the lowest bit."""
    width, side = register_qubits(states.shape[1]), 2 ** len(qubits)
    axes = [width - qubit for qubit in reversed(qubits)]
    vectors = states if states.ndim == 2 else np.arange(2**width)[None]
    parts = np.moveaxis(vectors.reshape(-1, *[2] * width), axes, range(1, 1 + len(axes)))
    parts = parts.reshape(len(vectors), side, -1)
    if states.ndim == 2:
        return np.vecdot(parts[:, None], parts[:, :, None])
    return states[:, parts[0, :, None], parts[0]].sum(axis=3)


@dataclass(frozen=True, eq=False)
class PauliStrings:
    """Every string of X, Y and Z on each of some sets of qubits, its supports.

    `by_weight` has the supports of each size k as an array (supports, k), with rising qubits. The
    3^k strings of a support follow each other, and the letter of its last qubit changes fastest.
    """

    n_qubits: int
    by_weight: tuple[np.ndarray, ...]

    @classmethod
    def connected(
        cls, n_qubits: int, pairs: Iterable[Sequence[int]], weight: int, n_rows: int
    ) -> Self:
        """The strings on up to `weight` qubits that `pairs` connect, if `n_rows` of them fit."""
        neighbours = [set[int]() for _ in range(n_qubits)]
        for a, b in pairs:
            neighbours[a].add(b)
            neighbours[b].add(a)
        sizes = range(2, min(weight, n_qubits) + 1)
        for size in sizes:
            # A qubit with any of its neighbours is connected. That bound needs no slow listing.
            stars = sum(math.comb(len(each), size - 1) for each in neighbours)
            require_strings(3**size * (stars // size), n_rows)
        levels: list[list[tuple[int, ...]]] = [[(qubit,) for qubit in range(n_qubits)]]
        for size in sizes:
            grown = {
                tuple(sorted((*support, new)))
                for support in levels[-1]
                for qubit in support
                for new in neighbours[qubit].difference(support)
            }
            require_strings(3**size * len(grown), n_rows)
            levels += [sorted(grown)] if grown else []
        return cls(n_qubits, tuple(map(np.array, levels)))

    def __len__(self) -> int:
        return sum(len(supports) * 3 ** supports.shape[1] for supports in self.by_weight)

    def supports(self) -> list[list[int]]:
        return [support for supports in self.by_weight for support in supports.tolist()]

    def names(self) -> list[str]:
        return [
            " ".join(factors)
            for support in self.supports()
            for factors in product(*([f"{letter}{q}" for letter in "XYZ"] for q in support))
        ]

    def in_reduced(self, by_support: Iterable[np.ndarray]) -> np.ndarray:
        """The exact values, from all rows' density matrices of each support, first qubit lowest."""
        traces, values = PAULIS.conj().reshape(3, 4), []
        for matrices in by_support:
            size = register_qubits(matrices.shape[1])
            tensor = np.moveaxis(matrices, 0, -1).reshape(*[2] * (2 * size), -1)
            tensor = tensor.transpose(*paired_axes(size), -1).reshape(*[4] * size, -1)
            values.append(apply_per_axis([traces] * size, tensor).T.reshape(len(matrices), -1).real)
        return np.hstack(values)

    def in_states(self, states: np.ndarray) -> np.ndarray:
        """The exact values in vectors or in density matrices, shape (rows, strings)."""
        return self.in_reduced(_reduced(states, support) for support in self.supports())

    def in_shadow(self, shadow: Shadow, inverses: Sequence[np.ndarray] | None = None) -> np.ndarray:
        """Each string's mean product of outcomes over the snapshots that match it, or else 0.

        A snapshot matches one string of each support, so the work does not grow with the letters.
        The `inverses` of the qubits' confusion matrices undo their readout errors.
        """
        bases, signs = np.ascontiguousarray(shadow.bases.T), 1.0 - 2 * shadow.outcomes.T.copy()
        if inverses is not None:
            signs = np.take_along_axis(np.array(inverses) @ [1, -1], shadow.outcomes.T, axis=1)
        values = []
        for supports in self.by_weight:
            for block in row_blocks(len(supports), bases.shape[1], CACHED_NUMBERS):
                count = block.stop - block.start
                matched, products = np.arange(count)[:, None], np.ones(1)
                for qubits in supports[block].T:
                    matched, products = 3 * matched + bases[qubits], products * signs[qubits]
                size = count * 3 ** supports.shape[1]
                sums = np.bincount(matched.ravel(), products.ravel(), size)
                values.append(sums / np.maximum(np.bincount(matched.ravel(), minlength=size), 1))
        return np.concatenate(values)
