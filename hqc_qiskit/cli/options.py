"""Options that several commands share. Only the standard library is imported here."""

import argparse
from collections.abc import Callable


def whole_number(least: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and int(text) >= least):
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} up")
        return int(text)

    return parse


def add_common_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data-dir`, `--seed` and `--json`."""
    parser.add_argument(
        "--data-dir", metavar="DIR", help="cache folder for PMLB data (default: $HQC_QISKIT_DATA)"
    )
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="S", help="random seed (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_parallel_options(parser: argparse.ArgumentParser) -> None:
    """Add `--jobs` and `--scheduler`."""
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="processes to use; -1 takes all cores"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
