"""The memory limit, and the blocks in which rows stream past it."""

import math
import os
from collections.abc import Iterator

import psutil

LIMIT_VARIABLE = "HQC_QISKIT_MEMORY_GB"
BLOCK_NUMBERS = 2**20
_HALF_OF_MEMORY = psutil.virtual_memory().total // 2


def memory_limit() -> int:
    """Bytes that one step may take: `HQC_QISKIT_MEMORY_GB`, or else half the machine's memory."""
    setting = os.environ.get(LIMIT_VARIABLE)
    if not setting:
        return _HALF_OF_MEMORY
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
        raise ValueError(f"{LIMIT_VARIABLE} must be a number, not {setting!r}.") from None


def format_count(count: int) -> str:
    """Write a whole number for a message, also one too large for a float."""
    return f"{count:,}" if count < 10**15 else f"10^{math.log10(count):.0f}"


def _gigabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.3g} GB" if n_bytes < 1e12 else f"{format_count(n_bytes // 10**9)} GB"


def require_memory(n_bytes: int, job: str, remedy: str) -> None:
    """Raise a `MemoryError` with the size and the remedy if `job` is past the limit."""
    limit = memory_limit()
    if n_bytes > limit:
        raise MemoryError(
            f"{job} needs about {_gigabytes(n_bytes)} of memory, and the limit is "
            f"{_gigabytes(limit)} ({LIMIT_VARIABLE} sets it). {remedy}"
        )


def row_blocks(n_rows: int, width: int, numbers: int = BLOCK_NUMBERS) -> Iterator[slice]:
    """Split rows of `width` numbers each into blocks of about `numbers` numbers."""
    step = max(1, numbers // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
