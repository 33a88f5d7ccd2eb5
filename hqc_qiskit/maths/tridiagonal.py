"""T^(−1/2) for a positive definite tridiagonal T, as a rational function: Σ w (T + s)⁻¹.

With T + s = L D Lᵀ and l the entries below L's diagonal, the inverse has the diagonal
g_i = 1/D_i + l_i² g_(i+1), and above it the entries g_j · Π_(i ≤ m < j) (−l_m). Nothing cancels in
these, and blocks off the diagonal are matrix products over the shifts.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpttrf, dtbtrs
from scipy.special import ellipj, ellipkm1

from .linalg import matmul
from .memory import row_blocks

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
