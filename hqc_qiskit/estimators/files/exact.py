"""Format 2: the models of the two exact classifiers."""

from ...maths.measurements.measurement import Discrimination
from ..exact import ExactModel, HelstromClassifier
from ..nearest_mean import NearestMeanModel, QuantumNearestMeanClassifier
from . import parts
from .archive import Entry, Fields
from .encoders import export_encoder, import_encoder
from .estimator import Layout

_SOLVED = {"solver": "solver_", "rank": "rank_", "discarded_weight": "discarded_weight_"}
MEASURED = {
    "priors": "priors_",
    "measurement": "measurement_",
    "success_probability": "success_probability_",
}


def _export_helstrom(estimator: HelstromClassifier) -> Entry:
    model = estimator._model
    entry = parts.export_measuring(model) | {"present": estimator._present}
    return entry | {"measurement": parts.export_measurement(model.measurement)}


def _import_helstrom(estimator: HelstromClassifier, entry: Fields, device: object) -> None:
    measurement = parts.import_measurement(entry["measurement"])
    result = Discrimination(measurement, estimator.success_probability_)
    estimator._model = ExactModel(*parts.import_measuring(entry), result)
    estimator._present = entry["present"]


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
    estimator._present = entry["present"]


LAYOUTS = {
    "HelstromClassifier": Layout(
        HelstromClassifier, _SOLVED | MEASURED, _export_helstrom, _import_helstrom
    ),
    "QuantumNearestMeanClassifier": Layout(
        QuantumNearestMeanClassifier, _SOLVED, _export_nearest_mean, _import_nearest_mean
    ),
}
