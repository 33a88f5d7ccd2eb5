"""Saving fitted estimators to one file, and loading them without pickle."""

import json
import os
import warnings
import zipfile
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..atomic import atomic_path
from .archive import pack, unpack

FORMAT = "hqc_qiskit model"
FORMAT_VERSION = 1

_DAMAGE = (zipfile.BadZipFile, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError)

_ESTIMATORS = {
    "AerHelstromClassifier": ".simulated",
    "HelstromClassifier": ".exact",
    "HelstromClassifierCV": ".tuning.classifier",
    "QuantumNearestMeanClassifier": ".nearest_mean",
}


def _describe(model: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    name = type(model).__name__
    if name not in _ESTIMATORS:
        raise ValueError(f"save_model takes one of {', '.join(_ESTIMATORS)}, not a {name}.")
    check_is_fitted(model)
    fitted = {k: v for k, v in vars(model).items() if k.endswith("_") or k == "_model"}
    description: dict[str, Any] = {"estimator": name, "parameters": {}}
    if "best_estimator_" in fitted:
        description["best_estimator"] = _describe(fitted.pop("best_estimator_"), arrays)
    if name == "AerHelstromClassifier" and (device := model._lab.device) is not None:
        description["device"] = repr(device)
        description["circuit"] = pack(model._lab.compiler.store(), arrays)
    for key, value in model.get_params(deep=False).items():
        try:
            description["parameters"][key] = pack(None if key == "device" else value, arrays)
        except TypeError:
            warnings.warn(
                f"{key}={value!r} is code or state, and is not saved. Predictions do not depend "
                "on it, but set it again before refitting the loaded model.",
                stacklevel=3,
            )
    return description | {"fitted": pack(fitted, arrays)}


def save_model(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to `path`, whole or not at all.

    The file is a NumPy `.npz` archive with a JSON header. Of a device it holds a description and
    the compiled measurement only. With the Gram solver it holds the encoded training rows.

    >>> import pathlib, tempfile
    >>> from hqc_qiskit import HelstromClassifier
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.hqc")
    ...     save_model(HelstromClassifier().fit([[0], [1]], ["no", "yes"]), path)
    ...     load_model(path).predict([[2]]).tolist()
    ['yes']
    """
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": FORMAT_VERSION, "model": _describe(model, arrays)}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def _rebuild(description: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    name = description["estimator"]
    kind = getattr(import_module(_ESTIMATORS[name], __package__), name)
    model = kind(**{k: unpack(v, arrays) for k, v in description["parameters"].items()})
    vars(model).update(unpack(description["fitted"], arrays))
    if "best_estimator" in description:
        model.best_estimator_ = _rebuild(description["best_estimator"], arrays)
    return model


def load_model(path: str | os.PathLike[str], *, device: Any = None) -> Any:
    """Read an estimator that `save_model` wrote. No code in the file is run.

    A model that was fitted on a device needs that `device` again, so that it never turns ideal
    unnoticed.
    """
    with open(path, "rb") as file:
        try:
            if damaged := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(damaged)
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise KeyError("format")
            newer = header["version"] > FORMAT_VERSION
            if not newer:
                model = _rebuild(header["model"], arrays)
                circuit = unpack(header["model"].get("circuit"), arrays)
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a whole model file: it is cut off, damaged, or not from save_model."
            ) from error
    if newer:
        raise ValueError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hqc_qiskit."
        )
    used = header["model"].get("device")
    if used and device is None:
        raise ValueError(
            f"{path} was fitted on {used}, and devices are not saved. Pass it again: "
            "load_model(path, device=...)."
        )
    if device is not None and not used:
        raise ValueError(f"{path} was fitted without a device. To use one, set it and fit again.")
    if header["model"]["estimator"] == "AerHelstromClassifier":
        model.set_params(device=device)._reopen(circuit)
        if used and (given := repr(model._lab.device)) != used:
            warnings.warn(f"{path} was fitted on {used}, and now runs on {given}.", stacklevel=2)
    return model
