"""The margin measurement: the best one for a majority of many shots, fitted to every row.

Its loss is a cross-entropy with a ridge, and Newton's method minimises it: over one observable for
two classes, and over the factors of the effects for more.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import get_blas_funcs
from scipy.special import entr

from ..centroids import Ensemble, RowEnsemble
from ..linalg import (
    Array,
    adjoint,
    cholesky,
    conj,
    eigh,
    identity_at,
    inverse,
    is_complex,
    lower_outer_sum,
    matmul,
    move_to,
    namespace,
    on_host,
    positive_solver,
    real,
    row_dots,
    side_by_side,
    squared_lengths,
    svd,
    take_rows,
    thin_qr,
    to_host,
)
from ..memory import CACHED_NUMBERS, require_memory, row_blocks
from .measurement import Discrimination, Goal, from_factors
from .newton import Curvature, inner, minimise

# --------------------------------------------------------------------------------------------------
# The loss, which circuits with a budget of gates are trained on too.


def cross_entropy(
    decision_values: np.ndarray, targets: np.ndarray, weights: np.ndarray, margin: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """−m Σ_ic t_ic ln softmax(p_i / m)_c, counted from its value for an even guess.

    Parameters
    ----------
    decision_values : ndarray of shape (classes − 1, rows)
        Each later class's probability less the first's. NumPy is slow along a short last axis.
    targets : ndarray of shape (classes, rows)
        Each row's weight in each class. `weights` are their sums over the classes.

    Returns
    -------
    The value, its derivatives by `decision_values`, and the softmax in the shape of `targets`.
    """
    gaps = np.zeros(targets.shape)
    gaps[1:] = decision_values
    gaps -= (top := gaps.max(axis=0))
    gaps /= margin
    odds = np.exp(gaps)
    totals = odds.sum(axis=0)
    # A large margin would multiply the plain logarithm's rounding error.
    log_means = np.log1p(np.expm1(gaps).mean(axis=0)) if margin > 1 else np.log(totals / len(odds))
    value = float((weights * (top + margin * log_means)).sum()) - inner(
        targets[1:], decision_values
    )
    odds /= totals
    return value, weights * odds[1:] - targets[1:], odds


def effective_rows(weights: np.ndarray) -> float:
    """The perplexity of the rows' weights, which is their number if all weigh the same.

    It does not see the weights' scale, or rows without weight.
    """
    return float(np.exp(entr(weights / weights.sum()).sum()))


# --------------------------------------------------------------------------------------------------
# The two sums over rows that a trained measurement takes at every step.

# With fewer rows in a block, BLAS spends its time reading the matrix.
_FEWEST_BLOCK_ROWS = 512


class RowStates:
    """States ρ_i = Σ x_j x_j†, over the rows x_j of `components` whose owner is i.

    The sums run in the precision of the blocks, and their results are always doubles. The numbers
    that they take and give for each state lie where the components do.
    """

    def __init__(self, components: np.ndarray, owners: np.ndarray, n_states: int) -> None:
        self.components, self.owners, self.n_states = components, owners, n_states
        self.dimension = components.shape[1]
        self.dtype = np.result_type(components, np.float64)
        numbers = max(CACHED_NUMBERS, _FEWEST_BLOCK_ROWS * self.dimension)
        self._blocks = [
            (rows, np.asfortranarray(components[rows]))
            for rows in row_blocks(len(components), self.dimension, numbers)
        ]
        update = "herk" if np.iscomplexobj(components) else "syrk"
        self._trmm, self._rank_update = get_blas_funcs(("trmm", update), (components,))

    def in_single_precision(self, basis: np.ndarray | None = None) -> "RowStates":
        """The states in single precision, which is twice as fast, and optionally in `basis`."""
        single = np.complex64 if np.iscomplexobj(self.components) else np.float32
        components = self.components.astype(single, order="F", copy=False)
        if basis is not None:
            gemm = get_blas_funcs("gemm", (components,))
            components = gemm(1.0, components, basis.conj().astype(single))
        return RowStates(components, self.owners, self.n_states)

    def expectations(self, observable: Array) -> Array:
        """tr(ρ_i A) for each state, from one triangle of the Hermitian A."""
        triangle = observable.T.astype(self.components.dtype, order="F")
        np.fill_diagonal(triangle, triangle.diagonal() / 2)
        halves = np.empty(len(self.owners))
        for rows, block in self._blocks:
            product = self._trmm(1.0, triangle, block, side=1)
            halves[rows] = np.einsum("ij,ij->i", product, block.conj()).real
        return 2 * np.bincount(self.owners, halves, self.n_states)

    def mixture(self, weights: Array) -> Array:
        """Σ weights[i] ρ_i, for weights of either sign."""
        signed = weights[self.owners]
        roots = np.sqrt(np.abs(signed)).astype(self.components.real.dtype)
        upper = np.zeros((self.dimension,) * 2, self.components.dtype, order="F")
        for rows, block in self._blocks:
            for sign in (1.0, -1.0):
                chosen = np.flatnonzero(sign * signed[rows] > 0)
                if len(chosen):
                    columns = block.T.take(chosen, axis=1)
                    columns *= roots[rows][chosen]
                    upper = self._rank_update(sign, columns.T, 1.0, upper, trans=2, overwrite_c=1)
        whole = np.add(upper.T, upper.conj(), dtype=self.dtype)
        np.fill_diagonal(whole, upper.diagonal().real)
        return whole


class DeviceRowStates(RowStates):
    """The same sums as one product each, and always in doubles: on a GPU, calls cost the time.

    Each state is one row, since mixed states never lie on a device.
    """

    def __init__(self, components: Array, owners: np.ndarray, n_states: int) -> None:
        assert np.array_equal(owners, np.arange(n_states))
        self.components, self.owners, self.n_states = components, owners, n_states
        self.dimension = components.shape[1]

    def in_single_precision(self, basis: Array = None) -> RowStates:
        if basis is None:
            return self
        return DeviceRowStates(matmul(self.components, conj(basis)), self.owners, self.n_states)

    def expectations(self, observable: Array) -> Array:
        return row_dots(matmul(self.components, observable.T), self.components)

    def mixture(self, weights: Array) -> Array:
        total = matmul(self.components.T * weights, conj(self.components))
        return (total + conj(total).T) / 2


def row_states(components: Array, owners: np.ndarray, n_states: int) -> RowStates:
    return (RowStates if on_host(components) else DeviceRowStates)(components, owners, n_states)


# --------------------------------------------------------------------------------------------------
# The loss's curvature on a sample of the rows, inverted to speed up conjugate gradients.
#
# The sample decides only how soon the optimum is reached, never where it lies.

# Factorising m rows takes m³ operations, so m = this · ∛(rows · dimension²) costs a few sums.
_SAMPLE_SCALE = 1.3
# Directions that hold less of the rows' weight than this are set by the ridge, not by the rows.
_FAINT = 1e-4
# This share of its trace keeps the kernel positive when a tiny margin makes it huge.
_ROUNDING = 1e-14


class RowSampler:
    """Picks the rows where the loss curves most, and favours those in rare directions."""

    def __init__(self, states: RowStates, weights: np.ndarray) -> None:
        self._rows, self._owners = states.components, states.owners
        spread = states.mixture(move_to(self._rows, weights))
        spread = spread + _FAINT * identity_at(self._rows, states.dimension)
        rarity = to_host(states.in_single_precision().expectations(inverse(spread))).clip(0)
        self._rarity = rarity[self._owners] * to_host(squared_lengths(self._rows))
        self._size = _SAMPLE_SCALE * np.cbrt(len(self._owners) * states.dimension**2)

    def sample(self, stiffness: np.ndarray) -> Array:
        """Rows y for which Σ (y†Ay)² is about Σ stiffness[i] tr(ρ_i A)², whatever A is."""
        stiffness = stiffness[self._owners]
        importance = stiffness * self._rarity
        chances = np.minimum(1, self._size * importance / (importance.sum() or 1))
        chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
        gains = (stiffness[chosen] / chances[chosen]) ** 0.25
        return take_rows(self._rows, chosen) * move_to(self._rows, gains[:, None])


def sampled_inverse(left: Array, right: Array) -> Curvature:
    """Invert V ↦ V + Σ_j Re(l_j† V r_j) l_j r_j† by Woodbury's formula, for rows l_j and r_j."""
    if not (count := left.shape[0]):
        return lambda matrix: matrix
    left_conj, right_conj = conj(left), conj(right)
    kernel = real(matmul(left_conj, left.T) * matmul(right, right_conj.T))
    shift = 1 + _ROUNDING * float(namespace(kernel).linalg.trace(kernel))
    shares_of = positive_solver(kernel + shift * identity_at(kernel, count))

    def solve(matrix: Array) -> Array:
        shares = shares_of(row_dots(matmul(left_conj, matrix), right_conj))
        return matrix - matmul(left.T * shares, right_conj)

    return solve


# --------------------------------------------------------------------------------------------------
# The margin objective as a function of the measurement, for two classes and for any number.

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
    def single_precision_states(self) -> RowStates:
        return self.states.in_single_precision()

    @cached_property
    def sampler(self) -> RowSampler:
        return RowSampler(self.states, self.weights)


def _expectations(states: RowStates, observables: list[Array]) -> Array:
    """Shape (observables, states)."""
    values = [states.expectations(each) for each in observables]
    return np.array(values) if on_host(values[0]) else namespace(values[0]).stack(values)


def _mixtures(states: RowStates, weights: Array) -> list[Array]:
    return [states.mixture(weights[row, :]) for row in range(weights.shape[0])]


class _Loss:
    """The cross-entropy over the ridge, as a function of the differences E_c − E_0."""

    def __init__(self, problem: MarginProblem, differences: list[Array]) -> None:
        decision_values = to_host(_expectations(problem.states, differences))
        weights, targets = problem.weights / problem.ridge, problem.targets / problem.ridge
        self.value, self._slopes, shares = cross_entropy(
            decision_values, targets, weights, problem.margin
        )
        near = problem.states.components
        self._shares = move_to(near, shares[1:])
        self._stiffness = move_to(near, shares[1:] * weights / problem.margin)
        # The second derivative by each class's own probability.
        self.own_stiffness = shares * (1 - shares) * weights / problem.margin
        self._states = problem.states

    @cached_property
    def gradients(self) -> list[Array]:
        """The derivatives by E_c − E_0."""
        return _mixtures(self._states, move_to(self._states.components, self._slopes))

    def curvature_times(self, states: RowStates, changes: list[Array]) -> list[Array]:
        """How the `gradients` move when the differences move by `changes`."""
        decision_values = _expectations(states, changes)
        decision_values -= namespace(decision_values).sum(self._shares * decision_values, axis=0)
        return _mixtures(states, self._stiffness * decision_values)


def _scaled(matrix: Array, gains: np.ndarray) -> Array:
    """Each column times its gain, which is on the host."""
    return matrix * move_to(matrix, gains)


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
        b, root = move_to(self._vectors, self._angles), move_to(self._vectors, self._root)
        a = b[:, None]
        rise = xp.cos(a + b) * xp.cos((a - b) / 2) / xp.cos((a + b) / 2)
        run = (1 + 2 * xp.sin(a) * xp.sin(b)) * (root[:, None] * root)
        return 2 * xp.sqrt(rise / run)

    def gradient(self) -> Array:
        vectors = self._vectors
        rotated = matmul(adjoint(vectors), matmul(self._loss.gradients[0], vectors))
        ridge = _scaled(identity_at(vectors, len(self._values)), self._values)
        return self._scales * (rotated + adjoint(rotated) + ridge)

    def curvature(self) -> Curvature:
        states, scales = (
            self.problem.single_precision_states.in_single_precision(self._vectors),
            self._scales,
        )
        return lambda step: (
            step + 2 * scales * self._loss.curvature_times(states, [scales * step])[0]
        )

    def preconditioner(self) -> Curvature:
        # Woodbury's formula needs scales that are a product of a row's gain and a column's.
        gains = move_to(self._vectors, np.sqrt(2 * np.cos(self._angles) / self._root))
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
            [identity_at(stacked, stacked.shape[0]) / n_classes**0.5] * n_classes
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
            products = self._loss.curvature_times(
                self.problem.single_precision_states, [h + adjoint(h) for h in halves]
            )
            change = self._times(self._loss.gradients, step) + self._times(products, self._stacked)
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


# --------------------------------------------------------------------------------------------------
# The ridge, and the fit.

# This leaves probabilities within 1e-9 of the optimum's, and on real data within 1e-10.
FIT_TOLERANCE = 1e-9

# Below this the loss has corners, on which Newton's steps stall.
LEAST_MARGIN = 1e-6

# The ridge weighs as much as this many rows. From 1 to 4 real data hardly cares.
_RIDGE_ROWS = 3
# A few distinct rows may stand for thousands, and must not be outweighed by the ridge.
_EXTRA_ROWS = 100
# Below these the steps crawl, as the problem turns into a bare semidefinite program.
_LEAST_RIDGE_OF_TWO, _LEAST_RIDGE_OF_MANY = 1e-10, 1e-5
# The rounding error of a gradient, as a share of its largest terms.
_GRADIENT_ROUNDING = 2e-15
# Copies held at once, of the effects and of the rows. Each class's sample adds one of the rows.
_EFFECT_COPIES, _ROW_COPIES = 20, 5


def margin_ridge(targets: np.ndarray, margin: float) -> float:
    """The ridge ε. It falls with the number of rows, and fades in Helstrom's limit."""
    n_rows = effective_rows(targets.sum(axis=1))
    least = _LEAST_RIDGE_OF_TWO if targets.shape[1] == 2 else _LEAST_RIDGE_OF_MANY
    return max(least, float(_RIDGE_ROWS / (n_rows + _EXTRA_ROWS) / (1 + margin)))


def margin_factors(
    coordinates: Array,
    targets: np.ndarray,
    margin: float,
    owners: np.ndarray | None = None,
) -> list[Array]:
    """A factor F_c for each of K classes, whose effects E_c = F_c F_c† sum to a projector.

    With t the `targets`, m the `margin` and p_ic = tr(ρ_i E_c), the effects minimise

        −m Σ_ic t_ic ln softmax(p_i / m)_c − 4ε K^(−3/2) Σ_c tr √E_c.

    The second term is a ridge, close to (ε/2) Σ_c ‖E_c − 1/K‖². It makes the optimum unique,
    and shares evenly what no row reaches.

    The rows of `coordinates` are state vectors, and `targets` holds each state's weight in each
    class. With `owners`, ρ_i is instead Σ x_j x_j† over the rows j with `owners[j] == i`.
    """
    if not LEAST_MARGIN <= margin < np.inf:
        raise ValueError(f"margin must be finite and at least {LEAST_MARGIN:g}, not {margin!r}.")
    (n_rows, dimension), n_classes = coordinates.shape, targets.shape[1]
    xp, size = namespace(coordinates), min(n_rows, dimension)
    dtype, number_bytes = (xp.complex128, 16) if is_complex(coordinates) else (xp.float64, 8)
    numbers = (_ROW_COPIES + n_classes) * n_rows * dimension + _EFFECT_COPIES * n_classes * size**2
    require_memory(
        number_bytes * numbers,
        f"The margin measurement of {n_rows:,} states in {dimension:,} dimensions",
        "Use fewer copies, features or rows.",
        coordinates,
    )
    coordinates = xp.astype(coordinates, dtype, copy=False)
    if n_rows < dimension:
        span, inside = thin_qr(coordinates.T)
        factors = margin_factors(inside.T, targets, margin, owners)
        return [matmul(span, factor) for factor in factors]

    states = row_states(coordinates, np.arange(n_rows) if owners is None else owners, len(targets))
    ridge = margin_ridge(targets, margin)
    problem = MarginProblem(states, np.ascontiguousarray(targets.T) / targets.sum(), margin, ridge)
    tolerance = max(FIT_TOLERANCE, _GRADIENT_ROUNDING * np.sqrt(size) * (1 + 1 / margin) / ridge)
    identity = identity_at(coordinates, dimension)
    if n_classes == 2:
        return minimise(SoftHelstrom(problem, 0 * identity), tolerance).factors()
    return minimise(
        StackedFactors(problem, side_by_side([identity] * n_classes)), tolerance
    ).factors()


# --------------------------------------------------------------------------------------------------
# The margin measurement as a kind: it is fitted to rows, and not to centroids alone.

# The more classes share a probability of 1, the smaller a lead can be. One that is out of reach
# would make the measurement give up whole classes.
_MOST_CLASSES_AT_FULL_MARGIN = 10


def lead_wanted(margin: float, n_classes: int) -> float:
    """The `margin` parameter, scaled down for many classes."""
    return max(LEAST_MARGIN, margin * min(1, _MOST_CLASSES_AT_FULL_MARGIN / n_classes))


def fit_margin(ensemble: Ensemble, goal: Goal) -> Discrimination:
    """The measurement that gives every row a clear lead, as a majority of many shots needs."""
    assert isinstance(ensemble, RowEnsemble)
    targets = ensemble.weights * goal.priors
    factors = margin_factors(ensemble.coordinates, targets, goal.margin, ensemble.owners)
    measurement = from_factors(ensemble.basis, factors)
    return Discrimination(measurement, measurement.success(ensemble, goal.priors))
