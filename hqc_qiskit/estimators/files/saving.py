"""Saving fitted estimators to one file, and loading them without pickle."""

import os
import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

from ..base import Snapshotting
from ..tuning.classifier import HelstromClassifierCV
from . import format_1
from .archive import DamagedError, Entry, Fields, pack, read_archive, unpack, write_archive

# --------------------------------------------------------------------------------------------------
# Format 2: what the entries of all estimators have in common.

# Each estimator's name in files, and the module with its layout. Only what a file needs is
# imported, so that an exact model opens without Qiskit.
_MODULES = Fields(
    AerHelstromClassifier=".simulated",
    HelstromClassifier=".exact",
    HelstromClassifierCV=".saving",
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


# --------------------------------------------------------------------------------------------------
# Saving fitted estimators to one file, and loading them without pickle.

FORMAT_VERSION = 2
# Each brings an entry of that version to the next. A change to the format adds a row here.
_MIGRATIONS = {1: format_1.migrate}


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
    write_archive(path, FORMAT_VERSION, export_estimator(model))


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
        entry = _MIGRATIONS[older](entry)
    if entry["device"] and device is None:
        raise ValueError(
            f"{path} was fitted on {entry['device']}, and devices are not saved. Pass it again: "
            "load_model(path, device=...)."
        )
    if device is not None and not entry["device"]:
        raise ValueError(f"{path} was fitted without a device. To use one, set it and fit again.")
    return import_estimator(entry, device)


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


# --------------------------------------------------------------------------------------------------
# Format 2: the search, with its winner inside it.

_ATTRIBUTES = {
    "cv_results": "cv_results_",
    "best_index": "best_index_",
    "best_params": "best_params_",
    "best_score": "best_score_",
    "cv_method": "cv_method_",
    "n_search_rows": "n_search_rows_",
}


def _export(search: HelstromClassifierCV) -> Entry:
    return {"best_estimator": export_estimator(search.best_estimator_)}


def _import(search: HelstromClassifierCV, entry: Fields, device: object) -> None:
    search.best_estimator_ = import_estimator(entry["best_estimator"], device)


def _device_name(entry: Entry) -> str | None:
    return entry["best_estimator"]["device"]


LAYOUTS = {
    "HelstromClassifierCV": Layout(
        HelstromClassifierCV, _ATTRIBUTES, _export, _import, _device_name
    )
}
