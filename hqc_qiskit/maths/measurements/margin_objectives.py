"""The margin objective as a function of the measurement, for two classes and for any number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from ..linalg import eigh, lower_outer_sum, matmul
from .newton import Curvature, inner
from .row_sample import RowSampler, sampled_inverse
from .row_states import RowStates

# Scales stray further from a product only where M is saturated, and there the rows hardly count.
_WIDEST_RATIO = 3
# A preconditioner that damps a direction further leaves the steps there to rounding.
_LEAST_GAIN = 1e-2


@dataclass(frozen=True)
class MarginProblem:
    """The states, their `targets` of shape (classes, states), the margin and the ridge ε."""

    states: RowStates
    targets: np.ndarray
    margin: float
    ridge: float

    @cached_property
    def weights(self) -> np.ndarray:
        return self.targets.sum(axis=0)

    @cached_property
    def rough_states(self) -> RowStates:
        return self.states.rough()

    @cached_property
    def sampler(self) -> RowSampler:
        return RowSampler(self.states, self.weights)


class _Loss:
    """The cross-entropy over the ridge, as a function of each later class's lead over the first."""

    def __init__(self, problem: MarginProblem, differences: np.ndarray) -> None:
        leads = np.array([problem.states.expectations(each) for each in differences])
        top = np.maximum(leads.max(axis=0), 0)
        gaps = np.vstack([-top, leads - top]) / problem.margin
        # Counting from the even guess keeps the digits of the loss at a large margin.
        soft_top = top + problem.margin * np.log1p(np.expm1(gaps).mean(axis=0))
        odds = np.exp(gaps)
        shares = odds / odds.sum(axis=0)
        self._shares = shares[1:]
        weights, targets = problem.weights / problem.ridge, problem.targets[1:] / problem.ridge
        self._stiffness = self._shares * weights / problem.margin
        # The second derivative by each class's own probability.
        self.own_stiffness = shares * (1 - shares) * weights / problem.margin
        self.value = float((weights * soft_top).sum()) - inner(targets, leads)
        self._slopes = weights * self._shares - targets
        self._states = problem.states

    @cached_property
    def gradients(self) -> list[np.ndarray]:
        """The derivatives by E_c − E_0."""
        return [self._states.mixture(slopes) for slopes in self._slopes]

    def bent(self, states: RowStates, changes: list[np.ndarray]) -> list[np.ndarray]:
        """How the `gradients` move when the differences move by `changes`."""
        leads = np.array([states.expectations(change) for change in changes])
        leads -= (self._shares * leads).sum(axis=0)
        return [states.mixture(slopes) for slopes in self._stiffness * leads]


class SoftHelstrom:
    """Two classes, whose effects differ by M = sin 2φ, where L = 2 sin φ / cos 2φ is Hermitian.

    Every L gives a valid measurement, and M is a smooth version of L's sign. At the optimum εL is
    a Helstrom observable in which a row counts for less the clearer its lead. Steps are taken in
    L's eigenbasis, scaled so that the ridge has curvature 1.
    """

    def __init__(self, problem: MarginProblem, observable: np.ndarray) -> None:
        self.problem = problem
        self._values, self._vectors = eigh(observable)
        self._observable = observable
        self._root = 1 + np.sqrt(1 + 2 * self._values**2)
        self._angles = np.arcsin(self._values / self._root)
        difference = matmul(self._vectors * np.sin(2 * self._angles), self._vectors.conj().T)
        self._loss = _Loss(problem, difference[None])
        self.value = 2 * self._loss.value - 4 * float(np.cos(self._angles).sum())

    @cached_property
    def _scales(self) -> np.ndarray:
        """The square roots of dM/dL, which acts entry by entry in the eigenbasis."""
        # The divided difference of M over L, with the factor that vanishes at a = b cancelled.
        a, b = self._angles[:, None], self._angles
        rise = np.cos(a + b) * np.cos((a - b) / 2) / np.cos((a + b) / 2)
        run = (1 + 2 * np.sin(a) * np.sin(b)) * np.outer(self._root, self._root)
        return 2 * np.sqrt(rise / run)

    def gradient(self) -> np.ndarray:
        vectors = self._vectors
        rotated = matmul(vectors.conj().T, matmul(self._loss.gradients[0], vectors))
        return self._scales * (rotated + rotated.conj().T + np.diag(self._values))

    def curvature(self) -> Curvature:
        states, scales = self.problem.rough_states.rough(self._vectors), self._scales
        return lambda step: step + 2 * scales * self._loss.bent(states, [scales * step])[0]

    def preconditioner(self) -> Curvature:
        # Woodbury's formula needs scales that are a product of a row's gain and a column's.
        gains = np.sqrt(2 * np.cos(self._angles) / self._root)
        sample = self.problem.sampler.sample(2 * self._loss.own_stiffness[1])
        rows = matmul(sample, self._vectors.conj()) * gains
        ratios = (np.outer(gains, gains) / self._scales).clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        solve = sampled_inverse(rows, rows)
        return lambda residual: ratios * solve(ratios * residual)

    def moved(self, step: np.ndarray) -> "SoftHelstrom":
        change = matmul(matmul(self._vectors, step / self._scales), self._vectors.conj().T)
        return SoftHelstrom(self.problem, self._observable + change)

    def factors(self) -> list[np.ndarray]:
        return [self._vectors * np.cos(np.pi / 4 + sign * self._angles) for sign in (1, -1)]


def _blocks(stacked: np.ndarray) -> list[np.ndarray]:
    size = len(stacked)
    return [stacked[:, start : start + size] for start in range(0, stacked.shape[1], size)]


def _orthonormal_rows(stacked: np.ndarray) -> np.ndarray:
    """The nearest matrix with orthonormal rows."""
    values, vectors = eigh(lower_outer_sum(stacked.T))
    return matmul(matmul(vectors / np.sqrt(values), vectors.conj().T), stacked)


def _upright(factor: np.ndarray) -> np.ndarray:
    """A factor of the same effect with no negative direction, which would be a local minimum."""
    try:
        scipy.linalg.cholesky(factor + factor.conj().T, check_finite=False)
    except np.linalg.LinAlgError:
        left, values, _ = scipy.linalg.svd(factor, check_finite=False)
        return matmul(left * values, left.conj().T)
    return factor


class StackedFactors:
    """Any number of classes, with E_c = F_c F_c† and the F_c side by side in orthonormal rows.

    The ridge is the squared distance of the F_c from those of the even guess. It is least where
    F_c = √E_c, so the optimum is one point. The objective is scaled to give it curvature 1.
    """

    def __init__(self, problem: MarginProblem, stacked: np.ndarray) -> None:
        self.problem, n_classes = problem, len(problem.targets)
        stacked = _orthonormal_rows(stacked)
        self._stacked = np.hstack([_upright(factor) for factor in _blocks(stacked)])
        effects = np.array([matmul(factor, factor.conj().T) for factor in self.factors()])
        self._loss = _Loss(problem, effects[1:] - effects[0])
        self._unit = n_classes / 4
        self._even = np.tile(np.eye(len(stacked)), n_classes) / np.sqrt(n_classes)
        self.value = self._unit * self._loss.value - inner(self._even, self._stacked)

    def factors(self) -> list[np.ndarray]:
        return _blocks(self._stacked)

    def _times(self, gradients: list[np.ndarray], stacked: np.ndarray) -> np.ndarray:
        """Derivatives by the E_c − E_0, as derivatives by the factors."""
        pairs = zip([-np.sum(gradients, axis=0), *gradients], _blocks(stacked), strict=True)
        return 2 * self._unit * np.hstack([matmul(gradient, factor) for gradient, factor in pairs])

    @cached_property
    def _flat_gradient(self) -> np.ndarray:
        return self._times(self._loss.gradients, self._stacked) - self._even

    def _multiplier(self, change: np.ndarray) -> np.ndarray:
        """Y such that `change` − Y F keeps the rows orthonormal."""
        overlap = matmul(change, self._stacked.conj().T)
        return (overlap + overlap.conj().T) / 2

    def _tangent(self, change: np.ndarray) -> np.ndarray:
        return change - matmul(self._multiplier(change), self._stacked)

    def gradient(self) -> np.ndarray:
        return self._tangent(self._flat_gradient)

    def curvature(self) -> Curvature:
        multiplier = self._multiplier(self._flat_gradient)
        adjoints = [factor.conj().T for factor in self.factors()]

        def product(step: np.ndarray) -> np.ndarray:
            first, *later = map(matmul, _blocks(step), adjoints)
            halves = [half - first for half in later]
            bent = self._loss.bent(self.problem.rough_states, [h + h.conj().T for h in halves])
            change = self._times(self._loss.gradients, step) + self._times(bent, self._stacked)
            return self._tangent(change - matmul(multiplier, step))

        return product

    def _class_preconditioner(self, factor: np.ndarray, stiffness: np.ndarray) -> Curvature:
        # At the optimum, all but the loss's own curvature is a product with (√K F)⁻¹.
        values, vectors = eigh(factor + factor.conj().T)
        root = vectors * np.sqrt(values.clip(_LEAST_GAIN) * np.sqrt(len(self.problem.targets)) / 2)
        rows = self.problem.sampler.sample(4 * self._unit * stiffness)
        solve = sampled_inverse(matmul(rows, root.conj()), matmul(rows, factor.conj()))
        return lambda residual: matmul(root, solve(matmul(root.conj().T, residual)))

    def preconditioner(self) -> Curvature:
        solvers = list(map(self._class_preconditioner, self.factors(), self._loss.own_stiffness))
        return lambda residual: self._tangent(
            np.hstack([solve(part) for solve, part in zip(solvers, _blocks(residual), strict=True)])
        )

    def moved(self, step: np.ndarray) -> "StackedFactors":
        return StackedFactors(self.problem, self._stacked + step)
