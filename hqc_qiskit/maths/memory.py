"""The memory limit, and the blocks in which rows stream past it."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from .linalg import Array, on_host

LIMIT_VARIABLE = "HQC_QISKIT_MEMORY_GB"
# Rows stream in blocks of so many numbers, or in smaller ones that stay in the processor's cache.
BLOCK_NUMBERS, CACHED_NUMBERS = 2**20, 2**15
# A GPU needs large calls to be busy. A few blocks at once stay far below its memory.
_DEVICE_BLOCK_NUMBERS, _DEVICE_BLOCKS_IN_LIMIT = 2**26, 16
# Unlike the host, a GPU runs little else.
_DEVICE_SHARE = 0.75
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# The file that holds a group's cap, by controller: version 2 of cgroups names none.
_CAP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_limit(near: Array = None) -> int:
    """Bytes that one step may take: `HQC_QISKIT_MEMORY_GB`, or else half of the memory.

    The memory is the least of the machine's, a container's cap, and what `ulimit` leaves. For
    work `near` an array on a GPU, the limit is three quarters of the GPU's memory.
    """
    setting = os.environ.get(LIMIT_VARIABLE)
    if not setting:
        if not on_host(near):
            from .linalg import device_memory

            if on_device := device_memory(near):
                return int(_DEVICE_SHARE * on_device)
        return min([_installed_memory(), *_room_under_ulimits()]) // 2
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
        raise ValueError(f"{LIMIT_VARIABLE} must be a number, not {setting!r}.") from None


@cache
def _installed_memory() -> int:
    """The machine's memory, or the lowest cap on this process's control group and those above."""
    caps = [psutil.virtual_memory().total]
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents) if controller in _CAP_FILES else ():
            # A container sees only some of these folders, and "max" stands for no cap.
            with suppress(OSError, ValueError):
                file = _CGROUP_ROOT / controller / folder / _CAP_FILES[controller]
                caps.append(int(file.read_text()))
    return min(caps)


def _room_under_ulimits() -> Iterator[int]:
    """What `ulimit -v` and `-d` leave. They count all that is mapped, such as the libraries."""
    if sys.platform == "linux":
        import resource

        for kind, usage in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            cap, _ = resource.getrlimit(kind)
            if cap != resource.RLIM_INFINITY:
                yield max(0, cap - getattr(psutil.Process().memory_info(), usage))


def format_count(count: int) -> str:
    """Write a whole number for a message, also one too large for a float."""
    return f"{count:,}" if count < 10**15 else f"10^{math.log10(count):.0f}"


def _gigabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.3g} GB" if n_bytes < 1e12 else f"{format_count(n_bytes // 10**9)} GB"


def require_memory(n_bytes: int, job: str, remedy: str, near: Array = None) -> None:
    """Raise a `MemoryError` with the size and the remedy if `job` is past the limit."""
    limit = memory_limit(near)
    if n_bytes > limit:
        raise MemoryError(
            f"{job} needs about {_gigabytes(n_bytes)} of memory, and the limit is "
            f"{_gigabytes(limit)} ({LIMIT_VARIABLE} sets it). {remedy}"
        )


def row_blocks(
    n_rows: int, width: int, numbers: int = BLOCK_NUMBERS, near: Array = None
) -> Iterator[slice]:
    """Split rows of `width` numbers each into blocks of about `numbers` numbers.

    For work `near` an array on a device, the blocks are as large as suits it.
    """
    if not on_host(near):
        numbers = min(_DEVICE_BLOCK_NUMBERS, memory_limit(near) // (8 * _DEVICE_BLOCKS_IN_LIMIT))
    step = max(1, numbers // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
