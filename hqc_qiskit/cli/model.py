"""The options that describe the classifier and its device."""

import argparse
from functools import cache
from typing import TYPE_CHECKING, Any

from .options import probability, whole_number

if TYPE_CHECKING:
    from ..circuits.devices.device import Device

_SCALINGS: dict[str, bool | str] = {
    "auto": "auto",
    "true": True,
    "false": False,
    "whiten": "whiten",
    "compress": "compress",
}
# The parameters that have an option of their own name, and no default but the estimator's.
_PLAIN = (
    "encoding",
    "measurement",
    "margin",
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
    model.add_argument("--encoding", choices=["stereographic", "amplitude", "informative"])
    model.add_argument("--measurement", choices=["auto", "helstrom", "pretty-good", "margin"])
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
