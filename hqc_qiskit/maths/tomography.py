"""Centroids from shots in random Pauli bases (classical shadows), using the copies' symmetry.

Each qubit's result is one of six, 2 · basis + bit. A mean of real states (ψψᵀ)^⊗n is a fully
symmetric tensor of order 2n, with far fewer unknowns than a density matrix. Averaging the entries
that it makes equal removes most of the variance. Complex and mixed states have a
smaller symmetry, which is used in the same way. Noise can break that symmetry, so the rest is
kept to the degree that two halves of the shots agree on it.
"""

from collections.abc import Sequence

import numpy as np

from .bases import SymmetricBasis, monomial_positions
from .linalg import apply_per_axis, eigh, matmul, real_if_close
from .shadows import PAULIS
from .states import paired_axes, register_qubits
from .votes import inverse_confusions

_PROJECTORS = np.array([(np.eye(2) + sign * pauli) / 2 for pauli in PAULIS for sign in (1, -1)])
_CHANCES = _PROJECTORS.conj().reshape(6, 4) / 3
_SHADOWS = (3 * _PROJECTORS - np.eye(2)).reshape(6, 4).T


def tomography_bytes(width: int, n_classes: int) -> int:
    return 16 * (n_classes + 3) * 6**width


def _per_basis(confusion: np.ndarray) -> np.ndarray:
    return np.kron(np.eye(3), confusion.T)


def draw_tallies(
    rho: np.ndarray, shots: int, confusions: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Tallies of `shots` measurements of `rho`, shape (2 halves, 6^qubits)."""
    width = len(confusions)
    tensor = rho.reshape((2,) * (2 * width)).transpose(paired_axes(width)).reshape((4,) * width)
    maps = [_per_basis(confusion) @ _CHANCES for confusion in reversed(confusions)]
    chances = np.maximum(apply_per_axis(maps, tensor).real.ravel(), 0)
    return rng.multinomial([shots // 2, shots - shots // 2], chances / chances.sum())


def tally(bases: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The same tallies from each draw's bases, (draws, qubits), and bit strings, (draws, shots)."""
    qubits = np.arange(bases.shape[1])
    cells = (2 * bases[:, None, :] + ((outcomes[..., None] >> qubits) & 1)) @ 6**qubits
    return np.array([np.bincount(cells[h::2].ravel(), minlength=6 ** len(qubits)) for h in (0, 1)])


def nearest_density_matrix(matrix: np.ndarray) -> np.ndarray:
    """The density matrix nearest to a Hermitian matrix, in the Frobenius norm."""
    values, vectors = eigh(real_if_close(matrix))
    shift = np.max((np.cumsum(values[::-1]) - 1) / np.arange(1, len(values) + 1))
    return matmul(vectors * np.maximum(values - shift, 0), vectors.conj().T)


def _equal_entries(basis: SymmetricBasis, padded_levels: int, real: bool) -> np.ndarray:
    """A number for each entry, shared by those that symmetry makes equal, and 0 for padding."""
    if real:
        return monomial_positions(basis.levels, 2 * basis.n_copies, padded_levels) + 1
    # Mixed copies keep only this much: they can be exchanged, each with its row and its column.
    n_copies, levels = basis.n_copies, basis.levels
    digits = np.indices((padded_levels,) * (2 * n_copies), dtype=np.int32).reshape(2, n_copies, -1)
    pairs = np.sort(digits[0] * levels + digits[1], axis=0)
    used = digits.max(axis=(0, 1)) < levels
    keys = np.ravel_multi_index(tuple(pairs[:, used]), (levels**2,) * n_copies)
    positions = np.zeros(len(used), dtype=np.intp)
    positions[used] = np.unique(keys, return_inverse=True)[1] + 1
    return positions


def estimate_centroid(
    tallies: np.ndarray,
    basis: SymmetricBasis,
    confusions: Sequence[np.ndarray] | None = None,
    *,
    real: bool = True,
) -> np.ndarray:
    """A density matrix from two halves of tallies. Any `confusions` are undone.

    `real` says that the states are pure and real, but for noise.
    """
    register = register_qubits(basis.levels)
    width = register * basis.n_copies
    inverses = [np.eye(2)] * width if confusions is None else inverse_confusions(confusions)
    maps = [_SHADOWS @ _per_basis(inverse) for inverse in reversed(inverses)]
    positions = _equal_entries(basis, 2**register, real)
    sizes = np.maximum(np.bincount(positions), 1)
    symmetric, rests = [], []
    for half in tallies:
        shadow = apply_per_axis(maps, half.reshape((6,) * width) / half.sum())
        entries = (
            shadow.reshape((2,) * (2 * width)).transpose(np.argsort(paired_axes(width))).ravel()
        )
        means = np.bincount(positions, entries.real) / sizes
        if not real:
            means = means + 1j * np.bincount(positions, entries.imag) / sizes
        means[0] = 0  # entries that involve padding
        symmetric.append(means[positions])
        rests.append(entries - symmetric[-1])
    rest = np.mean(rests, axis=0)
    trust = np.clip(np.vdot(*rests).real / max(np.vdot(rest, rest).real, 1e-300), 0, 1)
    return nearest_density_matrix((np.mean(symmetric, axis=0) + trust * rest).reshape(2**width, -1))
