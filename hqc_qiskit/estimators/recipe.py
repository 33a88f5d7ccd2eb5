"""A classifier's parameters as one plain value, which estimators and the search both work from."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..maths.centroids.solvers import Solution, Solver
from ..maths.centroids.training_set import TrainingSet
from ..maths.measurements.density import explicit_priors
from ..maths.measurements.kinds import Kind, kind_of
from ..maths.measurements.margin import lead_wanted
from ..maths.measurements.measurement import Goal
from ..maths.states.encoding import Encoder, Encoding
from ..maths.states.given import GivenStates
from ..maths.states.scaling import fit_encoder
from ..maths.states.states import copies_of
from .placement import for_host
from .quantum_rows import count_levels, is_circuit, is_precomputed
from .validation import RandomState, draw_seed

Priors = str | ArrayLike | Mapping[Any, float]


def _in_class_order(priors: Priors, classes: np.ndarray) -> str | np.ndarray:
    if isinstance(priors, str):
        return priors
    # A pandas Series, as from value_counts, is by label too.
    if hasattr(priors, "keys"):
        by_label, labels = dict(priors), classes.tolist()  # type: ignore[arg-type]
        if by_label.keys() == set(labels):
            return explicit_priors([by_label[label] for label in labels], len(labels))
        if isinstance(priors, Mapping) or list(by_label) != list(range(len(labels))):
            raise ValueError(f"priors names {list(by_label)}, but the classes are {labels}.")
    return explicit_priors(priors, len(classes))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Recipe:
    """The checked parameters of `HelstromClassifier`, with explicit priors in class order."""

    n_copies: int = 1
    rescale: float | ArrayLike = 1.0
    encoding: Any = "stereographic"
    standardize: bool | str = "auto"
    n_components: int | None = None
    priors: str | np.ndarray = "uniform"
    measurement: str = "auto"
    margin: float = 0.1
    alpha: float = 1e-3
    null_space: str = "split"
    solver: str = "auto"
    max_rank: int | None = None
    random_state: RandomState = None

    @classmethod
    def of(cls, params: Mapping[str, Any], classes: np.ndarray) -> Self:
        """From any estimator's parameters. Those that it lacks keep their defaults."""
        own = {field.name: params[field.name] for field in fields(cls) if field.name in params}
        own["n_copies"] = int(own.get("n_copies", 1))
        own["priors"] = _in_class_order(for_host(own.get("priors", "uniform")), classes)
        return cls(**own)

    @property
    def learns_scaling(self) -> bool:
        """Whether the encoder depends on the training rows, and so on their labels."""
        is_plain = isinstance(self.encoding, str) and not is_precomputed(self.encoding)
        standardizes = is_plain if self.standardize == "auto" else bool(self.standardize)
        return standardizes or self.n_components is not None

    def fit_encoder(self, data: TrainingSet) -> Encoding:
        """Learn the scaling. Every class weighs the same in it, so that rare ones keep room."""
        if is_precomputed(self.encoding):
            scaled = self.standardize not in ("auto", False) or not np.all(
                np.equal(self.rescale, 1)
            )
            if scaled or self.n_components is not None:
                raise ValueError(
                    "States cannot be scaled: with encoding='precomputed', leave out standardize, "
                    "rescale and n_components."
                )
            return GivenStates(count_levels(data.X))
        is_map = is_circuit(self.encoding)
        scaling = fit_encoder(
            data.X,
            data.balanced_weights(),
            # A feature map uses only the scaling, and this encoding sets no limit on lengths.
            encoding="amplitude" if is_map else self.encoding,
            standardize=not is_map if self.standardize == "auto" else self.standardize,
            rescale=self.rescale,
            n_components=self.n_components,
        )
        if not is_map:
            return scaling
        from ..circuits.preparation.feature_map import mapped_encoder

        return mapped_encoder(self.encoding, scaling, data.X)

    def kind(self, n_classes: int) -> Kind:
        kind = kind_of(self.measurement, n_classes)
        kind.check(n_classes, self.null_space)
        return kind

    def goal(self, data: TrainingSet, present: np.ndarray) -> Goal:
        """`present` are the positions among all classes of those that `data` holds."""
        if isinstance(self.priors, np.ndarray):
            shares = self.priors[present]
        else:
            shares = data.class_totals() if self.priors == "empirical" else np.ones(len(present))
        if not shares.any():
            raise ValueError("Every class that has rows of positive weight has the prior 0.")
        margin = lead_wanted(float(self.margin), len(present))
        return Goal(shares / shares.sum(), self.null_space, margin, float(self.alpha))

    def solver_for(self, n_classes: int) -> Solver:
        """Equal solvers give equal solutions on the same states, so these can be shared."""
        seed = 0
        if self.max_rank is not None:
            if self.solver == "symmetric":
                raise ValueError("max_rank needs solver='gram' or 'auto', not 'symmetric'.")
            seed = draw_seed(self.random_state)
        return Solver(self.n_copies, self.solver, self.max_rank, seed, self.kind(n_classes).form)

    def solve(self, data: TrainingSet, encoder: Encoding) -> Solution:
        solver = self.solver_for(data.n_classes)
        levels = encoder.levels if isinstance(encoder, Encoder) else None
        return solver.solve_rows(data, lambda X: copies_of(encoder(X), self.n_copies), levels)
