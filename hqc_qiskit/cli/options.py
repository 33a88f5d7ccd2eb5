"""Options that several commands share. Defining them needs only the standard library."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..studies.datasets import Dataset

DEFAULT_SHOTS = 1024


def whole_number(least: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and int(text) >= least):
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} up")
        return int(text)

    return parse


def probability(text: str) -> float:
    """An argument type for numbers from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no probability from 0 to 1")
    return float(text)


def add_column_options(parser: argparse.ArgumentParser) -> None:
    """Add `--target` and `--drop`."""
    parser.add_argument(
        "--target", metavar="COL", help="a file's label column: its name, or its number from 1"
    )
    parser.add_argument(
        "--drop", action="append", metavar="COL", help="leave out this column; may be repeated"
    )


def read_dataset(source: str, args: argparse.Namespace, *, stderr: bool) -> "Dataset":
    """Load the data as the options ask, and say what was read."""
    from ..studies.datasets import load_dataset
    from .output import say

    dataset = load_dataset(source, target=args.target, drop=args.drop, data_dir=args.data_dir)
    say("\n  ".join([dataset.describe(), *dataset.notes]), stderr=stderr)
    return dataset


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
