"""Trees of plain values and arrays, as JSON beside NumPy arrays in one archive. Never pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ...atomic import atomic_path

FORMAT = "hqc_qiskit model"
_SEQUENCES = {"list": list, "tuple": tuple}
# What the readers of zip, NumPy and JSON data raise on bytes that are not theirs.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class DamagedError(Exception):
    """The file's content is at fault."""


class Fields(dict[Any, Any]):
    """A mapping from a file, where a missing entry is the file's fault."""

    def __missing__(self, key: Any) -> NoReturn:
        raise DamagedError(f"it lacks {key!r}")


@dataclass(frozen=True)
class Record:
    """An object as a file holds it: the name of its kind, and its fields."""

    kind: str
    fields: Fields


def map_items(change: Callable[[Any], Any], value: Any) -> Any:
    """A container with `change` applied to each of its items. Anything else stays as it is."""
    if isinstance(value, Mapping):
        return Fields({key: change(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(change, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.frompyfunc(change, 1, 1)(value)
    return value


def pack(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """`value` as JSON data. Its numeric and text arrays go into `arrays`, each only once."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {"dict": [[pack(k, arrays), pack(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range):
        return {"tuple" if isinstance(value, tuple) else "list": [pack(v, arrays) for v in value]}
    if isinstance(value, Record):
        return {"record": [value.kind, pack(value.fields, arrays)]}
    if hasattr(value, "to_dict") and np.ndim(value) == 1:
        # A pandas Series: priors go by its index.
        return {"series": pack([value.index, value.to_numpy()], arrays)}
    if not hasattr(value, "__array__"):
        raise TypeError(f"{value!r} is no plain value")
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": pack(array.tolist(), arrays)}
    arrays[id(array)] = array
    return {"array": f"array{list(arrays).index(id(array))}"}


def unpack(data: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `pack`. Any other JSON object or array keeps its shape."""
    if isinstance(data, list):
        return [unpack(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    match list(data.items()):
        case [("array", name)]:
            return arrays[name]
        case [("objects", content)]:
            return np.array(unpack(content, arrays), dtype=object)
        case [("record", [kind, fields])]:
            return Record(kind, unpack(fields, arrays))
        case [("series", content)]:
            import pandas as pd

            index, values = unpack(content, arrays)
            return pd.Series(values, index)
        case [("dict", pairs)]:
            return Fields(unpack(pairs, arrays))
        case [(kind, items)] if kind in _SEQUENCES:
            return _SEQUENCES[kind](unpack(items, arrays))
    return Fields({key: unpack(value, arrays) for key, value in data.items()})


def write_archive(path: str | os.PathLike[str], version: int, model: Mapping[str, Any]) -> None:
    arrays: dict[int, np.ndarray] = {}
    header = {"format": FORMAT, "version": version, "model": pack(model, arrays)}
    named: dict[str, Any] = {f"array{at}": array for at, array in enumerate(arrays.values())}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **named)


def read_archive(path: str | os.PathLike[str]) -> tuple[Fields, Fields]:
    """The header, whose "model" is still packed, and the arrays."""
    with open(path, "rb") as file:
        try:
            if damaged := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            arrays = Fields(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(np.asarray(arrays["header"]).tobytes())
        except _UNREADABLE as error:
            raise DamagedError(error) from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise DamagedError("it has another format")
    return Fields(header), arrays
