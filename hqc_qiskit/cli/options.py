"""Every command and option. Only the standard library is imported, so `--help` is instant."""

import argparse
from collections.abc import Callable

DEFAULT_SHOTS = 1024
SCALINGS: dict[str, bool | str] = {
    "auto": "auto",
    "true": True,
    "common": "common",
    "false": False,
    "whiten": "whiten",
    "compress": "compress",
}

# --------------------------------------------------------------------------------------------------
# The types of values, and options that several commands share.


def _whole_number(least: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and int(text) >= least):
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} up")
        return int(text)

    return parse


def _probability(text: str) -> float:
    """An argument type for numbers from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no probability from 0 to 1")
    return float(text)


def _add_column_options(parser: argparse.ArgumentParser) -> None:
    """Add `--target` and `--drop`."""
    parser.add_argument(
        "--target", metavar="COL", help="a file's label column: its name, or its number from 1"
    )
    parser.add_argument(
        "--drop", action="append", metavar="COL", help="leave out this column; may be repeated"
    )


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data-dir`, `--seed` and `--json`."""
    parser.add_argument(
        "--data-dir", metavar="DIR", help="cache folder for PMLB data (default: $HQC_QISKIT_DATA)"
    )
    parser.add_argument(
        "--seed", type=_whole_number(0), default=0, metavar="S", help="random seed (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_parallel_options(parser: argparse.ArgumentParser) -> None:
    """Add `--jobs` and `--scheduler`."""
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="processes to use; -1 takes all cores"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the classifier's parameters."""
    model = parser.add_argument_group("the classifier, as in best_params_")
    model.add_argument(
        "--tune", action="store_true", help="search on the training rows, for the device if any"
    )
    model.add_argument(
        "--copies",
        nargs="+",
        type=_whole_number(1),
        metavar="N",
        help="default: 1 2 3 4, and with noise those that keep the circuit short",
    )
    model.add_argument(
        "--components",
        dest="n_components",
        type=_whole_number(1),
        metavar="N",
        help="keep this many principal directions; 3, 7 and 15 fill their qubits",
    )
    model.add_argument(
        "--max-gates",
        type=_whole_number(0),
        metavar="N",
        help="two-qubit gates for the measurement",
    )
    model.add_argument(
        "--rescale",
        nargs="+",
        type=float,
        metavar="T",
        help="one factor for the rows, or one for each feature",
    )
    model.add_argument("--standardize", type=str.lower, choices=SCALINGS)
    model.add_argument(
        "--encoding", metavar="NAME", help="such as amplitude (default: stereographic)"
    )
    model.add_argument(
        "--measurement", metavar="NAME", help="such as pretty-good, margin or ridge (default: auto)"
    )
    model.add_argument(
        "--alpha", type=float, metavar="A", help="for --measurement ridge (default: 0.001)"
    )
    model.add_argument(
        "--margin", type=float, metavar="M", help="for --measurement margin (default: 0.1)"
    )


def _add_noise_options(parser: argparse.ArgumentParser, *, many_noises: bool) -> None:
    """Add the device, and how the classifier runs on it."""
    noise = parser.add_argument_group("noise")
    noise.add_argument(
        "--noise",
        type=_probability,
        nargs="+" if many_noises else None,
        metavar="P",
        help="depolarising noise on each CX, and a tenth of it on one-qubit gates",
    )
    noise.add_argument(
        "--readout-error",
        type=_probability,
        default=0.0,
        metavar="P",
        help="chance to misread a bit",
    )
    noise.add_argument("--device", metavar="NAME", help="a fake IBM device, such as manila")
    noise.add_argument(
        "--patches",
        type=lambda text: text if text == "auto" else _whole_number(1)(text),
        default=1,
        metavar="N",
        help="run each row on N parts of the device at once, or on as many as pay with 'auto'",
    )
    noise.add_argument("--mitigate", action="store_true", help="undo readout error")
    noise.add_argument(
        "--fit-shots",
        type=_whole_number(2),
        metavar="N",
        help="train by tomography, N shots a class",
    )
    noise.add_argument("--synthesis", choices=["auto", "short", "generic"])


def _add_simulation_options(parser: argparse.ArgumentParser, *, many_noises: bool) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        default="breast_cancer",
        metavar="DATA",
        help="a built-in name, a PMLB name or a file (default: %(default)s)",
    )
    _add_column_options(parser)
    parser.add_argument("--plot", metavar="FILE", help="save a figure as .png, .svg or .pdf")
    _add_common_options(parser)
    _add_model_options(parser)
    _add_noise_options(parser, many_noises=many_noises)


# --------------------------------------------------------------------------------------------------
# The commands. Each is run by the module of its name.


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    _add_simulation_options(parser, many_noises=False)
    parser.add_argument(
        "--shots",
        type=_whole_number(1),
        default=DEFAULT_SHOTS,
        metavar="N",
        help="per row (default: %(default)s)",
    )
    parser.add_argument(
        "--splits",
        type=_whole_number(1),
        default=1,
        metavar="N",
        help="give means and their spread over this many splits",
    )
    parser.add_argument(
        "--checks", action="store_true", help="show every check and figure, not only the answer"
    )
    parser.add_argument(
        "--resources", action="store_true", help="show each circuit's size, even if slow to compile"
    )


def _add_shots_options(parser: argparse.ArgumentParser) -> None:
    _add_simulation_options(parser, many_noises=True)
    parser.add_argument(
        "--shots", nargs="+", type=_whole_number(1), metavar="N", help="default: 1, 4, ... 16384"
    )
    parser.add_argument(
        "--repeats", type=_whole_number(1), default=100, metavar="N", help="default: %(default)s"
    )
    parser.add_argument(
        "--agreement",
        type=_probability,
        default=0.99,
        metavar="P",
        help="the share of rows that should get the exact label (default: %(default)s)",
    )
    _add_parallel_options(parser)


def _add_benchmark_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--protocol",
        choices=["nested", "paper"],
        default="nested",
        help="tune on training rows only (nested, the default), or on all rows as the paper does",
    )
    parser.add_argument(
        "--quick", action="store_true", help="three built-in sets and two splits; needs no network"
    )
    parser.add_argument(
        "--datasets", nargs="+", metavar="DATA", help="names or files (default: the paper's 14)"
    )
    _add_column_options(parser)
    parser.add_argument(
        "--classifiers", nargs="+", metavar="NAME", help="such as HQC4 GaussianNB (default: all)"
    )
    parser.add_argument(
        "--simulated", action="store_true", help="add HQC on Aer, with 1 to 4 copies"
    )
    parser.add_argument(
        "--splits", type=_whole_number(1), metavar="N", help="80/20 splits (default: 10)"
    )
    parser.add_argument(
        "--results",
        default="hqc-benchmark.jsonl",
        metavar="FILE",
        help="where results are kept, and resumed from (default: %(default)s)",
    )
    parser.add_argument("--figures", metavar="DIR", help="save the three figures in this folder")
    _add_parallel_options(parser)
    _add_common_options(parser)


_COMMANDS = {
    "compare": (_add_compare_options, "cross-check simulated against exact HQC"),
    "shots": (_add_shots_options, "study accuracy against shots, and find how many are needed"),
    "benchmark": (_add_benchmark_options, "run the paper's comparison of classifiers"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hqc-qiskit",
        description="The Helstrom Quantum Centroid classifier: exact, and simulated on Qiskit Aer.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_options, summary) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(commands.add_parser(name, help=summary, description=description))
    return parser
