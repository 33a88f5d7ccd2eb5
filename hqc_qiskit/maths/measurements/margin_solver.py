"""The margin measurement: the best one for a majority of many shots."""

import numpy as np
from scipy.special import entr

from ..arrays import Array, identity_beside, is_complex, namespace, side_by_side
from ..linalg import matmul, thin_qr
from ..memory import require_memory
from .margin_objectives import MarginProblem, SoftHelstrom, StackedFactors
from .newton import minimise
from .row_states import row_states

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
    """The ridge ε. It falls with the number of rows, and fades in Helstrom's limit.

    Rows are counted by the perplexity of their weights, which is their number if all weigh the
    same, and does not see the weights' scale or rows without weight.
    """
    n_rows = np.exp(entr(targets.sum(axis=1) / targets.sum()).sum())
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
    identity = identity_beside(coordinates, dimension)
    if n_classes == 2:
        return minimise(SoftHelstrom(problem, 0 * identity), tolerance).factors()
    return minimise(
        StackedFactors(problem, side_by_side([identity] * n_classes)), tolerance
    ).factors()
