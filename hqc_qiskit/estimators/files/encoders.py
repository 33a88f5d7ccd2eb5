"""Format 2: the fields of encoders."""

from ...maths.states.encoding import Encoder, Encoding
from ...maths.states.given import GivenStates
from .archive import Entry, Fields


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
    from ...circuits.preparation.feature_map import MappedEncoder
    from .preparations import export_feature_map

    assert isinstance(encoder, MappedEncoder)
    scaling, gates = _export_scaling(encoder.scaling), export_feature_map(encoder.feature_map)
    return {"kind": "feature map", "scaling": scaling, "feature_map": gates}


def import_encoder(entry: Fields) -> Encoding:
    if entry["kind"] == "features":
        return _import_scaling(entry)
    if entry["kind"] == "states":
        return GivenStates(entry["levels"])
    from ...circuits.preparation.feature_map import MappedEncoder
    from .preparations import import_feature_map

    return MappedEncoder(
        _import_scaling(entry["scaling"]), import_feature_map(entry["feature_map"])
    )
