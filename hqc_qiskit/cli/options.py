"""The options that several commands share, and the classifier and device that they describe."""

import argparse
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..circuits.devices.device import Device
    from ..studies.datasets import Dataset

# --------------------------------------------------------------------------------------------------
# Options that several commands share. Defining them needs only the standard library.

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


# --------------------------------------------------------------------------------------------------
# The options that describe the classifier and its device.

_SCALINGS: dict[str, bool | str] = {
    "auto": "auto",
    "true": True,
    "common": "common",
    "false": False,
    "whiten": "whiten",
    "compress": "compress",
}
# The parameters that have an option of their own name, and no default but the estimator's.
_PLAIN = (
    "encoding",
    "measurement",
    "margin",
    "alpha",
    "n_components",
    "max_gates",
    "fit_shots",
    "synthesis",
)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the classifier's parameters."""
    model = parser.add_argument_group("the classifier, as in best_params_")
    model.add_argument(
        "--tune", action="store_true", help="search on the training rows, for the device if any"
    )
    model.add_argument(
        "--copies",
        nargs="+",
        type=whole_number(1),
        metavar="N",
        help="default: 1 2 3 4, and with noise those that keep the circuit short",
    )
    model.add_argument(
        "--components",
        dest="n_components",
        type=whole_number(1),
        metavar="N",
        help="keep this many principal directions; 3, 7 and 15 fill their qubits",
    )
    model.add_argument(
        "--max-gates", type=whole_number(0), metavar="N", help="two-qubit gates for the measurement"
    )
    model.add_argument(
        "--rescale",
        nargs="+",
        type=float,
        metavar="T",
        help="one factor for the rows, or one for each feature",
    )
    model.add_argument("--standardize", type=str.lower, choices=_SCALINGS)
    model.add_argument(
        "--encoding", metavar="NAME", help="stereographic (default), amplitude or informative"
    )
    model.add_argument(
        "--measurement", metavar="NAME", help="auto, helstrom, pretty-good, margin or ridge"
    )
    model.add_argument(
        "--alpha", type=float, metavar="A", help="for --measurement ridge (default: 0.001)"
    )
    model.add_argument(
        "--margin", type=float, metavar="M", help="for --measurement margin (default: 0.1)"
    )


def add_noise_options(parser: argparse.ArgumentParser, *, many_noises: bool) -> None:
    """Add the device, and how the classifier runs on it."""
    noise = parser.add_argument_group("noise")
    noise.add_argument(
        "--noise",
        type=probability,
        nargs="+" if many_noises else None,
        metavar="P",
        help="depolarising noise on each CX, and a tenth of it on one-qubit gates",
    )
    noise.add_argument(
        "--readout-error",
        type=probability,
        default=0.0,
        metavar="P",
        help="chance to misread a bit",
    )
    noise.add_argument("--device", metavar="NAME", help="a fake IBM device, such as manila")
    noise.add_argument("--mitigate", action="store_true", help="undo readout error")
    noise.add_argument(
        "--fit-shots",
        type=whole_number(2),
        metavar="N",
        help="train by tomography, N shots a class",
    )
    noise.add_argument("--synthesis", choices=["auto", "short", "generic"])


def check_model_options(args: argparse.Namespace) -> None:
    """Refuse options that contradict each other, or would do nothing."""
    if args.device and (args.noise is not None or args.readout_error):
        raise ValueError("--device brings its own noise. Leave out --noise and --readout-error.")
    if args.mitigate and not (args.device or args.readout_error):
        raise ValueError("--mitigate needs --readout-error or --device.")
    if args.margin is not None and args.measurement != "margin":
        raise ValueError("--margin needs --measurement margin.")
    if args.alpha is not None and args.measurement != "ridge":
        raise ValueError("--alpha needs --measurement ridge.")


def given_parameters(args: argparse.Namespace) -> dict[str, Any]:
    """The classifier's parameters that the user has set, but for the copies."""
    given = {name: getattr(args, name) for name in _PLAIN}
    given["standardize"] = _SCALINGS.get(args.standardize)
    given["rescale"] = args.rescale[0] if len(args.rescale or ()) == 1 else args.rescale
    return {name: value for name, value in given.items() if value is not None}


@cache
def _backend(name: str) -> Any:
    from ..circuits.devices.device import fake_backend

    return fake_backend(name)


def device_of(args: argparse.Namespace, strength: float | None) -> "Device | None":
    """The device that the options describe, at this strength of gate noise."""
    from ..circuits.devices.device import Device, depolarizing_noise

    if args.device:
        return Device(_backend(args.device), mitigate_readout=args.mitigate)
    model = depolarizing_noise(strength or 0.0, readout=args.readout_error)
    return model and Device(model, mitigate_readout=args.mitigate)
