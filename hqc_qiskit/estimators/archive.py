"""Trees of plain values, arrays and known records, as JSON beside NumPy arrays. Never pickle."""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

# A file can name only these. Their names and fields are part of the format: a change needs a
# new format version, and a migration from the old one.
_RECORDS = {
    "Encoder": "..maths.states.encoding",
    "ExactModel": ".exact",
    "GramBasis": "..maths.bases.gram",
    "MatrixEnsemble": "..maths.centroids.ensemble",
    "Measurement": "..maths.measurements.measurement",
    "NearestMeanModel": ".nearest_mean",
    "SimulatedModel": ".simulated",
    "StoredCircuit": "..circuits.compiler",
    "SymmetricBasis": "..maths.bases.symmetric",
    "WeightedStates": "..maths.centroids.solvers",
}
_SEQUENCES = {"list": list, "tuple": tuple}


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON data. Its numeric and text arrays go into `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {"dict": [[pack(k, arrays), pack(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range):
        return {"tuple" if isinstance(value, tuple) else "list": [pack(v, arrays) for v in value]}
    if dataclasses.is_dataclass(value) and type(value).__name__ in _RECORDS:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": [type(value).__name__, pack(fields, arrays)]}
    if not hasattr(value, "__array__"):
        raise TypeError(f"{value!r} is no plain value")
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": pack(array.tolist(), arrays)}
    arrays[name := f"array{len(arrays)}"] = array
    return {"array": name}


def unpack(data: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `pack`."""
    if not isinstance(data, dict):
        return data
    [(kind, content)] = data.items()
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        return np.array(unpack(content, arrays), dtype=object)
    if kind == "dict":
        return {unpack(key, arrays): unpack(value, arrays) for key, value in content}
    if kind == "record":
        name, fields = content
        return getattr(import_module(_RECORDS[name], __package__), name)(**unpack(fields, arrays))
    return _SEQUENCES[kind](unpack(item, arrays) for item in content)
