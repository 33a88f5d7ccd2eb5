"""Format 2: the fields of encoders, bases, centroids and measurements."""

import numpy as np

from ...maths.bases.basis import Basis
from ...maths.bases.gram import GramBasis
from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.centroids.ensemble import Centroids, MatrixEnsemble, StateEnsemble
from ...maths.measurements.measurement import Measurement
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


def export_measurement(measurement: Measurement) -> Entry:
    return {
        "basis": export_basis(measurement.basis),
        "vectors": measurement.vectors,
        "labels": measurement.labels,
        "null_shares": measurement.null_shares,
    }


def import_measurement(entry: Fields) -> Measurement:
    basis = import_basis(entry["basis"])
    return Measurement(basis, entry["vectors"], entry["labels"], entry["null_shares"])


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
