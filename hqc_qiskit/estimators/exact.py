"""The exact classifiers: the Helstrom Quantum Centroid, and the quantum nearest mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..maths.bases import (
    Basis,
    ProductBasis,
    coordinate_blocks,
    most_threads,
    restore_scale,
    thread_blocks,
)
from ..maths.centroids import Ensemble, TrainingSet
from ..maths.encoding import Encoder, Encoding
from ..maths.linalg import Array, row_slice, stacked_rows, working_at
from ..maths.measurements.measurement import Discrimination, Measurement, Projectors, Whitened
from ..maths.measurements.nearest import closeness, mixed_closeness
from ..maths.measurements.ridge import AnyMeasurement
from ..maths.solvers import Solution
from ..maths.states import copies_of, require_dense
from ..maths.threads import in_threads
from ..progress import shown, tracked
from .base import EncodedClassifier, MeasuringClassifier, MeasuringModel, Priors, Recipe
from .validation import RandomState, host_copy

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# --------------------------------------------------------------------------------------------------
# The exact Helstrom Quantum Centroid classifier.


class ExactClassifier(EncodedClassifier):
    """A classifier that works in the coordinates of one of the solvers."""

    def _solve(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> Solution:
        """Run the solver, and set `solver_`, `rank_` and `discarded_weight_`."""
        solution = recipe.solve(data, encoder)
        self.solver_, self.rank_ = solution.solver, solution.rank
        discarded = self._for_all_classes(solution.discarded)
        # Files take the plain numbers, wherever the attribute lies.
        self.discarded_weight_, self._discarded = self._placed(discarded), discarded.tolist()
        return solution


@dataclass(frozen=True)
class ExactModel(MeasuringModel):
    """What `HelstromClassifier` learns."""

    discrimination: Discrimination

    @property
    def measurement(self) -> AnyMeasurement:
        return self.discrimination.measurement


def measure_rows(measurement: AnyMeasurement, encoder: Encoding, X: Array) -> Array:
    """Each raw row's class probabilities less 1/classes."""
    n_rows, n_copies = X.shape[0], measurement.basis.n_copies
    measurement = measurement.for_rows(n_rows)
    blocks = list(thread_blocks(n_rows, max(measurement.width, X.shape[1]), X))

    def measure(rows: slice) -> Array:
        return measurement.decision_values(copies_of(encoder(row_slice(X, rows)), n_copies))

    if len(blocks) == 1:
        return measure(blocks[0])

    def joined(results: Iterator[Array]) -> Array:
        return stacked_rows([next(results) for _ in tracked("Measuring rows", blocks, n_rows)])

    # Factors are for few rows in many dimensions, where BLAS's own threads do better.
    in_factors = isinstance(measurement, Measurement) and isinstance(measurement.outcomes, Whitened)
    threads = isinstance(encoder, Encoder) and not in_factors
    most = most_threads(blocks, measurement.width, X) if threads else 1
    return in_threads(measure, blocks, joined, most)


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
    standardize : "auto", bool, "common", "whiten" or "compress", default="auto"
        True, which "auto" means for the three encodings above, centres the features, gives them
        equal variance, and brings the rows' root-mean-square length to ½. Every class weighs the
        same in this. The stereographic encoding then bends long rows to stay below 0.8. "whiten"
        also decorrelates the features, and "compress" pulls in their long tails. "common" gives
        all features one scale, and so keeps their relative sizes.
    n_components : int or None, default=None
        Keep only this many principal directions of the scaled features. 3, 7 or 15 of them fill
        two, three or four qubits a copy.
    priors : {"uniform", "empirical"}, array of shape (n_classes,) or dict, default="uniform"
        The weights p_c of the centroids, in the order of `classes_` or by label. Raise one to get
        more of that class. Only "empirical" lets `sample_weight` do that.
    measurement : {"auto", "helstrom", "pretty-good", "margin", "ridge"}, default="auto"
        "auto" is the Helstrom measurement for two classes, and the pretty good one for more.
        "margin" is trained to be best for a majority of many shots, and is often more accurate.
        "ridge" is kernel ridge regression: the most accurate without shots, but its probabilities
        lie close to an even split.
    margin : float, default=0.1
        For measurement="margin": the lead in probability that each row should get. A smaller one
        fits the training rows more closely, and needs more shots. For K > 10 classes it is
        multiplied by 10/K.
    alpha : float, default=0.001
        For measurement="ridge": the weight of the ridge, where all rows together weigh 1. A smaller
        one fits the training rows more closely.
    null_space : {"split", "positive"}, default="split"
        Share the null space of Λ evenly, or give it to `classes_[1]` as the paper does.
    solver : {"auto", "symmetric", "gram"}, default="auto"
        "symmetric" suits many rows, and "gram" many features or copies.
    max_rank : int or None, default=None
        Approximate, with at most this many basis vectors. See `discarded_weight_`.
    random_state : int, Generator, RandomState or None, default=None
        Draws the basis under `max_rank`. Nothing else is random.
    verbose : bool, default=False
        Report each long step on standard error, with the time that it will still take.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    helstrom_bound_ : float
        The best `success_probability_` of any measurement: (1 + ‖Λ‖₁)/2 for two classes. Under
        `max_rank` it is a lower estimate.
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
    _runs_on_devices = True

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: str = "stereographic",
        standardize: bool | str = "auto",
        n_components: int | None = None,
        priors: Priors = "uniform",
        measurement: str = "auto",
        margin: float = 0.1,
        alpha: float = 1e-3,
        null_space: str = "split",
        solver: str = "auto",
        max_rank: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.n_components = n_components
        self.priors = priors
        self.measurement = measurement
        self.margin = margin
        self.alpha = alpha
        self.null_space = null_space
        self.solver = solver
        self.max_rank = max_rank
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> ExactModel:
        kind, goal = self._plan_measurement(data, recipe)
        solution = self._solve(data, recipe, encoder)
        result = kind.fit(solution.ensemble, goal)
        return ExactModel(encoder, solution.centroids, goal.priors, result.bound, result)

    @cached_property
    def success_probability_(self) -> float:
        """The chance that one shot on a centroid, drawn by the priors, names its class.

        It is computed when it is first asked for.
        """
        check_is_fitted(self)
        with shown(self.verbose), working_at(self._near_):
            return self._model.discrimination.success

    def _scores(self, X: Array) -> Array:
        return measure_rows(self._model.measurement, self._model.encoder, X)

    def _dense_basis(self, padded: bool) -> ProductBasis:
        self._check_fit()
        shape = self._model.encoder.levels, self._model.measurement.basis.n_copies
        basis = ProductBasis.of_qubits(*shape) if padded else ProductBasis(*shape)
        require_dense(basis.size, 2 * len(self.classes_))
        return basis

    def _dense_measurement(self, padded: bool) -> Measurement:
        basis = self._dense_basis(padded)
        return host_copy(self._model.measurement).within(basis)

    def centroids(self, *, padded: bool = False) -> Array:
        """The dense centroids, shape (classes, D, D) with D = (features + 1)^n.

        With `padded`, here and in the other dense matrices, each copy is padded to whole qubits,
        as in `AerHelstromClassifier`. Matrices past the memory limit are refused.
        """
        basis = self._dense_basis(padded)
        centroids = self._model.dense_centroids(basis).centroids.copy()
        return self._placed(self._for_all_classes(centroids, axis=0))

    def observable(self, *, padded: bool = False) -> Array:
        """The dense Helstrom observable Λ = p₁ρ₁ − p₀ρ₀."""
        return self._observable(self._dense_basis(padded))

    def projectors(self, *, padded: bool = False) -> Projectors:
        """The dense projectors (P₊, P₋, P₀) on the eigenspaces of Λ."""
        self._require_projectors()
        return Projectors(*map(self._placed, self._dense_measurement(padded).projectors()))

    def effects(self, *, padded: bool = False) -> Array:
        """The dense effects E_c, shape (classes, D, D): class c has probability Ψ†E_cΨ."""
        effects = self._dense_measurement(padded).effects()
        return self._placed(self._for_all_classes(effects, axis=0))


# --------------------------------------------------------------------------------------------------
# The quantum nearest mean classifier, the paper's quantum baseline.


@dataclass(frozen=True)
class NearestMeanModel:
    """What `QuantumNearestMeanClassifier` learns: each centroid as orthogonal columns."""

    encoder: Encoding
    basis: Basis
    factors: list[np.ndarray]


class QuantumNearestMeanClassifier(ExactClassifier):
    """Gives each row the class whose centroid is nearest in trace distance.

    One eigendecomposition per class and a secular equation serve all rows. The decision value
    of two classes is the distance to `classes_[0]` less that to `classes_[1]`. For more it is
    one minus each distance.

    Parameters
    ----------
    n_copies, rescale, encoding, standardize, n_components, solver, max_rank, random_state, verbose
        As in `HelstromClassifier`.

    Attributes
    ----------
    classes_, solver_, rank_, discarded_weight_
        As in `HelstromClassifier`.

    Examples
    --------
    >>> model = QuantumNearestMeanClassifier().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [7]]).tolist()
    ['a', 'b']
    """

    _model: NearestMeanModel

    def __init__(
        self,
        n_copies: int = 1,
        *,
        rescale: float | ArrayLike = 1.0,
        encoding: "str | QuantumCircuit" = "stereographic",
        standardize: bool | str = "auto",
        n_components: int | None = None,
        solver: str = "auto",
        max_rank: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_copies = n_copies
        self.rescale = rescale
        self.encoding = encoding
        self.standardize = standardize
        self.n_components = n_components
        self.solver = solver
        self.max_rank = max_rank
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, data: TrainingSet, recipe: Recipe, encoder: Encoding) -> NearestMeanModel:
        ensemble = self._solve(data, recipe, encoder).ensemble
        assert isinstance(ensemble, Ensemble)
        factors = [ensemble.principal_factor(label) for label in range(data.n_classes)]
        return NearestMeanModel(encoder, ensemble.basis, factors)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        model = self._model
        if X.ndim == 3:
            return mixed_closeness(X, model.basis, model.factors)
        scores = np.empty((len(X), len(model.factors)))
        blocks = coordinate_blocks(len(X), max(model.basis.size, X.shape[1]))
        for rows in tracked("Measuring distances", blocks, len(X)):
            coordinates, log_scale = model.basis.coordinates(model.encoder(X[rows]))
            values = [closeness(coordinates, log_scale, factor) for factor in model.factors]
            scores[rows] = restore_scale(np.column_stack(values), log_scale)
        return scores

    def distances(self, X: ArrayLike) -> np.ndarray:
        """The trace distance from each row's state to each centroid, shape (rows, classes)."""
        with self._scored(X) as scores:
            return np.clip(1 - self._for_all_classes(scores), 0, 1)
