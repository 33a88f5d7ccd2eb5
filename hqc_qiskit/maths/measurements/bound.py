"""The best chance that any measurement has to name a centroid's class in one shot."""

import numpy as np

from ..centroids.ensemble import Ensemble, observable_of
from ..linalg import eigvalsh
from ..states.products import require_dense
from .helstrom import bound_of_spectrum
from .minimum_error import minimum_error


def best_success(ensemble: Ensemble, priors: np.ndarray) -> float:
    """The Helstrom bound. Weight outside the ensemble's basis counts as guessed at random."""
    if len(priors) == 2:
        return bound_of_spectrum(eigvalsh(observable_of(ensemble, priors)))
    require_dense(ensemble.basis.size, 2 * len(priors))
    weighted = np.array([ensemble.combine(coefficients) for coefficients in np.diag(priors)])
    outside = max(0.0, 1 - np.einsum("cii->", weighted).real)
    return min(1.0, minimum_error(weighted).success + outside / len(priors))
