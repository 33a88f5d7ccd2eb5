"""The exact Helstrom Quantum Centroid classifier."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..maths.centroids.ensemble import MatrixEnsemble, discriminate
from ..maths.centroids.solvers import (
    Solution,
    Space,
    TrainingSet,
    WeightedStates,
    dense_centroids,
    solve,
)
from ..maths.measurements.measurement import Measurement, Projectors
from ..maths.states.encoding import Encoder
from ..maths.states.products import register_qubits, require_dense
from .base import EncodedClassifier, MeasuringClassifier, restore_scale
from .validation import RandomState, draw_seed


class ExactClassifier(EncodedClassifier):
    """A classifier that works in the coordinates of one of the two solvers."""

    solver: str
    max_rank: int | None
    random_state: RandomState

    def _solve(self, data: TrainingSet, encoder: Encoder) -> Solution:
        """Run the solver, and set `solver_`, `rank_` and `discarded_weight_`."""
        rng = None
        if self.max_rank is not None:
            if self.solver == "symmetric":
                raise ValueError("max_rank needs solver='gram' or 'auto', not 'symmetric'.")
            rng = np.random.default_rng(draw_seed(self.random_state))
        solution = solve(
            data, encoder, int(self.n_copies), solver=self.solver, max_rank=self.max_rank, rng=rng
        )
        self.solver_ = solution.solver
        self.rank_ = solution.space.basis.size
        self.discarded_weight_ = solution.discarded
        return solution


@dataclass(frozen=True)
class ExactModel(Space):
    """What `HelstromClassifier` learns."""

    measurement: Measurement
    bound: float | None
    source: MatrixEnsemble | WeightedStates


class HelstromClassifier(ExactClassifier, MeasuringClassifier):
    """The Helstrom Quantum Centroid classifier, computed exactly.

    A row becomes a unit vector ψ, and Ψ = ψ^⊗n. The centroid ρ_c is the mean of ΨΨᵀ over class
    c. With P₊ and P₋ the projectors on the positive and negative eigenspaces of
    Λ = p₁ρ₁ − p₀ρ₀, the decision value is Ψᵀ(P₊ − P₋)Ψ (Sergioli, Giuntini and Freytes 2019).

    Parameters
    ----------
    n_copies : int, default=1
        Copies of each state. More copies allow a finer boundary.
    rescale : float or array of shape (n_features,), default=1.0
        Multiplies the rows, or each feature, after standardising.
    encoding : {"stereographic", "amplitude", "informative"}, default="stereographic"
        The map from a row to ψ.
    standardize : bool, "whiten" or "compress", default=True
        Centre the features, give them equal variance, and bring the rows' root-mean-square
        length to ½. The stereographic encoding then shortens rows to at most ¾. "whiten" also
        decorrelates the features, and "compress" pulls in their long tails.
    priors : {"uniform", "empirical"} or array of shape (n_classes,), default="uniform"
        The weights p_c of the centroids, in the order of `classes_`.
    measurement : {"auto", "helstrom", "pretty-good"}, default="auto"
        "auto" is the Helstrom measurement for two classes, and the pretty good one for more.
    null_space : {"split", "positive"}, default="split"
        Share the null space of Λ evenly, or give it to `classes_[1]` as the paper does.
    solver : {"auto", "symmetric", "gram"}, default="auto"
        "symmetric" suits many rows, and "gram" many features or copies.
    max_rank : int or None, default=None
        Approximate, with at most this many basis vectors. See `discarded_weight_`.
    random_state : int, Generator, RandomState or None, default=None
        Draws the basis under `max_rank`. Nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    helstrom_bound_ : float
        (1 + ‖Λ‖₁)/2, for two classes only. Under `max_rank` it is a lower estimate.
    success_probability_ : float
        The chance that one shot on a centroid, drawn by the priors, names its class.
    measurement_, solver_ : str
        What "auto" chose.
    rank_ : int
        The number of basis vectors.
    discarded_weight_ : ndarray of shape (n_classes,)
        The share of each centroid's trace that `max_rank` left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = HelstromClassifier(n_copies=4).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _model: ExactModel

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: str = "stereographic",
        standardize: bool | str = True,
        priors: str | ArrayLike = "uniform",
        measurement: str = "auto",
        null_space: str = "split",
        solver: str = "auto",
        max_rank: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.priors = priors
        self.measurement = measurement
        self.null_space = null_space
        self.solver = solver
        self.max_rank = max_rank
        self.random_state = random_state

    def _learn(self, data: TrainingSet, encoder: Encoder) -> ExactModel:
        self._plan_measurement(data)
        solution = self._solve(data, encoder)
        measurement, self.success_probability_, bound = discriminate(
            solution.ensemble, self.priors_, self.measurement_, self.null_space
        )
        return ExactModel(encoder, solution.space.basis, measurement, bound, solution.source)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        measurement = self._model.measurement
        scores = np.empty((len(X), len(self.classes_)))
        for rows, coordinates, log_scale in self._model.blocks(X, len(measurement.labels)):
            scores[rows] = restore_scale(measurement.excess(coordinates), log_scale)
        scores += measurement.null_shares - 1 / len(self.classes_)
        return scores

    def _dense_levels(self, padded: bool) -> int:
        check_is_fitted(self)
        levels = self._model.encoder.levels
        levels = 2 ** register_qubits(levels) if padded else levels
        require_dense(levels**self._model.basis.n_copies, 2 * len(self.classes_))
        return levels

    def _dense_measurement(self, padded: bool) -> Measurement:
        levels = self._dense_levels(padded)
        return self._model.measurement.embedded(self._model.basis.isometry(levels))

    def centroids(self, *, padded: bool = False) -> np.ndarray:
        """The dense centroids, shape (classes, D, D) with D = (features + 1)^n.

        With `padded`, here and in the other dense matrices, each copy is padded to whole qubits,
        as in `AerHelstromClassifier`. Matrices past the memory limit are refused.
        """
        levels = self._dense_levels(padded)
        return dense_centroids(self._model.source, self._model.basis, levels)

    def observable(self, *, padded: bool = False) -> np.ndarray:
        """The dense Helstrom observable Λ = p₁ρ₁ − p₀ρ₀."""
        return self._observable(self.centroids(padded=padded))

    def projectors(self, *, padded: bool = False) -> Projectors:
        """The dense projectors (P₊, P₋, P₀) on the eigenspaces of Λ."""
        self._require_helstrom("projectors")
        return self._dense_measurement(padded).projectors()

    def effects(self, *, padded: bool = False) -> np.ndarray:
        """The dense effects E_c, shape (classes, D, D): class c has probability ΨᵀE_cΨ."""
        return self._dense_measurement(padded).effects()
