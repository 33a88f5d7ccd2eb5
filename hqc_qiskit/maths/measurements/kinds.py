"""The kinds of measurement. A new one is a file beside this one, and a row in `KINDS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..centroids import Ensemble, KernelEnsemble
from ..linalg import zeros_at
from ..solvers import Form, Solver
from ..states import register_qubits
from .helstrom import fit_helstrom
from .leave_one_out import Shortcut, helstrom_left_out, pretty_good_left_out, ridge_left_out
from .margin import fit_margin
from .measurement import Discrimination, Goal, Measurement
from .pretty_good import fit_pretty_good
from .ridge import fit_ridge


@dataclass(frozen=True)
class Kind:
    """One kind of measurement.

    Attributes
    ----------
    name : str
        Its value of the `measurement` parameter.
    two_projectors : bool
        Whether it is a pair of projectors. It then takes two classes and no ancilla, and has a
        positive class that can be given the null space.
    form : {"centroids", "rows", "kernel"}
        What it is fitted to: the centroids alone, every row's coordinates, or the rows' overlaps.
    left_out : callable or None
        Its leave-one-out shortcut.
    """

    name: str
    _fit: Callable[[Any, Goal], Discrimination]
    two_projectors: bool = False
    form: Form = "centroids"
    left_out: Shortcut | None = None

    @property
    def needs_rows(self) -> bool:
        return self.form != "centroids"

    @property
    def trains_gates(self) -> bool:
        """Whether, within a budget of gates, its own loss is what the gates are trained on."""
        return self.form == "rows"

    @property
    def needs_coordinates(self) -> bool:
        """Whether it is fitted in a basis. If not, it has only its exact circuit."""
        return self.form != "kernel"

    def solver(self, n_copies: int) -> Solver:
        """The default solver, which gives states the form that this kind is fitted to."""
        return Solver(n_copies, form=self.form)

    def check(self, n_classes: int, null_space: str) -> None:
        """Refuse what this kind cannot do."""
        if self.two_projectors and n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported by measurement={self.name!r}, and y "
                f"has {n_classes} classes. Use measurement='auto'."
            )
        if not self.two_projectors and null_space != "split" and n_classes > 1:
            raise ValueError(
                f"The {self.name} measurement has no positive class: it needs null_space='split'."
            )

    def fit(self, ensemble: Ensemble | KernelEnsemble, goal: Goal) -> Discrimination:
        if len(goal.priors) > 1:
            return self._fit(ensemble, goal)
        # Sample weights have left one class, which every shot names.
        no_outcomes = (
            zeros_at(ensemble.array, (ensemble.basis.size, 0)),
            np.zeros(0, dtype=np.intp),
        )
        return Discrimination(Measurement(ensemble.basis, *no_outcomes, np.ones(1)), 1.0, 1.0)

    def n_ancillas(self, n_classes: int) -> int:
        """The most ancillas that its exact circuit needs."""
        return 0 if self.two_projectors else register_qubits(n_classes)


HELSTROM = Kind("helstrom", fit_helstrom, two_projectors=True, left_out=helstrom_left_out)
PRETTY_GOOD = Kind("pretty-good", fit_pretty_good, left_out=pretty_good_left_out)
MARGIN = Kind("margin", fit_margin, form="rows")
RIDGE = Kind("ridge", fit_ridge, form="kernel", left_out=ridge_left_out)

KINDS = {
    kind.name: kind
    for kind in [
        HELSTROM,
        PRETTY_GOOD,
        MARGIN,
        RIDGE,
    ]
}


def kind_of(measurement: str, n_classes: int) -> Kind:
    """The kind of that name. "auto" is the paper's for two classes, and else the pretty good."""
    if measurement == "auto":
        return HELSTROM if n_classes <= 2 else PRETTY_GOOD
    return KINDS[measurement]


def circuit_qubits(levels: int, n_copies: int, n_classes: int, measurement: str) -> int:
    """The qubits of the registers, and the most ancillas that the measurement needs."""
    ancillas = kind_of(measurement, n_classes).n_ancillas(n_classes)
    return n_copies * register_qubits(levels) + ancillas
