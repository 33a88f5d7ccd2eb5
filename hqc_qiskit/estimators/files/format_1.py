"""The migration of an estimator's entry from format 1 to format 2."""

import math

import numpy as np

from ...maths.states import register_qubits
from .archive import Fields

# The parameters that format 1 left out where they were code or state.
_MAYBE_UNSAVED = ("cv", "param_grid", "random_state", "scoring")


def _record(entry: Fields) -> Fields:
    """Format 1 held each part as its type's name and its fields."""
    return entry["record"][1]


def _encoder(entry: Fields) -> Fields:
    # Rows were cut off at their limit, which is a bend of infinite sharpness.
    return Fields(_record(entry), kind="features", bend=math.inf)


def _basis(entry: Fields) -> Fields:
    return Fields(_record(entry), kind="gram" if "pivots" in _record(entry) else "symmetric")


def _measuring(fitted: Fields, basis: Fields, centroids: Fields) -> Fields:
    model = _record(fitted["_model"])
    return Fields(
        encoder=_encoder(model["encoder"]),
        centroids=centroids,
        priors=fitted["priors_"],
        bound=model["bound"],
        measurement=Fields(_record(model["measurement"]), basis=basis),
    )


def _exact(old: Fields) -> Fields:
    model = _record(old["fitted"]["_model"])
    basis, source = _basis(model["basis"]), _record(model["source"])
    if "centroids" in source:
        centroids = Fields(kind="matrices", basis=basis, matrices=source["centroids"])
    else:
        states, weights = source["states"], source["weights"]
        centroids = Fields(kind="pure states", basis=basis, vectors=states, weights=weights)
    return _measuring(old["fitted"], basis, centroids)


def _nearest_mean(old: Fields) -> Fields:
    model = _record(old["fitted"]["_model"])
    encoder, basis = _encoder(model["encoder"]), _basis(model["basis"])
    return Fields(encoder=encoder, basis=basis, factors=model["factors"])


def _simulated(old: Fields) -> Fields:
    from ...circuits.gates import GateList
    from ...circuits.preparation import plan_preparation
    from .simulated import gate_entry

    model = _record(old["fitted"]["_model"])
    basis, synthesis = _basis(model["basis"]), model["synthesis"]
    levels, n_copies = basis["levels"], basis["n_copies"]
    qubits = Fields(kind="product", levels=2 ** register_qubits(levels), n_copies=n_copies)
    centroids = Fields(kind="matrices", basis=qubits, matrices=model["centroids"])
    gates = device = None
    if "device" in old:
        stored = _record(old["circuit"])
        gates = gate_entry(
            GateList.from_qpy(stored["qpy"]), stored["class_weights"], stored["method"]
        )
        device = Fields(
            name=old["device"],
            width=gates["n_qubits"],
            idle_decay=False,
            qubits=None,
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
    HelstromClassifierCV=lambda old: Fields(best_estimator=migrate(old["best_estimator"])),
    QuantumNearestMeanClassifier=_nearest_mean,
)


def _parameters(old: Fields) -> Fields:
    """The parameters. The file holds any set after the fit, so the model's own take their place."""
    parameters = Fields(old["parameters"])
    parameters.pop("device", None)
    if "_model" in old["fitted"]:
        model = _record(old["fitted"]["_model"])
        parameters["n_copies"] = _record(model["basis"])["n_copies"]
        parameters["encoding"] = _record(model["encoder"])["encoding"]
        parameters.update(
            {name: model[name] for name in ("execution", "synthesis") if name in model}
        )
    return parameters


def migrate(old: Fields) -> Fields:
    fitted, parameters = old["fitted"], _parameters(old)
    model = _MODELS[old["estimator"]](old)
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
