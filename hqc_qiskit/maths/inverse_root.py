"""σ^(−1/2) on the support of σ, in forms that are cheaper to find than the matrix itself.

On a CPU, two thirds of an eigendecomposition go into the eigenvectors. They are not needed: with
σ = Q T Q† and T tridiagonal, Q is applied as its reflections, and T^(−1/2) is found in O(n²).
Each form's `times` applies it to every row of a matrix.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, get_lapack_funcs, solve_triangular
from scipy.linalg.lapack import dpttrf, dtbtrs
from scipy.special import ellipj, ellipkm1

from .linalg import (
    LARGEST_EIGH,
    Array,
    adjoint,
    conj,
    diagonalising,
    eigh,
    is_complex,
    lower_outer_sum,
    matmul,
    move_to,
    on_host,
)
from .memory import row_blocks

# --------------------------------------------------------------------------------------------------
# T^(−1/2) for a positive definite tridiagonal T, as a rational function: Σ w (T + s)⁻¹.
#
# With T + s = L D Lᵀ and l the entries below L's diagonal, the inverse has the diagonal g_i =
# 1/D_i + l_i² g_(i+1), and above it the entries g_j · Π_(i ≤ m < j) (−l_m). Nothing cancels in
# these, and blocks off the diagonal are matrix products over the shifts.

_RELATIVE_ERROR = 1e-13
_BLOCK = 32
# Smaller products change nothing, and would soon be subnormal, which is slow.
_NEGLIGIBLE = 1e-60


def poles(least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Shifts s and weights w, with Σ w / (x + s) = x^(−1/2) for x from `least` to `most`.

    This is the midpoint rule on (2/π) ∫ dt / (t² + x), after t = √least · sn(u) / cn(u). Its
    error falls as exp(−2π² poles / ln(16 most / least)).
    """
    # A power of two, so that one minus it is exact.
    ratio = 2.0 ** math.floor(math.log2(least / most) - 0.5)
    half = math.ceil(math.log(4 / _RELATIVE_ERROR) * math.log(16 / ratio) / (4 * math.pi**2))
    spacing = ellipkm1(ratio) / (2 * half)
    sn, cn, dn, _ = ellipj((np.arange(half) + 0.5) * spacing, 1 - ratio)
    shifts = ratio * most * (sn / cn) ** 2
    weights = 2 / math.pi * spacing * math.sqrt(ratio * most) * dn / cn**2
    # The upper half mirrors the lower, and cn would lose its digits there.
    middle = math.sqrt(ratio) * most
    return np.append(shifts, middle**2 / shifts), np.append(weights, weights * middle / shifts)


def _flushed(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) > _NEGLIGIBLE, values, 0.0)


def _generators(main: np.ndarray, side: np.ndarray, shifts: np.ndarray) -> list[np.ndarray]:
    """g and −l for each shift. The shifted matrices are joined into one, with zeros between."""
    joined_side = np.tile(np.append(side, 0), len(shifts))[:-1]
    pivots, below, _ = dpttrf((main + shifts[:, None]).ravel(), joined_side)
    recurrence = np.ones((2, len(pivots)), order="F")
    recurrence[0, 1:] = -np.square(below)
    diagonal, _ = dtbtrs(recurrence, 1 / pivots, diag="U")
    return [values.reshape(len(shifts), -1) for values in (diagonal, np.append(-below, 0))]


def tridiagonal_inverse_root(main: np.ndarray, side: np.ndarray, least: float) -> np.ndarray:
    """The dense matrix, from T's diagonal, the one beside it, and its least eigenvalue."""
    size = len(main)
    shifts, weights = poles(least, main.max() + 2 * np.abs(side).max())
    diagonal, steps = _generators(main, side, shifts)
    diagonal *= weights[:, None]
    root = np.empty((size, size))
    band, entries = diagonal, root.reshape(-1)
    for offset in range(min(_BLOCK, size)):
        above, under = entries[offset :: size + 1], entries[offset * size :: size + 1]
        above[: size - offset] = under[:] = _flushed(band.sum(axis=0))
        band = steps[:, : size - offset - 1] * band[:, 1:]
    # Each weighted inverse's row just below the block, from its diagonal on.
    last_row = np.empty_like(diagonal)
    for block in reversed(list(row_blocks(size, 1, _BLOCK))):
        later = slice(block.stop, size)
        upward = _flushed(np.cumprod(steps[:, block][:, ::-1], axis=1)[:, ::-1])
        root[block, later] = beyond = matmul(upward.T, last_row[:, later])
        root[later, block] = beyond.T
        last_row[:, later] *= upward[:, :1]
        last_row[:, block] = diagonal[:, block]
        last_row[:, block][:, 1:] *= np.cumprod(steps[:, block][:, :-1], axis=1)
        last_row[:, block.start :] = _flushed(last_row[:, block.start :])
    return root


# --------------------------------------------------------------------------------------------------
# σ^(−1/2) on the support of σ, in forms that are cheaper to find than the matrix itself.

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
    return SpectralRoot(vectors[:, first:], move_to(vectors, values[first:] ** -0.5))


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
