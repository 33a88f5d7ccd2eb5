"""Format 2: the fields of encoders."""

from ...maths.states.encoding import Encoder, Encoding
from .archive import Entry, Fields


def export_encoder(encoder: Encoding) -> Entry:
    assert isinstance(encoder, Encoder)
    return {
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


def import_encoder(entry: Fields) -> Encoding:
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
