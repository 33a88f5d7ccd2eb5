"""The `hqc-qiskit` command. Heavy libraries are imported only once a command runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from functools import partial

from ..progress import shown
from . import benchmark, compare, shots
from .refusals import EXPECTED_ERRORS, one_line
from .supervisor import INTERRUPTED, supervise

_COMMANDS = {
    "compare": (compare, "cross-check simulated against exact HQC"),
    "shots": (shots, "study accuracy against shots, and find how many are needed"),
    "benchmark": (benchmark, "run the paper's comparison of classifiers"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hqc-qiskit",
        description="The Helstrom Quantum Centroid classifier: exact, and simulated on Qiskit Aer.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _run(args: argparse.Namespace) -> int:
    from .output import say

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows, for one, cannot carry every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with shown():
            status = args.run(args)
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
