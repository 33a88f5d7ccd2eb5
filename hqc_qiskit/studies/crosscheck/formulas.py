"""The measurements by their definitions, to catch a fault that both paths share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ...maths.linalg import matmul
from ...maths.measurements.measurement import NULL_TOLERANCE
from .spaces import with_spectrum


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
