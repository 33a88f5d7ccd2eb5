"""Format 2: the simulated classifier. Of a device it holds a description, and what ran on it."""

import re
import warnings
from typing import Any

import numpy as np

from ...circuits.apparatus import Apparatus
from ...circuits.devices.device import Device, as_device
from ...circuits.devices.format_1 import format_1_placer
from ...circuits.devices.placement import Placer
from ...circuits.gates import AMPLITUDES, GATE_NAMES, Gate, GateList
from ...circuits.preparation import Preparation
from ...circuits.preparation.formulas import from_infix
from ...circuits.preparation.users import CircuitShape, FeatureMap
from ...circuits.registers import AnyPreparation, Registers
from ...circuits.runners import RUNNERS, MatrixRunner, runner_for
from ...circuits.synthesis import CompiledMeasurement
from ..simulated import AerHelstromClassifier, SimulatedModel
from . import exact
from .archive import DamagedError, Entry, Fields
from .exact import MEASURED
from .saving import Layout

# --------------------------------------------------------------------------------------------------
# Format 2: the fields of feature maps and of the other ways to prepare a register.


def _export_gate_list(gates: GateList) -> Entry:
    listed = [tuple(gate) for gate in gates.gates]
    return {"n_qubits": gates.n_qubits, "gates": listed, "notation": "postfix"}


def _in_postfix(gate: Gate) -> Gate:
    angles = (from_infix(angle) if isinstance(angle, str) else angle for angle in gate.angles)
    return gate._replace(angles=tuple(angles))


def _import_gate_list(entry: Fields) -> GateList:
    gates = tuple(Gate(*gate) for gate in entry["gates"])
    if unknown := {gate.name for gate in gates}.difference(GATE_NAMES, [AMPLITUDES]):
        raise DamagedError(f"it has the unknown gates {sorted(unknown)}")
    if entry.get("notation") != "postfix":
        gates = tuple(map(_in_postfix, gates))
    return GateList(entry["n_qubits"], gates)


def export_feature_map(feature_map: FeatureMap) -> Entry:
    return _export_gate_list(feature_map.listed) | {"n_features": feature_map.n_features}


def import_feature_map(entry: Fields) -> FeatureMap:
    return FeatureMap(_import_gate_list(entry), entry["n_features"])


def export_preparation(preparation: AnyPreparation) -> Entry:
    match preparation:
        case FeatureMap():
            return {"kind": "feature map"} | export_feature_map(preparation)
        case CircuitShape():
            return {"kind": "circuits"} | _export_gate_list(preparation.gates)
    kind = "purified" if preparation.is_mixed else "tree"
    return {"kind": kind, "levels": preparation.levels, "gates": preparation.gates}


_IMPORTS = Fields(
    {
        "tree": lambda entry: Preparation(entry["levels"], entry["gates"]),
        "purified": lambda entry: Preparation(entry["levels"], entry["gates"], is_mixed=True),
        "feature map": import_feature_map,
        "circuits": lambda entry: CircuitShape(_import_gate_list(entry)),
    }
)


def import_preparation(entry: Fields) -> AnyPreparation:
    return _IMPORTS[entry["kind"]](entry)


# --------------------------------------------------------------------------------------------------
# Format 2: the simulated classifier. Of a device it holds a description, and what ran on it.

_ATTRIBUTES = MEASURED | {
    "n_qubits": "n_qubits_",
    "training": "training_",
    "execution": "execution_",
}


def gate_entry(gates: GateList, class_weights: np.ndarray, method: str) -> Fields:
    return Fields(gates.arrays(), class_weights=class_weights, method=method)


def _import_gates(entry: Fields) -> CompiledMeasurement:
    circuit = GateList.from_arrays(entry).circuit()
    return CompiledMeasurement(circuit, entry["class_weights"], entry["method"])


def _export_device(placer: Placer, width: int) -> Entry | None:
    if placer.device is None:
        return None
    return {
        "name": repr(placer.device),
        "width": width,
        "idle_decay": placer.device.idle_decay,
        "qubits": placer.physical_qubits(width),
        "error_rates": placer.error_rates(width),
        "placement": "format 2" if type(placer) is Placer else "format 1",
    }


def _import_placer(entry: Fields | None, device: Device | None, n_register_qubits: int) -> Placer:
    if entry is None or device is None:
        return Placer(None, n_register_qubits)
    device, width = device.snapshot(), entry["width"]
    if entry["placement"] == "format 1":
        placer = format_1_placer(device, n_register_qubits, width)
    else:
        # The saved qubits mean nothing on another device.
        same = len({re.split("[;)]", name)[0] for name in (repr(device), entry["name"])}) == 1
        placer = Placer(device, n_register_qubits, entry["qubits"] if same else None)
    if entry["name"] not in (repr(device), repr(placer.device)):
        warnings.warn(
            f"The model was fitted on {entry['name']}, and now runs on {device!r}.", stacklevel=5
        )
    elif placer.device and placer.device.idle_decay != entry["idle_decay"]:
        warnings.warn(
            f"The model was fitted with idle_decay={entry['idle_decay']}, and now runs with "
            f"idle_decay={device.idle_decay}.",
            stacklevel=5,
        )
    elif (saved := entry["error_rates"]) is not None:
        rates = placer.error_rates(width)
        if not np.allclose(rates, saved, rtol=1e-6, atol=1e-12):
            worst = np.abs(rates - saved).argmax()
            warnings.warn(
                f"The model was fitted on a {device!r} with other error rates: one that was "
                f"{saved[worst]:.3g} is now {rates[worst]:.3g}. Fit again to suit this device.",
                stacklevel=5,
            )
    return placer


def _export(estimator: AerHelstromClassifier) -> Entry:
    runner = estimator._model.runner
    apparatus, registers = runner.apparatus, runner.apparatus.registers
    gates, width = None, registers.width
    # Synthesis may find other gates elsewhere, with other noise and other bit strings to read.
    if apparatus.is_compiled or not isinstance(runner, MatrixRunner):
        compiled = apparatus.compiled
        gates = gate_entry(GateList.of(compiled.circuit), compiled.class_weights, compiled.method)
        width = compiled.circuit.num_qubits
    return exact.export_measuring(estimator._model) | {
        "present": estimator._present,
        "preparation": export_preparation(registers.preparation),
        "n_copies": registers.n_copies,
        "device": _export_device(registers.placer, width + registers.n_unread),
        "measurement": apparatus.measurement and exact.export_measurement(apparatus.measurement),
        "synthesis": apparatus.synthesis,
        "gates": gates,
        "runner": next(name for name, kind in RUNNERS.items() if type(runner) is kind),
        "seed": apparatus.seed,
    }


def _import(estimator: AerHelstromClassifier, entry: Fields, device: Any) -> None:
    preparation = import_preparation(entry["preparation"])
    width = entry["n_copies"] * preparation.n_qubits
    placer = _import_placer(entry["device"], as_device(device), width)
    apparatus = Apparatus(
        Registers(preparation, entry["n_copies"], placer),
        entry["measurement"] and exact.import_measurement(entry["measurement"]),
        entry["synthesis"],
        entry["seed"],
        entry["gates"] and _import_gates(entry["gates"]),
    )
    apparatus.require_some_noise()
    had_gates = Fields(RUNNERS)[entry["runner"]] is not MatrixRunner
    runner = runner_for(apparatus.registers, gates_wanted=had_gates)(apparatus)
    estimator._model = SimulatedModel(*exact.import_measuring(entry), runner)
    estimator._present = entry["present"]


def _device_name(entry: Entry) -> str | None:
    return entry["device"] and entry["device"]["name"]


LAYOUTS = {
    "AerHelstromClassifier": Layout(
        AerHelstromClassifier, _ATTRIBUTES, _export, _import, _device_name
    )
}
