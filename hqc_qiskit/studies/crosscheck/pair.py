"""The two fitted classifiers that the checks look at, and what several checks need of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from ...circuits.apparatus import Apparatus
from ...circuits.runners import Runner, TrajectoryRunner
from ...circuits.training.blocks import noiseless_chances
from ...estimators.exact import HelstromClassifier
from ...estimators.internals import Internals
from ...estimators.simulated import AerHelstromClassifier, Samples
from ...estimators.validation import class_indices
from ...maths.measurements.kinds import KINDS
from ...maths.states import copies_of

TOLERANCE = 1e-9
# A fault in gates or formulas shows in nearly every row, so slow checks take no more than these.
_FEW_ROWS = 32


class Finding(NamedTuple):
    """A check's figure, and whether it holds. `repeated` says that it took fresh shots to tell."""

    value: float
    held: bool
    repeated: bool = False


def at_most(gaps: Any, allowed: Any = TOLERANCE) -> Finding:
    """The largest gap, and whether each is within what is allowed. NaN is not."""
    return Finding(float(np.max(np.abs(gaps))), bool(np.all(np.abs(gaps) <= allowed)))


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows, in the form that they were given in."""
    if isinstance(X, Sequence):
        return [X[row] for row in rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X.tocsr()[rows] if issparse(X) else X[rows]


def uses_tomography(model: AerHelstromClassifier) -> bool:
    """A measurement that is fitted to rows spends `fit_shots` on its vote table instead."""
    return model.fit_shots is not None and not KINDS[model.measurement_].needs_rows


@dataclass(frozen=True, eq=False)
class Pair:
    """`model` is the estimator as configured, and `exact` its twin. Both were fitted on X and y."""

    model: AerHelstromClassifier
    exact: HelstromClassifier
    X: Any
    y: Any
    X_test: Any
    rng: np.random.Generator

    @property
    def runner(self) -> Runner:
        return Internals(self.model).runner

    @property
    def apparatus(self) -> Apparatus:
        return self.runner.apparatus

    @property
    def n_classes(self) -> int:
        return len(self.exact.classes_)

    @property
    def n_copies(self) -> int:
        return int(self.exact.n_copies)

    @property
    def on_sampler(self) -> bool:
        return self.runner.sends_jobs

    @property
    def by_trajectories(self) -> bool:
        return isinstance(self.runner, TrajectoryRunner)

    @property
    def in_blocks(self) -> bool:
        """Whether the measurement is trained gates that are too wide for its matrices."""
        return self.by_trajectories and self.apparatus.measurement is None

    @property
    def departs(self) -> bool:
        """Whether a device or `fit_shots` may change the results."""
        return self.model.device is not None or self.model.fit_shots is not None

    @cached_property
    def proba(self) -> np.ndarray:
        return self.model.predict_proba(self.X_test)

    @cached_property
    def samples(self) -> Samples:
        """The shots behind `proba`."""
        return self.model.predict_samples(self.X_test)

    @cached_property
    def ideal(self) -> AerHelstromClassifier:
        """The simulated model that must equal the exact one."""
        if not self.departs and self.model.max_gates is None:
            return self.model
        plain = {"device": None, "fit_shots": None, "max_gates": None, "synthesis": "auto"}
        return clone(self.model).set_params(**plain).fit(self.X, self.y)

    @cached_property
    def exact_proba(self) -> np.ndarray:
        return self.exact.predict_proba(self.X_test)

    @cached_property
    def training_proba(self) -> np.ndarray:
        return self.exact_proba if self.X is self.X_test else self.exact.predict_proba(self.X)

    @cached_property
    def chances(self) -> np.ndarray | None:
        """The chance of each vote on the test rows, unless there are only noisy shots."""
        runner = self.runner
        if self.on_sampler or (isinstance(runner, TrajectoryRunner) and runner.program.is_noisy):
            return None
        return self.model.vote_probabilities(self.X_test)

    @cached_property
    def states(self) -> np.ndarray:
        return self.exact.encode(self.X)

    @cached_property
    def test_states(self) -> np.ndarray:
        return self.exact.encode(self.X_test)

    @property
    def has_mixed_rows(self) -> bool:
        return max(self.states.ndim, self.test_states.ndim) == 3

    @cached_property
    def shares(self) -> np.ndarray:
        """Each training row's share of each class, shape (rows, classes)."""
        members = np.eye(self.n_classes)[class_indices(self.exact.classes_, self.y, len(self.y))]
        return members / members.sum(axis=0)

    @cached_property
    def few(self) -> np.ndarray:
        """The positions of some test rows, in random order."""
        return self.rng.permutation(len(self.exact_proba))[:_FEW_ROWS]

    @cached_property
    def noiseless_proba(self) -> np.ndarray:
        """What the model's own measurement gives on the test rows' ideal states."""
        if self.in_blocks and self.test_states.ndim == 2:
            return noiseless_chances(self.apparatus.compiled, self.test_states)
        measurement = self.apparatus.measurement or self.apparatus.on_qubits()
        states = copies_of(self.test_states, self.n_copies)
        return measurement.decision_values(states) + 1 / self.n_classes
