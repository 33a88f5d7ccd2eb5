"""Blocks of rows on several threads. NumPy's work on single entries would use only one."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

_THIS_THREAD = threading.local()
# BLAS has one setting for the process, so only one caller at a time may change and restore it.
_SETTING = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def in_worker() -> bool:
    """Whether this thread is one of `in_threads`."""
    return hasattr(_THIS_THREAD, "is_worker")


def _become_worker() -> None:
    _THIS_THREAD.is_worker = True


def in_threads(
    work: Callable[[Block], Result], blocks: Iterable[Block], most: int
) -> Iterator[Result]:
    """`map(work, blocks)`, on as many threads as BLAS may use, each with a serial BLAS.

    If fewer than that are worth starting or fit in memory, as `most` says, BLAS keeps its threads.
    `blocks` is read in the caller's thread, and only a little ahead.
    """
    count = min((lib["num_threads"] for lib in _blas().info()), default=1) if most > 1 else 1
    if not (1 < count <= most and _SETTING.acquire(blocking=False)):
        yield from map(work, blocks)
        return
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(count, initializer=_become_worker) as pool:
            running: deque[Future[Result]] = deque()
            for block in blocks:
                running.append(pool.submit(work, block))
                if len(running) > count + count // 2:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        _SETTING.release()
