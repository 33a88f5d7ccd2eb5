"""Format 2: what the entries of all estimators have in common."""

import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from ..snapshot import Snapshotting
from .archive import Fields, pack

# Each estimator's name in files, and the module with its layout. Only what a file needs is
# imported, so that an exact model opens without Qiskit.
_MODULES = Fields(
    AerHelstromClassifier=".simulated",
    HelstromClassifier=".exact",
    HelstromClassifierCV=".search",
    QuantumNearestMeanClassifier=".exact",
)


class Layout(NamedTuple):
    """How one estimator is stored.

    `attributes` maps fields to the fitted attributes that are plain values. `export` gives the
    entry of the rest, and `restore` takes the estimator, that entry and a device. `device_name`
    finds in that entry what the model was fitted on.
    """

    estimator: type[Snapshotting]
    attributes: Mapping[str, str]
    export: Callable[[Any], dict[str, Any]]
    restore: Callable[[Any, Fields, Any], None]
    device_name: Callable[[dict[str, Any]], str | None] = lambda entry: None


def _layout(name: str) -> Layout:
    return import_module(_MODULES[name], __package__).LAYOUTS[name]


def _is_plain(name: str, value: Any) -> bool:
    try:
        pack(value, {})
    except TypeError:
        warnings.warn(
            f"{name}={value!r} is code or state, and is not saved. Predictions do not depend "
            "on it, but set it again before refitting the loaded model.",
            stacklevel=5,
        )
        return False
    return True


def export_estimator(estimator: Any) -> dict[str, Any]:
    name = type(estimator).__name__
    if name not in _MODULES:
        raise ValueError(f"save_model takes one of {', '.join(_MODULES)}, not a {name}.")
    layout, fitted_with = _layout(name), estimator._fitted_parameters()
    fitted_with.pop("device", None)
    parameters = {key: value for key, value in fitted_with.items() if _is_plain(key, value)}
    model = layout.export(estimator)
    return {
        "estimator": name,
        "parameters": parameters,
        "unsaved": sorted(estimator.get_params(deep=False).keys() - {*parameters, "device"}),
        "device": layout.device_name(model),
        "n_features": estimator.n_features_in_,
        "feature_names": getattr(estimator, "feature_names_in_", None),
        "classes": estimator.classes_,
        "attributes": {field: getattr(estimator, at) for field, at in layout.attributes.items()},
        "model": model,
    }


def import_estimator(entry: Fields, device: Any) -> Any:
    layout = _layout(entry["estimator"])
    estimator: Any = layout.estimator(**entry["parameters"])
    if entry["device"]:
        estimator.set_params(device=device)
    estimator.n_features_in_, estimator.classes_ = entry["n_features"], entry["classes"]
    if entry["feature_names"] is not None:
        estimator.feature_names_in_ = entry["feature_names"]
    for field, attribute in layout.attributes.items():
        setattr(estimator, attribute, entry["attributes"][field])
    layout.restore(estimator, entry["model"], device)
    estimator._take_snapshot(unknown=entry["unsaved"])
    return estimator
