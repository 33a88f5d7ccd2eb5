"""Saving fitted estimators to one file, and loading them without pickle."""

import os
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..exact import HelstromClassifier, QuantumNearestMeanClassifier
from ..tuning.classifier import HelstromClassifierCV
from ..validation import host_copy
from . import format_1, format_2
from .archive import DamagedError, Fields, pack, read_archive, unpack, write_archive
from .table import export_value, import_value

FORMAT_VERSION = 3
# Each brings an entry of that version to the next, given the device that it is loaded on.
_MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate}


def _public(*fields: str) -> dict[str, str]:
    return {field: f"{field}_" for field in fields}


_PRESENT = {"present": "_present"}
_SOLVED = _PRESENT | _public("solver", "rank") | {"discarded_weight": "_discarded"}
_MEASURED = _PRESENT | _public("measurement", "success_probability")
# Each estimator's name in files, and the fields that hold its fitted attributes beside the model.
_ATTRIBUTES = Fields(
    AerHelstromClassifier=_MEASURED | _public("priors", "n_qubits", "training", "execution"),
    HelstromClassifier=_SOLVED | _MEASURED,
    HelstromClassifierCV=_public(
        "cv_results", "best_index", "best_params", "best_score", "cv_method", "n_search_rows"
    ),
    QuantumNearestMeanClassifier=_SOLVED,
)


def _is_plain(name: str, value: Any) -> bool:
    try:
        pack(export_value(value), {})
    except TypeError:
        warnings.warn(
            f"{name}={value!r} is code or state, and is not saved. Predictions do not depend "
            "on it, but set it again before refitting the loaded model.",
            stacklevel=5,
        )
        return False
    return True


def _export_model(estimator: Any) -> tuple[Any, str | None]:
    """What the estimator has learned, and the name of the device that it was fitted on."""
    if isinstance(estimator, HelstromClassifierCV):
        best = _export_estimator(estimator.best_estimator_)
        return best, best["device"]
    if isinstance(estimator, HelstromClassifier | QuantumNearestMeanClassifier):
        return host_copy(export_value(estimator._model)), None
    from .simulated import export_model

    parts = export_model(estimator._model)
    return export_value(parts), parts["device"] and parts["device"]["name"]


def _export_estimator(estimator: Any) -> dict[str, Any]:
    name = type(estimator).__name__
    if name not in _ATTRIBUTES:
        raise ValueError(f"save_model takes one of {', '.join(_ATTRIBUTES)}, not a {name}.")
    fitted_with = estimator._fitted_parameters()
    fitted_with.pop("device", None)
    parameters = {key: value for key, value in fitted_with.items() if _is_plain(key, value)}
    model, device_name = _export_model(estimator)
    attributes = {field: getattr(estimator, at) for field, at in _ATTRIBUTES[name].items()}
    return {
        "estimator": name,
        "parameters": export_value(parameters),
        "unsaved": sorted(estimator.get_params(deep=False).keys() - {*parameters, "device"}),
        "device": device_name,
        "n_features": estimator.n_features_in_,
        "feature_names": getattr(estimator, "feature_names_in_", None),
        "classes": estimator.classes_,
        "attributes": export_value(attributes),
        "model": model,
    }


def _with_attributes(cls: type, entry: Fields, device: Any) -> Any:
    """An estimator of that class with all that `entry` holds, but for its model."""
    estimator = cls(**import_value(entry["parameters"]))
    if entry["device"]:
        estimator.set_params(device=device)
    estimator.n_features_in_, estimator.classes_ = entry["n_features"], entry["classes"]
    if entry["feature_names"] is not None:
        estimator.feature_names_in_ = entry["feature_names"]
    for field, attribute in _ATTRIBUTES[entry["estimator"]].items():
        setattr(estimator, attribute, import_value(entry["attributes"][field]))
    return estimator


def _import_estimator(entry: Fields, device: Any) -> Any:
    if device is not None:
        from .simulated import with_saved_patches

        device = with_saved_patches(device, entry)
    name, model = entry["estimator"], entry["model"]
    if name == "HelstromClassifierCV":
        estimator = _with_attributes(HelstromClassifierCV, entry, device)
        estimator.best_estimator_ = _import_estimator(model, device)
    elif name == "AerHelstromClassifier":
        from ..simulated import AerHelstromClassifier
        from .simulated import import_model

        estimator = _with_attributes(AerHelstromClassifier, entry, device)
        estimator._model = import_model(import_value(model), device)
    else:
        measures = name == "HelstromClassifier"
        cls = HelstromClassifier if measures else QuantumNearestMeanClassifier
        estimator = _with_attributes(cls, entry, device)
        estimator._model = import_value(model)
        # These may have lain on a GPU, so the file holds only the values that they came from.
        estimator.discarded_weight_ = np.array(estimator._discarded)
        if measures:
            estimator.priors_ = estimator._for_all_classes(estimator._model.priors.copy())
    estimator._take_snapshot(unknown=entry["unsaved"])
    return estimator


def save_model(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to `path`, whole or not at all, with the parameters of its fit.

    The file is a NumPy `.npz` archive with a JSON header. Of a device it holds a description and
    the gates only. Where the states of the training rows are smaller than the centroids, as
    with the Gram solver, it holds those.

    >>> import pathlib, tempfile
    >>> from hqc_qiskit import HelstromClassifier
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.hqc")
    ...     save_model(HelstromClassifier().fit([[0], [1]], ["no", "yes"]), path)
    ...     load_model(path).predict([[2]]).tolist()
    ['yes']
    """
    write_archive(path, FORMAT_VERSION, _export_estimator(model))


def _load(path: str | os.PathLike[str], device: Any) -> Any:
    header, arrays = read_archive(path)
    if not isinstance(version := header["version"], int) or version < 1:
        raise DamagedError(f"its version is {version!r}")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hqc_qiskit."
        )
    entry = unpack(header["model"], arrays)
    for older in range(version, FORMAT_VERSION):
        entry = _MIGRATIONS[older](entry, device)
    if entry["device"] and device is None:
        raise ValueError(
            f"{path} was fitted on {entry['device']}, and devices are not saved. Pass it again: "
            "load_model(path, device=...)."
        )
    if device is not None and not entry["device"]:
        raise ValueError(f"{path} was fitted without a device. To use one, set it and fit again.")
    return _import_estimator(entry, device)


def load_model(path: str | os.PathLike[str], *, device: Any = None) -> Any:
    """Read an estimator that `save_model` wrote. No code in the file is run.

    A model that was fitted on a device needs that `device` again, so that it never turns ideal
    unnoticed. There is a warning if its name, options or error rates differ.
    """
    try:
        return _load(path, device)
    except DamagedError as error:
        raise ValueError(
            f"{path} is not a whole model file: it is cut off, damaged, or not from save_model "
            f"({error})."
        ) from error
