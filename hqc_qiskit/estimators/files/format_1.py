"""The migration of an estimator's entry from format 1 to format 2."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ...maths.states import register_qubits
from .archive import Fields, Record

if TYPE_CHECKING:
    from qiskit.transpiler import Target

# The parameters that format 1 left out where they were code or state.
_MAYBE_UNSAVED = ("cv", "param_grid", "random_state", "scoring")


def _encoder(entry: Record) -> Fields:
    # Rows were cut off at their limit, which is a bend of infinite sharpness.
    return Fields(entry.fields, kind="features", bend=math.inf)


def _basis(entry: Record) -> Fields:
    return Fields(entry.fields, kind="gram" if "pivots" in entry.fields else "symmetric")


def _measuring(fitted: Fields, basis: Fields, centroids: Fields) -> Fields:
    model = fitted["_model"].fields
    return Fields(
        encoder=_encoder(model["encoder"]),
        centroids=centroids,
        priors=fitted["priors_"],
        bound=model["bound"],
        measurement=Fields(model["measurement"].fields, basis=basis),
    )


def _exact(old: Fields, device: Any) -> Fields:
    model = old["fitted"]["_model"].fields
    basis, source = _basis(model["basis"]), model["source"].fields
    if "centroids" in source:
        centroids = Fields(kind="matrices", basis=basis, matrices=source["centroids"])
    else:
        states, weights = source["states"], source["weights"]
        centroids = Fields(kind="pure states", basis=basis, vectors=states, weights=weights)
    return _measuring(old["fitted"], basis, centroids)


def _nearest_mean(old: Fields, device: Any) -> Fields:
    model = old["fitted"]["_model"].fields
    encoder, basis = _encoder(model["encoder"]), _basis(model["basis"])
    return Fields(encoder=encoder, basis=basis, factors=model["factors"])


def _simulated(old: Fields, source: Any) -> Fields:
    from ...circuits.gates import GateList
    from ...circuits.preparation import plan_preparation

    model = old["fitted"]["_model"].fields
    basis, synthesis = _basis(model["basis"]), model["synthesis"]
    levels, n_copies = basis["levels"], basis["n_copies"]
    qubits = Fields(kind="product", levels=2 ** register_qubits(levels), n_copies=n_copies)
    centroids = Fields(kind="matrices", basis=qubits, matrices=model["centroids"])
    gates = device = None
    if "device" in old:
        stored = old["circuit"].fields
        gates = Fields(stored, **GateList.from_qpy(stored["qpy"]).arrays())
        device = Fields(
            name=old["device"],
            width=gates["n_qubits"],
            idle_decay=False,
            qubits=_qubits_on(source, n_copies * register_qubits(levels), gates["n_qubits"]),
            error_rates=None,
            placement="format 1",
        )
    return Fields(
        _measuring(old["fitted"], qubits if synthesis == "generic" else basis, centroids),
        preparation=Fields(kind="tree", levels=levels, gates=plan_preparation(levels).gates),
        n_copies=n_copies,
        device=device,
        synthesis=synthesis,
        gates=gates,
        runner="matrix" if device is None and synthesis == "auto" else "gates",
        seed=model["seed"],
    )


_MODELS = Fields(
    AerHelstromClassifier=_simulated,
    HelstromClassifier=_exact,
    HelstromClassifierCV=lambda old, device: Fields(
        best_estimator=migrate(old["best_estimator"], device)
    ),
    QuantumNearestMeanClassifier=_nearest_mean,
)


def _parameters(old: Fields) -> Fields:
    """The parameters. The file holds any set after the fit, so the model's own take their place."""
    parameters = Fields(old["parameters"])
    parameters.pop("device", None)
    if "_model" in old["fitted"]:
        model = old["fitted"]["_model"].fields
        parameters["n_copies"] = model["basis"].fields["n_copies"]
        parameters["encoding"] = model["encoder"].fields["encoding"]
        parameters.update(
            {name: model[name] for name in ("execution", "synthesis") if name in model}
        )
    return parameters


def migrate(old: Fields, device: Any) -> Fields:
    fitted, parameters = old["fitted"], _parameters(old)
    model = _MODELS[old["estimator"]](old, device)
    return Fields(
        estimator=old["estimator"],
        parameters=parameters,
        unsaved=[name for name in _MAYBE_UNSAVED if name not in parameters],
        device=old.get("device"),
        n_features=fitted["n_features_in_"],
        feature_names=fitted.get("feature_names_in_"),
        classes=fitted["classes_"],
        attributes=Fields({name.rstrip("_"): value for name, value in fitted.items()}),
        model=Fields(model, present=np.arange(len(fitted["classes_"]))),
    )


# --------------------------------------------------------------------------------------------------
# Format 1 stores no qubits, so the rule of release 0.1.0 finds them again. Nothing in it may
# change, its faults included: a saved model keeps its predictions.

_BEAM_WIDTH = 300
# A coupling carries several gates in each shot, and a qubit is read once.
_GATES_PER_EDGE = 5
# Leaving the line costs about a SWAP on a poor coupling, and at equal cost never wins.
_BRANCH_COST = 0.2


def _costs(target: "Target") -> tuple[dict[int, float], dict[int, dict[int, float]]]:
    """Minus the log of the contrast that each qubit, and each coupling, leaves."""
    qubits: dict[int, float] = defaultdict(float)
    edges: dict[int, dict[int, float]] = defaultdict(dict)
    for name, places in target.items():
        for place, details in places.items():
            error = (details and details.error) or 0.0
            loss = -math.log(max(1e-9, 1 - (2 * error if name == "measure" else error)))
            if place is not None and len(place) == 1:
                qubits[place[0]] += loss
            elif place is not None and len(place) == 2:
                for a, b in (place, place[::-1]):
                    edges[a][b] = min(_GATES_PER_EDGE * loss, edges[a].get(b, math.inf))
    return qubits, edges


def _choose_qubits(target: "Target", n_register_qubits: int, width: int) -> list[int]:
    """Connected qubits, by a beam search. Ancillas come last, and do not move the registers."""
    qubits, edges = _costs(target)
    beam = [(qubits[q], [q]) for q in range(target.num_qubits)]
    if not edges:
        return sorted(path[0] for _, path in sorted(beam)[:width])
    for size in range(1, width):
        if size == n_register_qubits:
            beam = [min(beam)]
        grown = {
            (cost + edge + qubits[new] + _BRANCH_COST * (old != path[-1]), (*path, new))
            for cost, path in beam
            for old in path
            for new, edge in edges[old].items()
            if new not in path
        }
        if not grown:
            raise ValueError(f"The circuit needs {width} connected qubits, which the device lacks.")
        beam = [(cost, list(path)) for cost, path in sorted(grown)[:_BEAM_WIDTH]]
    return min(beam)[1]


def _qubits_on(source: Any, n_register_qubits: int, width: int) -> list[int] | None:
    """The qubits of the whole circuit, or None if the device leaves no choice or is too small."""
    from ...circuits.devices.device import as_device, hardware_of
    from ...circuits.devices.hardware import Hardware

    device = as_device(source)
    if device is None or device.qubits is not None or device.pass_manager is not None:
        return None
    if (hardware := hardware_of(device)) is None:
        return None
    target = Hardware(hardware).target(width)
    return _choose_qubits(target, n_register_qubits, width) if target.num_qubits >= width else None
