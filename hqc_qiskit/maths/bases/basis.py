"""What the three bases have in common."""

from collections.abc import Iterator

from ..arrays import Array, namespace, on_host
from ..memory import memory_limit, row_blocks
from .gram import GramBasis
from .product import ProductBasis
from .symmetric import SymmetricBasis

Basis = SymmetricBasis | GramBasis | ProductBasis

# exp(−550) is about 1e-240, which leaves room above underflow for the values' own smallness.
_LEAST_LOG_SCALE = -550.0
# A thread holds up to eight blocks or matrices of doubles at once.
_BYTES_PER_NUMBER = 8 * 8


def coordinate_blocks(n_rows: int, width: int, near: Array = None) -> Iterator[slice]:
    """Blocks that stay in the cache, unless matrices of side `width` need more to be quick."""
    return row_blocks(n_rows, width, max(2**17, min(width**2, 2**23)), near)


def thread_blocks(n_rows: int, width: int, near: Array) -> Iterator[slice]:
    """What a thread takes at a time: several `coordinate_blocks`, so that handing over is rare."""
    return row_blocks(n_rows, width, max(2**21, min(2 * width**2, 2**24)), near)


def most_threads(blocks: list[slice], width: int, near: Array) -> int:
    """How many threads can work on these `thread_blocks` within the memory limit."""
    if len(blocks) < 2 or not on_host(near):
        return 1
    return memory_limit() // (_BYTES_PER_NUMBER * width * max(width, blocks[0].stop))


def restore_scale(values: Array, log_scale: Array) -> Array:
    """Undo the stretching of coordinates in values that are quadratic in them.

    No row is scaled so far down that its signs are lost.
    """
    xp = namespace(values)
    return values * xp.exp(xp.maximum(2 * log_scale, _LEAST_LOG_SCALE))[:, None]


def true_coordinates(basis: Basis, vectors: Array) -> Array:
    """Coordinates without any stretching."""
    coordinates, log_scale = basis.coordinates(vectors)
    if isinstance(basis, GramBasis):
        coordinates *= namespace(vectors).exp(log_scale)[:, None]
    return coordinates


def for_mixed_states(basis: Basis) -> SymmetricBasis | ProductBasis:
    """`basis`, or the symmetric subspace around it if it only spans some pure states."""
    return SymmetricBasis(basis.levels, basis.n_copies) if isinstance(basis, GramBasis) else basis
