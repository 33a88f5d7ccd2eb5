"""Work on several threads or processes."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

# --------------------------------------------------------------------------------------------------
# Blocks of rows on several threads. NumPy's work on single entries would use only one.

Block = TypeVar("Block")
Result = TypeVar("Result")
Whole = TypeVar("Whole")


class _Role(threading.local):
    is_worker = False


_THIS_THREAD = _Role()
# BLAS has one setting for the process, so only one caller at a time may change and restore it.
_SETTING = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """The threads that this process may use, as BLAS has been told."""
    # Aer brings a BLAS of its own, which always reports one thread.
    return max((lib["num_threads"] for lib in _blas().info()), default=1)


def in_worker() -> bool:
    """Whether this thread is one of `in_threads`."""
    return _THIS_THREAD.is_worker


def _become_worker() -> None:
    _THIS_THREAD.is_worker = True


def _in_order(
    pool: ThreadPoolExecutor, work: Callable[[Block], Result], blocks: Iterable[Block], ahead: int
) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    for block in blocks:
        running.append(pool.submit(work, block))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def in_threads(
    work: Callable[[Block], Result],
    blocks: Sequence[Block],
    collect: Callable[[Iterator[Result]], Whole],
    most: float = math.inf,
) -> Whole:
    """`collect(map(work, blocks))`, on as many threads as BLAS may use, each with a serial BLAS.

    No more than `most` are started, and each gets at least two blocks. Where that would leave most
    of the cores idle, BLAS keeps its own threads instead.
    """
    most = min(most, len(blocks) // 2)
    cores = thread_count() if most > 1 else 1
    count = int(min(cores, most))
    if count < max(2, cores / 2) or not _SETTING.acquire(blocking=False):
        return collect(map(work, blocks))
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(count, initializer=_become_worker) as pool:
            return collect(_in_order(pool, work, blocks, count + count // 2))
    finally:
        _SETTING.release()


# --------------------------------------------------------------------------------------------------
# Making joblib's worker processes end with the process that started them.

_POLL_SECONDS = 0.5


def ending_with_this_process() -> dict[str, Any]:
    """Options for joblib's `Parallel`, without which its workers outlive a `kill -9`."""
    return {"initializer": _start_watching, "initargs": (os.getpid(),)}


def _start_watching(pid: int) -> None:
    threading.Thread(target=_exit_after, args=(pid,), daemon=True).start()


def _exit_after(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(pid)
        # A killed process stays listed, as a zombie, until its own parent asks after it.
        while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    os._exit(1)
