"""Making joblib's worker processes end with the process that started them."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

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
