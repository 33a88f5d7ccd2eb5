"""Saving fitted estimators to one file, and loading them without pickle."""

import os
from typing import Any

from sklearn.base import BaseEstimator

from . import format_1
from .archive import DamagedError, read_archive, unpack, write_archive
from .estimator import export_estimator, import_estimator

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
