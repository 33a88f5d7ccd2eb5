"""Format 2: the models of the two exact classifiers."""

import numpy as np

from ...maths.measurements.measurement import Discrimination
from ..exact import ExactClassifier, ExactModel, HelstromClassifier
from ..nearest_mean import NearestMeanModel, QuantumNearestMeanClassifier
from ..placement import host_copy
from . import parts
from .archive import Entry, Fields
from .encoders import export_encoder, import_encoder
from .estimator import Layout

_SOLVED = {"solver": "solver_", "rank": "rank_", "discarded_weight": "_discarded"}
_SUCCESS = {"measurement": "measurement_", "success_probability": "success_probability_"}
MEASURED = _SUCCESS | {"priors": "priors_"}


def _import_solved(estimator: ExactClassifier, entry: Fields) -> None:
    estimator._present = entry["present"]
    estimator.discarded_weight_ = np.array(estimator._discarded)


def _export_helstrom(estimator: HelstromClassifier) -> Entry:
    model = estimator._model
    entry = parts.export_measuring(model) | {"present": estimator._present}
    return host_copy(entry | {"measurement": parts.export_measurement(model.measurement)})


def _import_helstrom(estimator: HelstromClassifier, entry: Fields, device: object) -> None:
    measurement = parts.import_measurement(entry["measurement"])
    result = Discrimination(measurement, estimator.success_probability_)
    estimator._model = ExactModel(*parts.import_measuring(entry), result)
    _import_solved(estimator, entry)
    # The attribute may have lain on a GPU, so the file has only the model's own priors.
    estimator.priors_ = estimator._for_all_classes(entry["priors"].copy())


def _export_nearest_mean(estimator: QuantumNearestMeanClassifier) -> Entry:
    model = estimator._model
    return {
        "encoder": export_encoder(model.encoder),
        "basis": parts.export_basis(model.basis),
        "factors": model.factors,
        "present": estimator._present,
    }


def _import_nearest_mean(
    estimator: QuantumNearestMeanClassifier, entry: Fields, device: object
) -> None:
    encoder, basis = import_encoder(entry["encoder"]), parts.import_basis(entry["basis"])
    estimator._model = NearestMeanModel(encoder, basis, entry["factors"])
    _import_solved(estimator, entry)


LAYOUTS = {
    "HelstromClassifier": Layout(
        HelstromClassifier, _SOLVED | _SUCCESS, _export_helstrom, _import_helstrom
    ),
    "QuantumNearestMeanClassifier": Layout(
        QuantumNearestMeanClassifier, _SOLVED, _export_nearest_mean, _import_nearest_mean
    ),
}
