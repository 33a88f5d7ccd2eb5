"""What the three bases have in common."""

from collections.abc import Iterator

import numpy as np

from ..memory import row_blocks
from .gram import GramBasis
from .product import ProductBasis
from .symmetric import SymmetricBasis

Basis = SymmetricBasis | GramBasis | ProductBasis

# exp(−550) is about 1e-240, which leaves room above underflow for the values' own smallness.
_LEAST_LOG_SCALE = -550


def coordinate_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Blocks that stay in the cache, unless matrices of side `width` need more to be quick."""
    return row_blocks(n_rows, width, max(2**17, min(width**2, 2**23)))


def restore_scale(values: np.ndarray, log_scale: np.ndarray) -> np.ndarray:
    """Undo the stretching of coordinates in values that are quadratic in them.

    No row is scaled so far down that its signs are lost.
    """
    return values * np.exp(np.maximum(2 * log_scale, _LEAST_LOG_SCALE))[:, None]


def for_mixed_states(basis: Basis) -> SymmetricBasis | ProductBasis:
    """`basis`, unless it only spans some pure states."""
    if isinstance(basis, GramBasis):
        raise ValueError(
            "The Gram solver serves pure states only. To predict mixed states, fit on density "
            "matrices or with solver='symmetric'."
        )
    return basis
