"""What `compare` and `shots` share: the data, its split, the copies and the device."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .options import add_common_options, whole_number

if TYPE_CHECKING:
    from ..estimators.simulated import AerHelstromClassifier

_DEFAULT_COPIES = (1, 2, 3)
_QUBIT_BUDGET = 8
# Symmetric dimensions, for each class after the first. More take hundreds or thousands of gates.
_SMALL_MEASUREMENT = 40
_SCALINGS: dict[str, bool | str] = {
    "true": True,
    "false": False,
    "whiten": "whiten",
    "compress": "compress",
}


class Job(NamedTuple):
    """X, y, X_test and y_test, the numbers of copies, and an account of them for `--json`."""

    data: tuple[Any, Any, Any, Any]
    copies: list[int]
    summary: dict[str, Any]


def probability(text: str) -> float:
    """An argument type for numbers from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no probability from 0 to 1")
    return float(text)


def add_simulation_options(parser: argparse.ArgumentParser, *, many_noises: bool) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        default="breast_cancer",
        metavar="DATA",
        help="a built-in name, a PMLB name or a file (default: %(default)s)",
    )
    parser.add_argument("--target", metavar="COL", help="the file's label column")
    parser.add_argument(
        "--copies",
        nargs="+",
        type=whole_number(1),
        metavar="N",
        help=f"default: those of 1, 2 and 3 that need at most {_QUBIT_BUDGET} qubits, or else 1",
    )
    parser.add_argument("--plot", metavar="FILE", help="save a figure as .png, .svg or .pdf")
    add_common_options(parser)
    model = parser.add_argument_group("the classifier, as in best_params_")
    model.add_argument(
        "--rescale",
        nargs="+",
        type=float,
        default=[1.0],
        metavar="T",
        help="one factor for the rows, or one for each feature",
    )
    model.add_argument("--standardize", type=str.lower, choices=_SCALINGS, default="true")
    model.add_argument(
        "--encoding", choices=["stereographic", "amplitude", "informative"], default="stereographic"
    )
    model.add_argument("--measurement", choices=["auto", "helstrom", "pretty-good"], default="auto")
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
    noise.add_argument("--synthesis", choices=["auto", "short", "generic"], default="auto")


def has_small_measurement(n_features: int, n_classes: int, n_copies: int) -> bool:
    """Whether the measurement is quick to compile, and to simulate gate by gate."""
    from ..maths.bases.symmetric import symmetric_dimension

    return symmetric_dimension(n_features + 1, n_copies) * (n_classes - 1) <= _SMALL_MEASUREMENT


def _default_copies(
    args: argparse.Namespace, n_features: int, n_classes: int
) -> tuple[list[int], str]:
    """The numbers of copies to try, and a line that says why."""
    from ..maths.measurements.kinds import circuit_qubits
    from ..maths.states.products import register_qubits

    width = register_qubits(n_features + 1)
    copies = [n for n in _DEFAULT_COPIES if n * width <= _QUBIT_BUDGET]
    limit = f"up to {_QUBIT_BUDGET} qubits"
    if args.device or args.noise or args.readout_error:
        copies = [n for n in copies if has_small_measurement(n_features, n_classes, n)]
        limit += ", while the circuit stays short"
    if args.device:
        room = device_of(args, None).source.num_qubits
        copies = [
            n
            for n in copies
            if circuit_qubits(n_features + 1, n, n_classes, args.measurement) <= room
        ]
        limit += " and fits the device"
    copies = copies or [1]
    return copies, (
        f"Copies: {', '.join(map(str, copies))}. Each takes {width} qubits, and the default "
        f"adds copies {limit}. --copies chooses others."
    )


def prepare(args: argparse.Namespace) -> Job:
    """Read and split the data, choose the copies, and say so."""
    from ..studies.datasets import load_dataset
    from ..studies.twins import split_by_class
    from .output import check_figure_path, say

    if args.device and (args.noise is not None or args.readout_error):
        raise ValueError("--device brings its own noise. Leave out --noise and --readout-error.")
    if args.mitigate and not (args.device or args.readout_error):
        raise ValueError("--mitigate needs --readout-error or --device.")
    if args.plot:
        check_figure_path(args.plot)
        if Path(args.plot).resolve() == Path(args.data).resolve():
            raise ValueError(f"--plot would overwrite the data, {args.data}.")
    dataset = load_dataset(args.data, target=args.target, data_dir=args.data_dir)
    train, test = split_by_class(dataset.y, args.seed)
    classes = sorted(set(dataset.y.tolist()))
    lines = [dataset.describe(), *(f"  {note}" for note in dataset.notes)]
    lines.append(f"Training on {len(train):,} rows and testing on {len(test):,}, seed {args.seed}.")
    if not (copies := args.copies):
        copies, reason = _default_copies(args, dataset.X.shape[1], len(classes))
        lines.append(reason)
    say("\n".join(lines), stderr=args.json)
    summary = {
        "data": dataset.name,
        "rows": len(dataset.y),
        "features": dataset.X.shape[1],
        "classes": classes,
        "notes": dataset.notes,
        "seed": args.seed,
    }
    data = dataset.X[train], dataset.y[train], dataset.X[test], dataset.y[test]
    return Job(data, list(dict.fromkeys(copies)), summary)


def device_of(args: argparse.Namespace, strength: float | None) -> Any:
    """The device that the options describe, at this strength of gate noise."""
    from ..circuits.devices.device import Device, depolarizing_noise, fake_backend

    if args.device:
        return Device(fake_backend(args.device), mitigate_readout=args.mitigate)
    model = depolarizing_noise(strength or 0.0, readout=args.readout_error)
    return model and Device(model, mitigate_readout=args.mitigate)


def estimator_of(args: argparse.Namespace, **params: Any) -> "AerHelstromClassifier":
    from ..estimators.simulated import AerHelstromClassifier

    return AerHelstromClassifier(
        rescale=args.rescale if len(args.rescale) > 1 else args.rescale[0],
        standardize=_SCALINGS[args.standardize],
        measurement=args.measurement,
        encoding=args.encoding,
        fit_shots=args.fit_shots,
        synthesis=args.synthesis,
        random_state=args.seed,
        **params,
    )
