"""The fields of encoders, bases, centroids and measurements, and of the exact models."""

from typing import Any

import numpy as np

from ...maths.bases import Basis, GramBasis, ProductBasis, SymmetricBasis
from ...maths.centroids import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.encoding import Encoder, Encoding
from ...maths.inverse_root import DenseRoot, InverseRoot, ReflectedRoot, SpectralRoot
from ...maths.measurements.measurement import (
    Discrimination,
    Measurement,
    WhitenedCoordinates,
    WhitenedOverlaps,
)
from ...maths.measurements.ridge import KernelMeasurement
from ...maths.states import GivenStates, MixedStates, PureStates
from ..base import MeasuringModel
from ..exact import (
    ExactClassifier,
    ExactModel,
    HelstromClassifier,
    NearestMeanModel,
    QuantumNearestMeanClassifier,
)
from ..validation import host_copy
from .archive import Entry, Fields
from .saving import Layout

# --------------------------------------------------------------------------------------------------
# Format 2: the fields of encoders.


def _export_scaling(encoder: Encoder) -> Entry:
    return {
        "kind": "features",
        "encoding": encoder.encoding,
        "unit": encoder.unit,
        "centre": encoder.centre,
        "gain": encoder.gain,
        "longest": encoder.longest,
        "knee": encoder.knee,
        "offset": encoder.offset,
        "mixing": encoder.mixing,
        "bend": encoder.bend,
    }


def _import_scaling(entry: Fields) -> Encoder:
    return Encoder(
        encoding=entry["encoding"],
        unit=entry["unit"],
        centre=entry["centre"],
        gain=entry["gain"],
        longest=entry["longest"],
        knee=entry["knee"],
        offset=entry["offset"],
        mixing=entry["mixing"],
        bend=entry["bend"],
    )


def export_encoder(encoder: Encoding) -> Entry:
    if isinstance(encoder, Encoder):
        return _export_scaling(encoder)
    if isinstance(encoder, GivenStates):
        return {"kind": "states", "levels": encoder.levels}
    from ...circuits.preparation.users import MappedEncoder
    from .simulated import export_feature_map

    assert isinstance(encoder, MappedEncoder)
    scaling, gates = _export_scaling(encoder.scaling), export_feature_map(encoder.feature_map)
    return {"kind": "feature map", "scaling": scaling, "feature_map": gates}


def import_encoder(entry: Fields) -> Encoding:
    if entry["kind"] == "features":
        return _import_scaling(entry)
    if entry["kind"] == "states":
        return GivenStates(entry["levels"])
    from ...circuits.preparation.users import MappedEncoder
    from .simulated import import_feature_map

    return MappedEncoder(
        _import_scaling(entry["scaling"]), import_feature_map(entry["feature_map"])
    )


# --------------------------------------------------------------------------------------------------
# Format 2: the fields of bases, centroids and measurements.

_PLAIN_BASES = Fields(symmetric=SymmetricBasis, product=ProductBasis)


def export_basis(basis: Basis) -> Entry:
    if isinstance(basis, GramBasis):
        own = {"kind": "gram", "pivots": basis.pivots, "triangle": basis.triangle}
        return own | {"n_copies": basis.n_copies}
    kind = "symmetric" if isinstance(basis, SymmetricBasis) else "product"
    return {"kind": kind, "levels": basis.levels, "n_copies": basis.n_copies}


def import_basis(entry: Fields) -> Basis:
    if entry["kind"] == "gram":
        return GramBasis(entry["pivots"], entry["triangle"], entry["n_copies"])
    return _PLAIN_BASES[entry["kind"]](entry["levels"], entry["n_copies"])


def _export_centroids(centroids: Centroids) -> Entry:
    entry: Entry = {"basis": export_basis(centroids.basis)}
    if isinstance(centroids, MatrixEnsemble):
        return entry | {"kind": "matrices", "matrices": centroids.centroids}
    entry["weights"] = centroids.weights
    if isinstance(centroids.states, PureStates):
        return entry | {"kind": "pure states", "vectors": centroids.states.vectors}
    return entry | {"kind": "mixed states", "registers": centroids.states.registers}


def _import_centroids(entry: Fields) -> Centroids:
    basis = import_basis(entry["basis"])
    if entry["kind"] == "matrices":
        return MatrixEnsemble(basis, entry["matrices"])
    if entry["kind"] == "pure states":
        return StateEnsemble(basis, PureStates(entry["vectors"]), entry["weights"])
    return StateEnsemble(basis, MixedStates(entry["registers"]), entry["weights"])


def _export_root(root: InverseRoot) -> Entry:
    if isinstance(root, SpectralRoot):
        return {"kind": "spectral", "vectors": root.vectors, "gains": root.gains}
    if isinstance(root, DenseRoot):
        return {"kind": "dense", "matrix": root.matrix}
    own = {"reflectors": root.reflectors, "panels": root.panels}
    return own | {"kind": "reflected", "middle": _export_root(root.middle)}


def _import_root(entry: Fields) -> Any:
    if entry["kind"] == "spectral":
        return SpectralRoot(entry["vectors"], entry["gains"])
    if entry["kind"] == "dense":
        return DenseRoot(entry["matrix"])
    return ReflectedRoot(entry["reflectors"], entry["panels"], _import_root(entry["middle"]))


def export_measurement(measurement: Measurement | KernelMeasurement) -> Entry:
    if isinstance(measurement, KernelMeasurement):
        return {
            "basis": export_basis(measurement.basis),
            "centres": measurement.centres,
            "coefficients": measurement.coefficients,
            "intercepts": measurement.intercepts,
        }
    entry = {
        "basis": export_basis(measurement.basis),
        "labels": measurement.labels,
        "null_shares": measurement.null_shares,
    }
    outcomes = measurement.outcomes
    if isinstance(outcomes, WhitenedCoordinates):
        return entry | {"root": _export_root(outcomes.root), "columns": outcomes.columns}
    if isinstance(outcomes, WhitenedOverlaps):
        own = {"states": outcomes.states, "lengths": outcomes.lengths}
        return entry | own | {"root": _export_root(outcomes.root)}
    return entry | {"vectors": outcomes}


def _import_outcomes(entry: Fields, basis: Basis) -> Any:
    if "root" not in entry:
        return entry["vectors"]
    if "columns" in entry:
        return WhitenedCoordinates(basis, _import_root(entry["root"]), entry["columns"])
    return WhitenedOverlaps(basis, _import_root(entry["root"]), entry["states"], entry["lengths"])


def import_measurement(entry: Fields) -> Measurement | KernelMeasurement:
    basis = import_basis(entry["basis"])
    if "centres" in entry:
        assert not isinstance(basis, GramBasis)
        return KernelMeasurement(
            basis, entry["centres"], entry["coefficients"], entry["intercepts"]
        )
    return Measurement(basis, _import_outcomes(entry, basis), entry["labels"], entry["null_shares"])


def export_measuring(model: MeasuringModel) -> Entry:
    return {
        "encoder": export_encoder(model.encoder),
        "centroids": _export_centroids(model.centroids),
        "priors": model.priors,
        "bound": model.known_bound,
    }


def import_measuring(entry: Fields) -> tuple[Encoding, Centroids, np.ndarray, float | None]:
    """The fields that every `MeasuringModel` starts with."""
    centroids = _import_centroids(entry["centroids"])
    return import_encoder(entry["encoder"]), centroids, entry["priors"], entry["bound"]


# --------------------------------------------------------------------------------------------------
# Format 2: the models of the two exact classifiers.

_SOLVED = {"solver": "solver_", "rank": "rank_", "discarded_weight": "_discarded"}
_SUCCESS = {"measurement": "measurement_", "success_probability": "success_probability_"}
MEASURED = _SUCCESS | {"priors": "priors_"}


def _import_solved(estimator: ExactClassifier, entry: Fields) -> None:
    estimator._present = entry["present"]
    estimator.discarded_weight_ = np.array(estimator._discarded)


def _export_helstrom(estimator: HelstromClassifier) -> Entry:
    model = estimator._model
    entry = export_measuring(model) | {"present": estimator._present}
    return host_copy(entry | {"measurement": export_measurement(model.measurement)})


def _import_helstrom(estimator: HelstromClassifier, entry: Fields, device: object) -> None:
    measurement = import_measurement(entry["measurement"])
    result = Discrimination(measurement, estimator.success_probability_)
    estimator._model = ExactModel(*import_measuring(entry), result)
    _import_solved(estimator, entry)
    # The attribute may have lain on a GPU, so the file has only the model's own priors.
    estimator.priors_ = estimator._for_all_classes(entry["priors"].copy())


def _export_nearest_mean(estimator: QuantumNearestMeanClassifier) -> Entry:
    model = estimator._model
    return {
        "encoder": export_encoder(model.encoder),
        "basis": export_basis(model.basis),
        "factors": model.factors,
        "present": estimator._present,
    }


def _import_nearest_mean(
    estimator: QuantumNearestMeanClassifier, entry: Fields, device: object
) -> None:
    encoder, basis = import_encoder(entry["encoder"]), import_basis(entry["basis"])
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
