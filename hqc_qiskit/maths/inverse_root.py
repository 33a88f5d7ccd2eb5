"""σ^(−1/2) on the support of σ, in forms that are cheaper to find than the matrix itself.

On a CPU, two thirds of an eigendecomposition go into the eigenvectors. They are not needed: with
σ = Q T Q† and T tridiagonal, Q is applied as its reflections, and T^(−1/2) is found in O(n²).
Each form's `times` applies it to every row of a matrix.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, get_lapack_funcs, solve_triangular

from .arrays import Array, adjoint, beside, conj, is_complex, on_host
from .linalg import LARGEST_EIGH, diagonalising, eigh, lower_outer_sum, matmul
from .memory import row_blocks
from .tridiagonal import tridiagonal_inverse_root

# Reflections are applied this many at a time, as matrix products.
_PANEL = 64


@dataclass(frozen=True)
class SpectralRoot:
    """Eigenvectors, and each one's eigenvalue to the power −1/2."""

    vectors: Array
    gains: Array

    def times(self, rows: Array) -> Array:
        rotated = matmul(rows, conj(self.vectors))
        rotated *= self.gains
        return matmul(rotated, self.vectors.T)


@dataclass(frozen=True)
class DenseRoot:
    """The real symmetric matrix itself."""

    matrix: np.ndarray

    def times(self, rows: np.ndarray) -> np.ndarray:
        return matmul(rows, self.matrix)


@dataclass(frozen=True)
class ReflectedRoot:
    """Q `middle` Q†, where `reflectors` and `panels` hold Q as LAPACK's `geqrt` would."""

    reflectors: np.ndarray
    panels: np.ndarray
    middle: SpectralRoot | DenseRoot

    def _reflected(self, rows: np.ndarray, *, back: bool) -> np.ndarray:
        """`rows` times Q, or with `back` times Q†."""
        if len(rows) > 1:
            multiply = get_lapack_funcs("gemqrt", (self.reflectors, rows))
            trans = ("C" if multiply.typecode == "z" else "T") if back else "N"
            return multiply(self.reflectors, self.panels, rows, "R", trans, overwrite_c=back)[0]
        # LAPACK would copy every panel, which takes longer than one row's products with it.
        for part in list(row_blocks(rows.shape[1], 1, len(self.panels)))[:: -1 if back else 1]:
            vectors, triangle = (
                self.reflectors[:, part],
                self.panels[: part.stop - part.start, part],
            )
            shares = matmul(matmul(rows, vectors), adjoint(triangle) if back else triangle)
            rows = rows - matmul(shares, adjoint(vectors))
        return rows

    def times(self, rows: np.ndarray) -> np.ndarray:
        inside = self.middle.times(self._reflected(conj(rows), back=False))
        return conj(self._reflected(inside, back=True))


InverseRoot = SpectralRoot | DenseRoot | ReflectedRoot


def _spectral(values: np.ndarray, vectors: Array, cut: float) -> SpectralRoot:
    first = int(np.searchsorted(values, cut, side="right"))
    return SpectralRoot(vectors[:, first:], beside(vectors, values[first:] ** -0.5))


def _of_tridiagonal(main: np.ndarray, side: np.ndarray, cut: float) -> SpectralRoot | DenseRoot:
    least = eigvalsh_tridiagonal(main, side, select="i", select_range=(0, 0))[0]
    if least < 2 * cut:
        # No rational function drops some eigenvalues and keeps their close neighbours.
        driver = "auto" if len(main) <= LARGEST_EIGH else "stemr"
        values, vectors = eigh_tridiagonal(main, side, lapack_driver=driver)
        return _spectral(values, vectors, cut)
    return DenseRoot(tridiagonal_inverse_root(main, side, least))


def _panels(reflectors: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each panel V of reflections, the triangle S with which their product is 1 − V S V†.

    The ones and zeros that LAPACK leaves implied are written into `reflectors`.
    """
    panels = np.zeros((min(_PANEL, len(scales)), len(scales)), reflectors.dtype, order="F")
    for part in row_blocks(len(scales), 1, _PANEL):
        head = np.tril(reflectors[part, part], -1) + np.eye(part.stop - part.start)
        reflectors[: part.start, part], reflectors[part, part] = 0, head
        overlaps = scales[part, None] * lower_outer_sum(reflectors[part.start :, part]).T
        panels[: len(head), part] = solve_triangular(
            overlaps, np.diag(scales[part]), unit_diagonal=True, check_finite=False
        )
    return panels


def inverse_root(lower: Array, cut: float) -> InverseRoot:
    """For the Hermitian matrix with this lower triangle, which may be overwritten.

    Eigenvalues up to `cut` count as zero. The largest one is above it.
    """
    if not on_host(lower):
        return _spectral(*eigh(lower), cut)
    size = len(lower)
    with diagonalising(lower):
        reduce = get_lapack_funcs("hetrd" if is_complex(lower) else "sytrd", (lower,))
        packed, main, side, scales, _ = reduce(lower, lower=1, lwork=_PANEL * size, overwrite_a=1)
        # The reflections start one row down, so one that does nothing goes in front of them.
        entries = packed.reshape(-1, order="F")
        entries[size:], entries[:size] = entries[:-size], 0
        panels = _panels(packed, np.append(0, scales))
        return ReflectedRoot(packed, panels, _of_tridiagonal(main, side, cut))
