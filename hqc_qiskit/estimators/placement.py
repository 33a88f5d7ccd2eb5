"""Where a model lies, under scikit-learn's `array_api_dispatch`.

A model that was fitted on a device stays there, and takes only rows that lie beside it. One on the
host, such as a loaded one, takes rows from anywhere.
"""

import copy
from dataclasses import is_dataclass
from typing import Any, TypeVar

from array_api_compat import is_array_api_obj
from sklearn import get_config

from ..maths.arrays import Array, beside, namespace, on_host
from ..maths.linalg import to_host

Part = TypeVar("Part")


def is_dispatched(values: Any) -> bool:
    """Whether `values` are an array of another library, and scikit-learn is set to leave it so."""
    return not on_host(values) and is_array_api_obj(values) and get_config()["array_api_dispatch"]


def for_host(values: Any) -> Any:
    """Any input as it is, but a dispatched array in NumPy."""
    return to_host(values) if is_dispatched(values) else values


def in_kind(X: Any, result: Array) -> Array:
    """`result` where the rows `X` lie. Labels that are text stay in NumPy."""
    movable = on_host(result) and result.dtype.kind in "biufc"
    return beside(X, result) if movable and is_dispatched(X) else result


def require_beside(near: Array, X: Any, call: str) -> None:
    """Refuse rows that do not lie with the array `near`, of a model on a device."""
    if not (is_dispatched(X) and namespace(X) is namespace(near) and X.device == near.device):
        raise ValueError(
            f"fit and {call} must use the same namespace and device. The model lies in "
            f"{type(near).__module__.partition('.')[0]} on {near.device}: give it rows that lie "
            "there, under array_api_dispatch=True, or save it and load it for NumPy."
        )


def host_copy(part: Part, done: dict[int, Any] | None = None) -> Part:
    """Nested dataclasses and dicts with all arrays in NumPy. A shared array stays shared."""
    done = {} if done is None else done
    if isinstance(part, dict):
        return {key: host_copy(value, done) for key, value in part.items()}  # type: ignore[return-value]
    if is_dataclass(part):
        copied = copy.copy(part)
        # What is cached is left behind.
        own = {name: value for name, value in vars(part).items() if not name.startswith("_")}
        vars(copied).clear()
        vars(copied).update(host_copy(own, done))
        return copied  # type: ignore[return-value]
    if on_host(part):
        return part
    if id(part) not in done:
        done[id(part)] = to_host(part)
    return done[id(part)]
