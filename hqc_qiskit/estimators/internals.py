"""The one way in to what a fitted classifier keeps to itself, for the checks."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..circuits.runners import Runner
from ..maths.centroids import Centroids
from ..maths.encoding import Encoding
from ..maths.measurements.ridge import AnyMeasurement
from .simulated import AerHelstromClassifier


class Internals:
    """The parts of a fitted exact or simulated classifier."""

    def __init__(self, estimator: Any) -> None:
        self._estimator, self._model = estimator, estimator._model
        self.encoder: Encoding = self._model.encoder
        self.centroids: Centroids = self._model.centroids

    @property
    def measurement(self) -> AnyMeasurement:
        """An exact classifier's, in its solver's basis."""
        return self._model.measurement

    @property
    def runner(self) -> Runner:
        """A simulated classifier's, which holds its apparatus."""
        return self._model.runner

    @property
    def present(self) -> np.ndarray:
        """The positions in `classes_` of the classes that it was fitted with."""
        return self._estimator._present

    def inputs(self, X: ArrayLike) -> np.ndarray:
        """Raw rows as a simulated classifier's registers are prepared from them."""
        return self._estimator._inputs(X)

    def with_runner(self, runner: Runner) -> AerHelstromClassifier:
        """The simulated classifier, or a copy of it if `runner` is not its own."""
        if runner is self.runner:
            return self._estimator
        other = copy.copy(self._estimator)
        other._model = replace(self._model, runner=runner, paid={})
        return other
