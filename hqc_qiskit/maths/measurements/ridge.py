"""The ridge measurement: kernel ridge regression, made into a measurement.

With the kernel K_ij = tr(ρ_i ρ_j)^n, the weighted ridge regression of the centred class indicators
has the solution M_c = b_c + Σ_j a_jc ρ_j^⊗n. These observables sum to zero, so the effects
E_c = 1/classes + t M_c are a measurement for the largest t that keeps them all positive.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh_tridiagonal, solve_triangular

from ...progress import step
from ..bases import Basis, ProductBasis, SymmetricBasis, coordinate_blocks, raised
from ..centroids import KernelEnsemble, RowEnsemble, StateEnsemble, TrainingSet, principal_factor_of
from ..encoding import fit_encoder
from ..linalg import (
    Array,
    adjoint,
    cholesky,
    conj,
    eigvalsh,
    matmul,
    move_to,
    namespace,
    outer_sum,
    row_dots,
    solve_shifted,
    squared_lengths,
    squared_moduli,
    stacked_rows,
    take_rows,
    to_host,
)
from ..solvers import Solver
from ..states import MixedStates, PureStates, States, copies_of, real_vectors
from .measurement import Discrimination, Goal, Measurement, from_factors

# Below this, rounding errors of the kernel outweigh the ridge.
LEAST_ALPHA = 1e-12
# Up to this side, all eigenvalues are found sooner than the least one by Lanczos's iteration.
_LARGEST_DENSE = 200
# That iteration ends at this residual, as a share of the norm. Its error is about the square.
_RESIDUAL = 1e-10
# An observable of a smaller norm is rounding error, and must not be stretched into an answer.
_NO_SIGNAL = 1e-13
# The copies of the fits that find a factor for each feature, and the least such factor.
_FACTOR_COPIES, _LEAST_FACTOR = 2, 1e-3


def _fidelities(rows: Array, centres: Array) -> Array:
    """tr(ρσ) for each row ρ and each centre σ. Each side is vectors or density matrices."""
    if rows.ndim == centres.ndim == 2:
        return squared_moduli(matmul(rows, adjoint(centres)))
    return matmul(real_vectors(rows), real_vectors(centres).T)


def kernel(rows: Array, centres: Array, n_copies: int) -> Array:
    """tr(ρσ)^n for each row ρ and each centre σ."""
    return raised(_fidelities(rows, centres), n_copies)


@dataclass(frozen=True)
class KernelMeasurement:
    """The effects 1/classes + intercepts[c] + Σ_j coefficients[j, c] · centres[j]^⊗n.

    It needs no coordinates. `basis` is the space on which the effects are not multiples of 1.
    """

    basis: SymmetricBasis | ProductBasis
    centres: Array
    coefficients: Array
    intercepts: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(self.intercepts)

    @property
    def width(self) -> int:
        """The most numbers that measuring takes for one row."""
        return self.centres.shape[0]

    def for_rows(self, n_rows: int) -> "KernelMeasurement":
        return self

    def _kernel(self, states: States, rows: slice) -> Array:
        if isinstance(states, PureStates):
            return kernel(states.vectors[rows, :], self.centres, self.basis.n_copies)
        registers = states.truncated(self.basis.levels).registers
        return reduce(mul, (_fidelities(each[rows], self.centres) for each in registers))

    def decision_values(self, states: States) -> Array:
        """Each class's probability less 1/classes, shape (rows, classes)."""
        if isinstance(states, MixedStates) and len(states.registers) < self.basis.n_copies:
            return self.within(self.basis).decision_values(states)
        blocks = coordinate_blocks(len(states), self.width, self.centres)
        sums = [matmul(self._kernel(states, rows), self.coefficients) for rows in blocks]
        return stacked_rows(sums) + move_to(self.centres, self.intercepts)

    def observables(self, basis: Basis) -> np.ndarray:
        """The sums over the centres as matrices, shape (classes, dimension, dimension)."""
        signed = to_host(self.coefficients)
        # Sums of states take positive weights only.
        shift = np.abs(signed).max(axis=1, keepdims=True) + np.finfo(float).tiny
        states = copies_of(to_host(self.centres), basis.n_copies)
        sums = StateEnsemble(basis, states, np.hstack([signed + shift, shift])).within(basis)
        return sums.centroids[:-1] - sums.centroids[-1]

    def within(self, basis: SymmetricBasis | ProductBasis) -> Measurement:
        """The same measurement, as outcomes in a basis."""
        shares = np.maximum(self.intercepts + 1 / self.n_classes, 0)
        effects = self.observables(basis) + shares[:, None, None] * np.eye(basis.size)
        measurement = from_factors(basis, [principal_factor_of(effect) for effect in effects])
        return replace(measurement, null_shares=shares / shares.sum())


AnyMeasurement = Measurement | KernelMeasurement


class Regression:
    """The ridge regression on an ensemble's rows, set up once for any number of ridges.

    It works on the kernel matrix, or on the smaller normal equations if the kernel is in factors.
    """

    def __init__(self, ensemble: KernelEnsemble, priors: np.ndarray) -> None:
        self._ensemble, targets = ensemble, ensemble.weights * priors
        weights = targets.sum(axis=1, keepdims=True)
        self._roots = roots = np.sqrt(weights)
        self._indicators = targets / np.where(weights > 0, weights, 1) - 1 / len(priors)
        if ensemble.factor is None:
            self._matrix = kernel(ensemble.rows, ensemble.rows, ensemble.basis.n_copies)
            self._matrix *= move_to(ensemble.rows, roots)
            self._matrix *= move_to(ensemble.rows, roots.T)
            # The last column stands for the intercept.
            self._sides = np.hstack([roots * self._indicators, roots])
        else:
            features = ensemble.factor.features
            self._means = matmul(move_to(features, weights.T), features)
            centred = features - self._means
            centred *= move_to(features, roots)
            self._matrix = outer_sum(centred)
            self._sides = to_host(matmul(centred.T, move_to(features, roots * self._indicators)))

    def solve(self, *alphas: float) -> KernelMeasurement:
        """The observables M_c, not yet scaled. Those of several ridges stand side by side."""
        rows, factor = self._ensemble.rows, self._ensemble.factor
        coefficients, intercepts = map(np.hstack, zip(*map(self._solve, alphas), strict=True))
        centres = rows if factor is None else take_rows(rows, factor.pivots)
        basis = self._ensemble.basis
        return KernelMeasurement(basis, centres, move_to(rows, coefficients), intercepts)

    def _solve(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        solved = solve_shifted(self._matrix, alpha, self._sides)
        if (factor := self._ensemble.factor) is not None:
            mean = (self._roots**2 * self._indicators).sum(axis=0)
            return factor.basis.expansion(solved), mean - to_host(self._means)[0] @ solved
        solved *= self._roots
        totals = solved.sum(axis=0)
        intercepts = totals[:-1] / totals[-1]
        return solved[:, :-1] - solved[:, -1:] * intercepts, intercepts

    def left_out(self, alpha: float, rows: np.ndarray) -> np.ndarray:
        """What the regression on all other rows gives each of `rows`, whose weights are positive.

        A row's residual grows by 1 / (1 − h) when it is left out, where h is its leverage.
        """
        lower = cholesky(self._matrix + alpha * np.eye(len(self._matrix)))
        half, roots = partial(solve_triangular, lower, lower=True), self._roots[rows]
        if (factor := self._ensemble.factor) is None:
            sides, constant = np.split(half(self._sides), [-1], axis=1)
            units = half(1.0 * (np.arange(len(self._matrix))[:, None] == rows))
            units -= matmul(constant, matmul(constant.T, units)) / np.square(constant).sum()
            residuals = matmul(units.T, sides) / squared_lengths(units.T)[:, None] / roots
        else:
            turned = half((factor.features[rows] - self._means).T).T
            mean = (self._roots**2 * self._indicators).sum(axis=0)
            residuals = self._indicators[rows] - mean - matmul(turned, half(self._sides))
            residuals /= 1 - roots**2 * (1 + squared_lengths(turned)[:, None])
        return self._indicators[rows] - residuals


def _lanczos(coordinates: Array, coefficients: Array) -> np.ndarray:
    """The least eigenvalue of Σ_j c[j] x_j x_j†, for each row c and the rows x_j of `coordinates`.

    SciPy would take one matrix at a time, and read all rows at each of its steps. Here the
    iterations keep in step, so that one product serves them all.
    """
    count, size = coefficients.shape[0], coordinates.shape[1]
    start = np.random.default_rng(0).standard_normal(size)
    latest = move_to(coordinates, np.tile(start / np.linalg.norm(start), (count, 1)))
    carried, unsettled, least = 0 * latest, np.arange(count), np.empty(count)
    main = side = np.empty((count, 0))
    while len(unsettled):
        image = matmul(conj(matmul(conj(latest), coordinates.T)) * coefficients, coordinates)
        image -= carried
        along = row_dots(image, latest)
        image -= along[:, None] * latest
        lengths = namespace(image).sqrt(squared_lengths(image))
        main, side = np.c_[main, to_host(along)], np.c_[side, to_host(lengths)]
        residuals = side[:, -1].copy()
        for at, own in enumerate(unsettled):
            value, vector = eigh_tridiagonal(main[at], side[at, :-1], False, "i", (0, 0))
            least[own], residuals[at] = value[0], residuals[at] * abs(vector[-1, 0])
        kept = np.flatnonzero(residuals > _RESIDUAL * (np.abs(main) + side).max(axis=1))
        unsettled, main, side = unsettled[kept], main[kept], side[kept]
        lengths, coefficients = take_rows(lengths, kept)[:, None], take_rows(coefficients, kept)
        carried, latest = lengths * take_rows(latest, kept), take_rows(image, kept) / lengths
    return least


def _least_eigenvalues(unscaled: KernelMeasurement) -> ArrayLike:
    centres, basis, by_class = unscaled.centres, unscaled.basis, unscaled.coefficients.T
    if centres.ndim == 3:
        return [eigvalsh(observable)[0] for observable in unscaled.observables(basis)]
    solver, weights = Solver(basis.n_copies, form="rows"), np.ones((centres.shape[0], 1))
    ensemble = solver.solve(PureStates(centres), weights / len(weights)).ensemble
    assert isinstance(ensemble, RowEnsemble)
    if (rows := ensemble.coordinates).shape[1] > _LARGEST_DENSE:
        return _lanczos(rows, by_class)
    observables = (matmul(rows.T * by_class[c, :], conj(rows)) for c in range(unscaled.n_classes))
    return [eigvalsh(observable)[0] for observable in observables]


def largest_scale(unscaled: KernelMeasurement) -> float:
    """The largest t for which every 1/classes + t M_c is positive, also where no centre reaches."""
    least = np.minimum(_least_eigenvalues(unscaled), 0) + unscaled.intercepts
    depth = -float(least.min())
    return 1 / (unscaled.n_classes * depth) if depth > _NO_SIGNAL else 0.0


def _success(measurement: KernelMeasurement, states: States, targets: np.ndarray) -> float:
    return float(
        (to_host(measurement.decision_values(states)) * targets).sum() + 1 / targets.shape[1]
    )


def fit_ridge(ensemble: KernelEnsemble, goal: Goal) -> Discrimination:
    """The measurement whose probabilities follow the class indicators, in least squares."""
    with step("Solving the ridge regression"):
        unscaled = Regression(ensemble, goal.priors).solve(goal.alpha)
        scale = largest_scale(unscaled)
    measurement = replace(
        unscaled, coefficients=scale * unscaled.coefficients, intercepts=scale * unscaled.intercepts
    )
    states = copies_of(ensemble.rows, ensemble.basis.n_copies)
    success = partial(_success, measurement, states, ensemble.weights * goal.priors)
    return Discrimination(measurement, success)


def feature_factors(data: TrainingSet, steps: int) -> list[np.ndarray]:
    """Factors for standardised features, of mean square 1, after each of `steps` fits.

    Each is the root mean square of the slope of the last fit's decision values along its feature.
    """
    (rows, shares), priors = data.merged(), np.full(data.n_classes, 1 / data.n_classes)
    plain, found = fit_encoder(data.X, data.balanced_weights()), [np.ones(rows.shape[1])]
    basis, weights = SymmetricBasis(plain.levels, _FACTOR_COPIES), shares @ priors
    for _ in range(steps):
        states = replace(plain, gain=plain.gain * found[-1])(rows)
        fitted = Regression(KernelEnsemble(basis, states, shares), priors).solve(1 / len(rows))
        slopes = raised(matmul(states, states.T), 2 * _FACTOR_COPIES - 1)
        head, rest, squares = states[:, :-1], 1 - states[:, -1:], np.zeros(rows.shape[1])
        # With two classes, the second observable is the first one's negative.
        for coefficients in fitted.coefficients.T[: 1 if data.n_classes == 2 else None]:
            along_state = matmul(slopes, coefficients[:, None] * states)
            # The chain rule through the stereographic projection.
            outward = row_dots(along_state[:, :-1], head)[:, None] - rest * along_state[:, -1:]
            squares += np.einsum(
                "i,ij->j", weights, (rest * along_state[:, :-1] - head * outward) ** 2
            )
        squares *= found[-1] ** 2
        typical = squares[squares > 0].mean() if squares.any() else np.inf
        found.append(
            np.sqrt(np.where(squares > 0, squares / typical, 1)).clip(_LEAST_FACTOR).round(4)
        )
    return found[1:]
