"""The ways to scale features. One learns a scale for each, which a grid could not search."""

import numpy as np

from ...maths.centroids.training_set import TrainingSet
from ...maths.linalg import matmul
from ...maths.states.scaling import fit_encoder
from .search import Params
from .splits import sample_rows, take_rows

# Stopping early keeps the scales near 1 unless the rows speak clearly.
_STEPS = 10
_STEP_SIZE = 0.3
_COPIES = 24
_MOST_WHITENED_FEATURES = 500
_MOST_SCALE_ROWS = 1000


def scalings(data: TrainingSet) -> list[Params]:
    """The ways to scale the features, plainest first."""
    n_features = data.X.shape[1]
    kinds: list[bool | str] = [True, "compress"]
    if 1 < n_features <= _MOST_WHITENED_FEATURES:
        kinds.append("whiten")
    ways: list[Params] = [{"standardize": kind, "rescale": 1.0} for kind in kinds]
    if n_features > 1:
        scales = feature_scales(take_rows(data, sample_rows(data, _MOST_SCALE_ROWS)))
        ways.append({"standardize": True, "rescale": _readable(scales)})
    return ways


def _readable(scales: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{scale:.3g}") for scale in scales)


def at_size(params: Params, factor: float) -> Params:
    """The same parameters, with rows that are `factor` times as long."""
    rescale = params["rescale"]
    scaled = tuple(factor * r for r in rescale) if isinstance(rescale, tuple) else factor * rescale
    return params | {"rescale": scaled}


def feature_scales(data: TrainingSet) -> np.ndarray:
    """Scales, of mean square 1, under which states overlap their own class's centroid most.

    Between n copies of two nearby rows the fidelity is about exp(−n‖x − x′‖²). Without itself,
    each row then has an overlap with every centroid, and a few multiplicative gradient steps
    raise its own class's share of those. This is the objective of neighbourhood components
    analysis, with balanced classes.
    """
    rows, shares = data.merged()
    states = fit_encoder(data.X, data.balanced_weights(), encoding="amplitude")(rows)
    x = states[:, :-1] / states[:, -1:]
    varies = x.any(axis=0)
    scales = np.ones(x.shape[1])
    if varies.sum() < 2:
        return scales
    x = x[:, varies]
    squares = np.ones(x.shape[1])
    for _ in range(_STEPS):
        slopes = _slopes(x, squares, shares)
        slopes -= np.average(slopes, weights=squares)
        squares *= np.exp(_STEP_SIZE * slopes / (np.sqrt(np.mean(slopes**2)) + 1e-9))
        squares /= squares.mean()
    scales[varies] = np.sqrt(squares)
    return scales


def _slopes(x: np.ndarray, squares: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The objective's gradient in the squared scales, for distinct rows and their class shares."""
    products = matmul(x * squares, x.T)
    closeness = 2 * products - products.diagonal()
    np.fill_diagonal(closeness, -np.inf)
    mass = shares.sum(axis=1)
    exponents = _COPIES * (closeness - closeness.max(axis=1, keepdims=True))
    # Subnormal numbers would make the products below many times slower.
    fidelity = np.exp(np.maximum(exponents, -200))
    fidelity /= np.einsum("ij,j->i", fidelity, mass)[:, None]
    agreement = matmul(shares, shares.T)
    gained = np.einsum("ij,ij->i", fidelity, agreement)
    pull = fidelity * (agreement - np.outer(gained, mass))
    # Each row of `pull` sums to 0, which leaves two of the three terms of Σ pull · (x − x′)².
    return np.einsum("ij,ij->j", x, 2 * matmul(pull, x) - pull.sum(axis=0)[:, None] * x)
