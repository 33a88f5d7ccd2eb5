"""The `hqc-qiskit` command. Heavy libraries are imported only once a command runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from ..errors import SimulationError
from . import benchmark, compare, shots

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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 for a failed check, 2 for an error and 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows, for one, cannot carry every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(arguments)
    try:
        return args.run(args)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone, so the flush at exit must not try again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, SimulationError) as error:
        from .output import say

        say(f"hqc-qiskit: error: {' '.join(str(error).split())}", stderr=True)
        return 2
