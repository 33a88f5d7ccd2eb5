"""The `hqc-qiskit` command. Heavy libraries are imported only once a command runs."""

import argparse
import io
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from ..maths.threads import ending_with_this_process
from ..progress import shown
from .options import build_parser

# --------------------------------------------------------------------------------------------------
# Running a command in a child process, so that Ctrl-C always ends it at once.
#
# Python handles a signal only between calls, and one call into LAPACK or Aer can take minutes. The
# parent does nothing but wait, so it is always free to answer.

INTERRUPTED = 130
# The child, and then its workers, each get this long to tidy up before they are killed.
_GRACE_SECONDS = 0.6
# Forking keeps the pipes that a shell opened for us. It is safe, as no library is loaded yet.
_START_METHOD = "spawn" if os.name == "nt" else "fork"


def _end_workers() -> None:
    """A child waits for its own children at exit, and joblib's stay for five idle minutes."""
    if multiprocessing.active_children():
        from joblib.externals.loky import get_reusable_executor

        # Unlike `shutdown`, this also removes the folder of shared arrays.
        get_reusable_executor(reuse=True).terminate(kill_workers=True)


def _child(command: Callable[[], int], watch: dict[str, Any]) -> None:
    # A terminal sends Ctrl-C to workers too. They inherit this, and so print no tracebacks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(INTERRUPTED))
    watch["initializer"](*watch["initargs"])
    try:
        sys.exit(command())
    finally:
        _end_workers()


def _stop(child: BaseProcess) -> None:
    workers = []
    with suppress(psutil.NoSuchProcess):
        workers = psutil.Process(child.pid).children(recursive=True)
    child.terminate()
    child.join(_GRACE_SECONDS)
    child.kill()
    for worker in psutil.wait_procs(workers, _GRACE_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def supervise(command: Callable[[], int]) -> int:
    """Return the command's status. Ctrl-C ends it and its workers, and is then raised."""
    context: Any = multiprocessing.get_context(_START_METHOD)
    child = context.Process(target=_child, args=(command, ending_with_this_process()))
    try:
        child.start()
        while child.is_alive():
            # On Windows a wait without a limit cannot be interrupted.
            child.join(_GRACE_SECONDS)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if child.is_alive():
            _stop(child)
        raise
    if child.exitcode >= 0:
        return child.exitcode
    cause = signal.strsignal(-child.exitcode)
    print(f"hqc-qiskit: error: the system ended the work: {cause}.", file=sys.stderr)
    return 128 - child.exitcode


# --------------------------------------------------------------------------------------------------
# Running a command, and turning its errors into an exit status.


def _run(args: argparse.Namespace) -> int:
    from .output import EXPECTED_ERRORS, one_line, say, warning_once

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows, for one, cannot carry every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with shown(), warning_once():
            status = import_module(f".{args.command}", __package__).run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, so the flush at exit must not try again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except EXPECTED_ERRORS as error:
        say(f"hqc-qiskit: error: {one_line(error)}", stderr=True)
        return 2
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 for a failed check, 2 for an error and 130 for Ctrl-C.

    The process's own command line runs in a child. Given `arguments` run in the caller's process.
    """
    command = partial(_run, build_parser().parse_args(arguments))
    try:
        return supervise(command) if arguments is None else command()
    except KeyboardInterrupt:
        # A terminal may be in the middle of a line of progress.
        print("\n" * sys.stderr.isatty() + "Interrupted.", file=sys.stderr)
        return INTERRUPTED
