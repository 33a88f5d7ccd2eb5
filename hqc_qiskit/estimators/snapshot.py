"""The parameters that a model was fitted with, and the rule for those that change afterwards.

A fitted model keeps its own copy of them. Only a few, such as `shots`, are read anew in every
call. After a change to any other, its methods refuse until it is fitted again.
"""

import inspect
from collections.abc import Collection, Mapping
from functools import cache
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted


def _copied(value: Any) -> Any:
    """A copy of containers and arrays. Other objects are known by their identity."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        return np.array_equal(old, new)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    plain = str | Number | range | np.generic
    return isinstance(old, plain) and isinstance(new, plain) and bool(old == new)


@cache
def _parameter_names(constructor: Any) -> list[str]:
    """Reading a signature anew would be a tenth of a small fit."""
    return list(inspect.signature(constructor).parameters)[1:]


class Snapshotting(BaseEstimator):
    """An estimator that is fitted exactly if it holds a snapshot."""

    _live_parameters: tuple[str, ...] = ("verbose",)
    _snapshot: dict[str, Any]

    def _forget_fit(self) -> None:
        """Drop what was learned, so that a failed fit leaves no old model behind new classes."""
        for name in list(vars(self)):
            if name in ("_snapshot", "_model") or name.endswith("_"):
                delattr(self, name)

    def _take_snapshot(self, unknown: Collection[str] = ()) -> None:
        """Finish a fit. `unknown` are parameters that a file could not hold."""
        self._snapshot = {
            name: _copied(getattr(self, name))
            for name in _parameter_names(type(self).__init__)
            if name not in self._live_parameters and name not in unknown
        }

    def _fitted_parameters(self) -> dict[str, Any]:
        """The parameters of the fit, and the present values of the live ones."""
        check_is_fitted(self)
        return {name: getattr(self, name) for name in self._live_parameters} | self._snapshot

    def _check_fit(self) -> None:
        """Raise unless the model is fitted, and with the parameters that it now shows."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        for name, old in self._snapshot.items():
            if not _same(old, getattr(self, name)):
                raise ValueError(f"{name} has changed since fit. Fit again, or set it back.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_snapshot" in vars(self)
