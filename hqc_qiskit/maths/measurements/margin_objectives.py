"""The margin objective as a function of the measurement, for two classes and for any number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, adjoint, beside, conj, identity_beside, namespace, side_by_side
from ..linalg import cholesky, eigh, lower_outer_sum, matmul, svd
from .newton import Curvature, inner
from .row_sample import RowSampler, sampled_inverse
from .row_states import RowStates

# Scales stray further from a product only where M is saturated, and there the rows hardly count.
_WIDEST_RATIO = 3.0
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
    def weights(self) -> Array:
        return self.targets.sum(axis=0)

    @cached_property
    def rough_states(self) -> RowStates:
        return self.states.rough()

    @cached_property
    def sampler(self) -> RowSampler:
        return RowSampler(self.states, self.weights)


class _Loss:
    """The cross-entropy over the ridge, as a function of each later class's lead over the first."""

    def __init__(self, problem: MarginProblem, differences: list[Array]) -> None:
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
    def gradients(self) -> list[Array]:
        """The derivatives by E_c − E_0."""
        return [self._states.mixture(slopes) for slopes in self._slopes]

    def bent(self, states: RowStates, changes: list[Array]) -> list[Array]:
        """How the `gradients` move when the differences move by `changes`."""
        leads = np.array([states.expectations(change) for change in changes])
        leads -= (self._shares * leads).sum(axis=0)
        return [states.mixture(slopes) for slopes in self._stiffness * leads]


def _scaled(matrix: Array, gains: np.ndarray) -> Array:
    """Each column times its gain, which is on the host."""
    return matrix * beside(matrix, gains)


class SoftHelstrom:
    """Two classes, whose effects differ by M = sin 2φ, where L = 2 sin φ / cos 2φ is Hermitian.

    Every L gives a valid measurement, and M is a smooth version of L's sign. At the optimum εL is
    a Helstrom observable in which a row counts for less the clearer its lead. Steps are taken in
    L's eigenbasis, scaled so that the ridge has curvature 1.
    """

    def __init__(self, problem: MarginProblem, observable: Array) -> None:
        self.problem = problem
        self._values, self._vectors = eigh(observable)
        self._observable = observable
        self._root = 1 + np.sqrt(1 + 2 * self._values**2)
        self._angles = np.arcsin(self._values / self._root)
        difference = matmul(
            _scaled(self._vectors, np.sin(2 * self._angles)), adjoint(self._vectors)
        )
        self._loss = _Loss(problem, [difference])
        self.value = 2 * self._loss.value - 4 * float(np.cos(self._angles).sum())

    @cached_property
    def _scales(self) -> Array:
        """The square roots of dM/dL, which acts entry by entry in the eigenbasis."""
        # The divided difference of M over L, with the factor that vanishes at a = b cancelled.
        xp = namespace(self._vectors)
        b, root = beside(self._vectors, self._angles), beside(self._vectors, self._root)
        a = b[:, None]
        rise = xp.cos(a + b) * xp.cos((a - b) / 2) / xp.cos((a + b) / 2)
        run = (1 + 2 * xp.sin(a) * xp.sin(b)) * (root[:, None] * root)
        return 2 * xp.sqrt(rise / run)

    def gradient(self) -> Array:
        vectors = self._vectors
        rotated = matmul(adjoint(vectors), matmul(self._loss.gradients[0], vectors))
        ridge = _scaled(identity_beside(vectors, len(self._values)), self._values)
        return self._scales * (rotated + adjoint(rotated) + ridge)

    def curvature(self) -> Curvature:
        states, scales = self.problem.rough_states.rough(self._vectors), self._scales
        return lambda step: step + 2 * scales * self._loss.bent(states, [scales * step])[0]

    def preconditioner(self) -> Curvature:
        # Woodbury's formula needs scales that are a product of a row's gain and a column's.
        gains = beside(self._vectors, np.sqrt(2 * np.cos(self._angles) / self._root))
        sample = self.problem.sampler.sample(2 * self._loss.own_stiffness[1])
        rows = matmul(sample, conj(self._vectors)) * gains
        ratios = gains[:, None] * gains / self._scales
        ratios = namespace(ratios).clip(ratios, 1 / _WIDEST_RATIO, _WIDEST_RATIO)
        solve = sampled_inverse(rows, rows)
        return lambda residual: ratios * solve(ratios * residual)

    def moved(self, step: Array) -> "SoftHelstrom":
        change = matmul(matmul(self._vectors, step / self._scales), adjoint(self._vectors))
        return SoftHelstrom(self.problem, self._observable + change)

    def factors(self) -> list[Array]:
        return [_scaled(self._vectors, np.cos(np.pi / 4 + sign * self._angles)) for sign in (1, -1)]


def _blocks(stacked: Array) -> list[Array]:
    size = stacked.shape[0]
    return [stacked[:, start : start + size] for start in range(0, stacked.shape[1], size)]


def _orthonormal_rows(stacked: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    values, vectors = eigh(lower_outer_sum(stacked.T))
    return matmul(matmul(_scaled(vectors, 1 / np.sqrt(values)), adjoint(vectors)), stacked)


def _upright(factor: Array) -> Array:
    """A factor of the same effect with no negative direction, which would be a local minimum."""
    if cholesky(factor + adjoint(factor)) is not None:
        return factor
    left, values, _ = svd(factor)
    return matmul(left * values, adjoint(left))


class StackedFactors:
    """Any number of classes, with E_c = F_c F_c† and the F_c side by side in orthonormal rows.

    The ridge is the squared distance of the F_c from those of the even guess. It is least where
    F_c = √E_c, so the optimum is one point. The objective is scaled to give it curvature 1.
    """

    def __init__(self, problem: MarginProblem, stacked: Array) -> None:
        self.problem, n_classes = problem, len(problem.targets)
        stacked = _orthonormal_rows(stacked)
        self._stacked = side_by_side([_upright(factor) for factor in _blocks(stacked)])
        first, *later = (matmul(factor, adjoint(factor)) for factor in self.factors())
        self._loss = _Loss(problem, [effect - first for effect in later])
        self._unit = n_classes / 4
        self._even = side_by_side(
            [identity_beside(stacked, stacked.shape[0]) / n_classes**0.5] * n_classes
        )
        self.value = self._unit * self._loss.value - inner(self._even, self._stacked)

    def factors(self) -> list[Array]:
        return _blocks(self._stacked)

    def _times(self, gradients: list[Array], stacked: Array) -> Array:
        """Derivatives by the E_c − E_0, as derivatives by the factors."""
        pairs = zip([-sum(gradients), *gradients], _blocks(stacked), strict=True)
        return (
            2 * self._unit * side_by_side([matmul(gradient, factor) for gradient, factor in pairs])
        )

    @cached_property
    def _flat_gradient(self) -> Array:
        return self._times(self._loss.gradients, self._stacked) - self._even

    def _multiplier(self, change: Array) -> Array:
        """Y such that `change` − Y F keeps the rows orthonormal."""
        overlap = matmul(change, adjoint(self._stacked))
        return (overlap + adjoint(overlap)) / 2

    def _tangent(self, change: Array) -> Array:
        return change - matmul(self._multiplier(change), self._stacked)

    def gradient(self) -> Array:
        return self._tangent(self._flat_gradient)

    def curvature(self) -> Curvature:
        multiplier = self._multiplier(self._flat_gradient)
        adjoints = [adjoint(factor) for factor in self.factors()]

        def product(step: Array) -> Array:
            first, *later = map(matmul, _blocks(step), adjoints)
            halves = [half - first for half in later]
            bent = self._loss.bent(self.problem.rough_states, [h + adjoint(h) for h in halves])
            change = self._times(self._loss.gradients, step) + self._times(bent, self._stacked)
            return self._tangent(change - matmul(multiplier, step))

        return product

    def _class_preconditioner(self, factor: Array, stiffness: np.ndarray) -> Curvature:
        # At the optimum, all but the loss's own curvature is a product with (√K F)⁻¹.
        values, vectors = eigh(factor + adjoint(factor))
        gains = values.clip(_LEAST_GAIN) * np.sqrt(len(self.problem.targets)) / 2
        root = _scaled(vectors, np.sqrt(gains))
        rows = self.problem.sampler.sample(4 * self._unit * stiffness)
        solve = sampled_inverse(matmul(rows, conj(root)), matmul(rows, conj(factor)))
        return lambda residual: matmul(root, solve(matmul(adjoint(root), residual)))

    def preconditioner(self) -> Curvature:
        solvers = list(map(self._class_preconditioner, self.factors(), self._loss.own_stiffness))
        return lambda residual: self._tangent(
            side_by_side(
                [solve(part) for solve, part in zip(solvers, _blocks(residual), strict=True)]
            )
        )

    def moved(self, step: Array) -> "StackedFactors":
        return StackedFactors(self.problem, self._stacked + step)
