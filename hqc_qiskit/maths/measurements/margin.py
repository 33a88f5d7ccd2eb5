"""The margin measurement as a kind: it is fitted to rows, and not to centroids alone."""

from ..centroids.ensemble import Ensemble, RowEnsemble
from .margin_solver import LEAST_MARGIN, margin_factors
from .measurement import Discrimination, Goal, from_factors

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
