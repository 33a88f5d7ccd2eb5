"""The simulated classifier's model in a file. Of its device that holds only a description."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ...circuits.apparatus import Apparatus, OtherPatch
from ...circuits.devices.device import Device, as_device
from ...circuits.devices.placement import Placer
from ...circuits.registers import Registers
from ...circuits.runners import RUNNERS, MatrixRunner, TrajectoryRunner, runner_for
from ..simulated import SimulatedModel
from .archive import Fields


def _export_device(placer: Placer, width: int, others: list[list[int]]) -> dict[str, Any] | None:
    if placer.device is None:
        return None
    return {
        "name": repr(placer.device),
        "width": width,
        "idle_decay": placer.device.idle_decay,
        "qubits": placer.physical_qubits(width),
        "error_rates": placer.error_rates(width, others),
        "patches": placer.device.patches,
        "other_patches": others,
        "plain": placer.plain,
    }


def with_saved_patches(source: Any, entry: Fields) -> Any:
    """The user's device, with the patches of an estimator's fit, so that a new fit has them too."""
    while "model" in entry:
        entry = entry["model"]
    device, patches = as_device(source), entry["device"]["patches"]
    return replace(device, patches=patches) if device and device.patches == 1 != patches else source


def _import_placer(
    entry: Fields | None, device: Device | None, n_register_qubits: int
) -> tuple[Placer, list[tuple[int, ...]]]:
    """The placer, and the qubits of the patches after the first."""
    if entry is None or device is None:
        return Placer(None, n_register_qubits), []
    others = [tuple(qubits) for qubits in entry["other_patches"]]
    if device.patches not in (1, entry["patches"], 1 + len(others)):
        raise ValueError(
            f"The model was fitted with patches={entry['patches']!r}, and keeps its patches. Leave "
            f"out patches={device.patches!r}, or fit again."
        )
    device, width = replace(device.snapshot(), patches=entry["patches"]), entry["width"]
    if entry["plain"]:
        device = replace(device, idle_decay=False)
    # The saved qubits mean nothing on another device.
    same = len({re.split("[;)]", name)[0] for name in (repr(device), entry["name"])}) == 1
    qubits = entry["qubits"] if same else None
    placer = Placer(device, n_register_qubits, qubits, plain=entry["plain"])
    # A device that is too small is refused now.
    if placer.physical_qubits(width) != entry["qubits"] or not placer.has_patches(width, others):
        others = placer.other_patches(width, 1 + len(others))
    if entry["name"] != repr(device):
        warnings.warn(
            f"The model was fitted on {entry['name']}, and now runs on {device!r}.", stacklevel=6
        )
    elif device.idle_decay != entry["idle_decay"]:
        warnings.warn(
            f"The model was fitted with idle_decay={entry['idle_decay']}, and now runs with "
            f"idle_decay={device.idle_decay}.",
            stacklevel=6,
        )
    elif (saved := entry["error_rates"]) is not None:
        rates = placer.error_rates(width, others)
        if not np.allclose(rates, saved, rtol=1e-6, atol=1e-12):
            worst = np.abs(rates - saved).argmax()
            warnings.warn(
                f"The model was fitted on a {device!r} with other error rates: one that was "
                f"{saved[worst]:.3g} is now {rates[worst]:.3g}. Fit again to suit this device.",
                stacklevel=6,
            )
    return placer, others


def export_model(model: SimulatedModel) -> dict[str, Any]:
    """The model's parts, each a plain value or an object that the table knows."""
    runner = model.runner
    apparatus, registers = runner.apparatus, runner.apparatus.registers
    # Synthesis may find other gates elsewhere, with other noise and other bit strings to read.
    has_gates = apparatus.is_compiled or not isinstance(runner, MatrixRunner)
    width = apparatus.compiled.circuit.num_qubits if has_gates else registers.width
    others = [list(each.qubits) for each in apparatus.others]
    return {
        "encoder": model.encoder,
        "centroids": model.centroids,
        "priors": model.priors,
        "bound": model.known_bound,
        "preparation": registers.preparation,
        "n_copies": registers.n_copies,
        "device": _export_device(registers.placer, width + registers.n_unread, others),
        "measurement": apparatus.measurement,
        "synthesis": apparatus.synthesis,
        "gates": apparatus.compiled if has_gates else None,
        "other_tables": [each.class_weights for each in apparatus.others],
        "ideal_weights": apparatus.ideal_weights,
        "register": apparatus.register,
        "runner": next(name for name, kind in RUNNERS.items() if type(runner) is kind),
        "seed": apparatus.seed,
    }


def import_model(parts: Fields, device: Any) -> SimulatedModel:
    """The model of those parts, on `device`."""
    preparation, n_copies = parts["preparation"], parts["n_copies"]
    width = n_copies * preparation.n_qubits
    placer, others = _import_placer(parts["device"], as_device(device), width)
    registers = Registers(preparation, n_copies, placer)
    apparatus = Apparatus(
        registers,
        parts["measurement"],
        parts["synthesis"],
        parts["seed"],
        parts["gates"],
        tuple(map(OtherPatch, others, parts["other_tables"])),
        parts["ideal_weights"],
        parts["register"],
    )
    apparatus.require_some_noise()
    saved = Fields(RUNNERS)[parts["runner"]]
    had_gates, wide = saved is not MatrixRunner, saved is TrajectoryRunner
    runner = runner_for(registers, gates_wanted=had_gates, wide=wide)(apparatus)
    return SimulatedModel(
        parts["encoder"], parts["centroids"], parts["priors"], parts["bound"], runner
    )
