"""HQC by its definitions, written plainly and apart from the solvers that it checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import gammaln

from ...maths.bases import Basis
from ...maths.linalg import matmul, squared_moduli
from ...maths.measurements.measurement import NULL_TOLERANCE
from ...maths.memory import row_blocks
from ...maths.states import require_dense

# --------------------------------------------------------------------------------------------------
# Coordinates for n copies.

# The rounding error of a centroid, in the spectral norm.
ROUNDING = 2e-15
# Smaller eigenvalues of a Gram matrix of trace 1 are mostly rounding error.
_LEAST_GRAM_VALUE = 1e-13
# Beyond this the multinomial coefficients come near overflow.
_MOST_MONOMIAL_COPIES = 200


def with_spectrum(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    return matmul(vectors * values, vectors.conj().T)


@dataclass(frozen=True)
class PureSpace:
    """Orthonormal coordinates for ψ^⊗n.

    A centroid in them is right to `error`. If they are `complete`, no training state has a part
    outside them.
    """

    coordinates: Callable[[np.ndarray], np.ndarray]
    size: int
    error: float = ROUNDING
    complete: bool = True

    def mixtures(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ_i w_i Ψ_i Ψ_i† for each column w of `weights`."""
        totals = np.zeros((weights.shape[1], self.size, self.size), states.dtype)
        for rows in row_blocks(len(states), self.size):
            block = self.coordinates(states[rows])
            for total, column in zip(totals, weights[rows].T, strict=True):
                used = block[column != 0]
                total += matmul(used.T * column[column != 0], used.conj())
        return totals

    def expectations(self, states: np.ndarray, operators: np.ndarray) -> np.ndarray:
        """Ψ†AΨ for each row and each Hermitian operator A."""
        values = np.empty((len(states), len(operators)))
        for rows in row_blocks(len(states), self.size):
            block = self.coordinates(states[rows])
            for at, operator in enumerate(operators):
                values[rows, at] = (matmul(block.conj(), operator) * block).sum(axis=1).real
        return values

    def spectral_means(
        self, states: np.ndarray, vectors: np.ndarray, spectra: np.ndarray
    ) -> np.ndarray:
        """The `expectations` of operators with these eigenvectors, and each row of `spectra`."""
        blocks = row_blocks(len(states), self.size)
        turned = (matmul(self.coordinates(states[rows]), vectors.conj()) for rows in blocks)
        return np.vstack([matmul(squared_moduli(block), spectra.T) for block in turned])


@dataclass(frozen=True)
class MixedSpace:
    """The literal ρ^⊗n, one row at a time. It takes vectors too."""

    levels: int
    n_copies: int
    error: float = ROUNDING
    complete: bool = True

    @property
    def size(self) -> int:
        return int(self.levels**self.n_copies)

    def _power(self, state: np.ndarray) -> np.ndarray:
        rho = state if state.ndim == 2 else np.outer(state, state.conj())
        return reduce(np.kron, [rho] * self.n_copies)

    def mixtures(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        require_dense(self.size, 2 * weights.shape[1])
        totals = np.zeros((weights.shape[1], self.size, self.size), states.dtype)
        for state, row in zip(states, weights, strict=True):
            totals[row != 0] += row[row != 0, None, None] * self._power(state)
        return totals

    def expectations(self, states: np.ndarray, operators: np.ndarray) -> np.ndarray:
        return np.array([np.einsum("aij,ji->a", operators, self._power(s)).real for s in states])

    def spectral_means(
        self, states: np.ndarray, vectors: np.ndarray, spectra: np.ndarray
    ) -> np.ndarray:
        operators = np.array([with_spectrum(vectors, values) for values in spectra])
        return np.maximum(self.expectations(states, operators), 0)


Space = PureSpace | MixedSpace


def overlaps(left: np.ndarray, right: np.ndarray, n_copies: int) -> np.ndarray:
    """Ψ†Φ for each row ψ of `left` and φ of `right`."""
    values = matmul(left.conj(), right.T) ** n_copies
    # Subnormal numbers change nothing, and make LAPACK many times slower.
    return np.where(np.abs(values) > 1e-60, values, 0)


def fidelities(left: np.ndarray, right: np.ndarray, n_copies: int) -> np.ndarray:
    """tr(ρσ)^n for each state ρ of `left` and σ of `right`: vectors, or density matrices."""
    if left.ndim == right.ndim == 2:
        return np.abs(overlaps(left, right, n_copies)) ** 2
    rho, sigma = (s if s.ndim == 3 else np.einsum("ri,rj->rij", s, s.conj()) for s in (left, right))
    return np.einsum("aij,bji->ab", rho, sigma, optimize=True).real ** n_copies


def monomial_count(levels: int, n_copies: int) -> float:
    if n_copies > _MOST_MONOMIAL_COPIES:
        return math.inf
    return math.comb(levels + n_copies - 1, n_copies)


def monomial_space(levels: int, n_copies: int) -> PureSpace:
    """The monomials of ψ, each times the root of the number of ways to order its factors."""
    factors = np.array(list(combinations_with_replacement(range(levels), n_copies)))
    repeats = [np.unique(monomial, return_counts=True)[1] for monomial in factors]
    roots = np.exp([(gammaln(n_copies + 1) - gammaln(r + 1).sum()) / 2 for r in repeats])

    def coordinates(states: np.ndarray) -> np.ndarray:
        return reduce(lambda product, column: product * states[:, column], factors.T, roots)

    return PureSpace(coordinates, len(factors), ROUNDING * math.sqrt(n_copies))


def gram_space(states: np.ndarray, n_copies: int) -> PureSpace:
    """The span of the states, from the eigenvectors of their Gram matrix."""
    states = np.unique(states, axis=0)
    values, vectors = eigh(overlaps(states, states, n_copies) / len(states), driver="evd")
    kept = values > _LEAST_GRAM_VALUE
    change = vectors[:, kept].conj() / np.sqrt(len(states) * values[kept])
    lost = math.sqrt(np.abs(values[~kept]).sum())
    return PureSpace(
        lambda rows: matmul(overlaps(states, rows, n_copies).T, change),
        int(kept.sum()),
        ROUNDING * (4 + n_copies) / math.sqrt(values[kept][0]) + 4 * lost,
        bool(kept.all()),
    )


def solver_space(basis: Basis) -> PureSpace:
    """A solver's own coordinates, which keep more digits than `gram_space`."""

    def coordinates(states: np.ndarray) -> np.ndarray:
        scaled, log_scale = basis.coordinates(states)
        return scaled * np.exp(log_scale)[:, None]

    return PureSpace(coordinates, basis.size, ROUNDING * math.sqrt(basis.n_copies))


# --------------------------------------------------------------------------------------------------
# The measurements by their definitions, to catch a fault that both paths share.


class Defined(NamedTuple):
    """A measurement's chance of success, and the spectrum of the operator that decides it.

    Class c has the effect `parts[c]`, and its share of the null space.
    """

    success: float
    parts: np.ndarray
    values: np.ndarray
    vectors: np.ndarray


def _helstrom(weighted: np.ndarray) -> Defined:
    values, vectors = eigh(weighted[1] - weighted[0], driver="evd")
    parts = [with_spectrum(vectors, sign * values > NULL_TOLERANCE) for sign in (-1, 1)]
    total = np.einsum("cii->", weighted).real
    return Defined((total + np.abs(values).sum()) / 2, np.array(parts), values, vectors)


def _pretty_good(weighted: np.ndarray) -> Defined:
    values, vectors = eigh(weighted.sum(axis=0), driver="evd")
    kept = values > NULL_TOLERANCE
    support, roots = vectors[:, kept], np.sqrt(np.outer(values[kept], values[kept]))
    parts, success = np.empty_like(weighted), 0.0
    for part, each in zip(parts, weighted, strict=True):
        # In σ's eigenbasis, the rounding error of small eigenvalues stays out of the large ones.
        turned = matmul(matmul(support.conj().T, each), support)
        part[:] = matmul(matmul(support, turned / roots), support.conj().T)
        success += np.vdot(turned, turned / roots).real
    return Defined(success, parts, values, vectors)


# By the kind's name. Each takes the centroids times their priors.
DEFINITIONS: dict[str, Callable[[np.ndarray], Defined]] = {
    "helstrom": _helstrom,
    "pretty-good": _pretty_good,
}


def margin_residual(effects: np.ndarray, gradients: np.ndarray, ridge: float) -> float:
    """How far `effects` are from the margin measurement, given the loss's derivatives G_c there.

    With κ = 2εK^(−3/2) and F_c = √E_c, the optimum is where κ/F_c − G_c is the same for all
    classes. Multiplying out the inverses gives κ(F_b − F_a) = F_a (G_a − G_b) F_b.
    """
    kappa = 2 * ridge / len(effects) ** 1.5
    spectra = (eigh(effect, driver="evd") for effect in effects)
    first, *others = (with_spectrum(v, np.sqrt(np.maximum(w, 0))) for w, v in spectra)
    residuals = [
        np.linalg.norm(kappa * (root - first) - matmul(matmul(first, gradients[0] - own), root))
        for root, own in zip(others, gradients[1:], strict=True)
    ]
    incomplete = np.abs(effects.sum(axis=0) - np.eye(len(first))).max()
    return float(max(max(residuals) / (kappa + np.linalg.norm(gradients)), incomplete))
