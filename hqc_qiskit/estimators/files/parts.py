"""Format 2: the fields of bases, centroids and measurements."""

from typing import Any

import numpy as np

from ...maths.bases.basis import Basis
from ...maths.bases.gram import GramBasis
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.centroids.ensemble import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.inverse_root import DenseRoot, InverseRoot, ReflectedRoot, SpectralRoot
from ...maths.measurements.measurement import Measurement
from ...maths.measurements.ridge import KernelMeasurement
from ...maths.measurements.whitened import WhitenedCoordinates, WhitenedOverlaps
from ...maths.states.encoding import Encoding
from ...maths.states.states import MixedStates, PureStates
from ..base import MeasuringModel
from .archive import Entry, Fields
from .encoders import export_encoder, import_encoder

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
