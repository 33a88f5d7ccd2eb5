"""The best chance that any measurement has to name a centroid's class in one shot."""

import numpy as np

from ..centroids.ensemble import Ensemble, observable_of
from ..linalg import eigvalsh
from .helstrom import bound_of_spectrum


def best_success(ensemble: Ensemble, priors: np.ndarray) -> float:
    """The Helstrom bound. Weight outside the ensemble's basis counts as guessed at random."""
    if len(priors) != 2:
        raise AttributeError("helstrom_bound_ exists for two classes only.")
    return bound_of_spectrum(eigvalsh(observable_of(ensemble, priors)))
