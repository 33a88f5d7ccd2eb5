"""The margin measurement as a kind: it is fitted to rows, and not to centroids alone."""

from ..centroids.ensemble import Ensemble, RowEnsemble
from .margin_solver import margin_factors
from .measurement import Discrimination, Goal, from_factors


def fit_margin(ensemble: Ensemble, goal: Goal) -> Discrimination:
    """The measurement that gives every row a clear lead, as a majority of many shots needs."""
    assert isinstance(ensemble, RowEnsemble)
    targets = ensemble.weights * goal.priors
    factors = margin_factors(ensemble.coordinates, targets, goal.margin, ensemble.owners)
    measurement = from_factors(ensemble.basis, factors)
    return Discrimination(measurement, measurement.success(ensemble, goal.priors))
