"""What a budget of gates, noise and shots each cost. None of it is a fault."""

import numpy as np

from ...circuits.training.centroids import MOST_QUBITS_FOR_BOUND
from ...maths.statistics.shots import flip_probability
from ..contrast import contrast
from ..report import Budget, Departure
from ..twins import accuracy
from .agreement import LARGEST_DENSE, distance_from_exact
from .outputs import without_random_votes
from .rounding import exact_conditioning
from .trial import Trial


def balanced_accuracy(proba: np.ndarray | None, truth: np.ndarray | None) -> float | None:
    if proba is None or truth is None:
        return None
    return float(accuracy(proba.argmax(axis=1), truth, balanced=True))


def label_agreement(proba: np.ndarray, other: np.ndarray) -> float:
    return float((proba.argmax(axis=1) == other.argmax(axis=1)).mean())


def _noiseless_success(trial: Trial) -> float:
    """The chance of success of the model's own measurement, on the exact centroids."""
    measurement = trial.apparatus.on_qubits()
    centroids = trial.exact._model.centroids.within(measurement.basis)
    return measurement.success(centroids, trial.exact.priors_)


def budget_of(trial: Trial, truth: np.ndarray | None) -> Budget | None:
    """The circuit that runs, without noise or shots, against the exact measurement."""
    if trial.model.max_gates is None:
        return None
    proba = trial.noiseless_proba
    return Budget(
        int(trial.model.max_gates),
        _noiseless_success(trial) - trial.exact.success_probability_,
        float(np.abs(proba - trial.exact_proba).max()),
        label_agreement(proba, trial.exact_proba),
        balanced_accuracy(proba, truth),
    )


def _bound_change(trial: Trial, budget: Budget | None) -> float:
    """The change of the bound where that is quick to find, and else of the chance of success."""
    model, exact = trial.model, trial.exact
    slow = LARGEST_DENSE < 2**model.n_qubits_ <= 2**MOST_QUBITS_FOR_BOUND
    if trial.n_classes == 2 and model.fit_shots is None and not slow:
        return model.helstrom_bound_ - exact.helstrom_bound_
    change = model.success_probability_ - exact.success_probability_
    return change - (budget.success_change if budget else 0)


def departure_of(trial: Trial, truth: np.ndarray | None, budget: Budget | None) -> Departure | None:
    """What a device or `fit_shots` changed: from the exact results, or from the budget's."""
    if not trial.departs:
        return None
    device, chances = trial.apparatus.registers.device, trial.chances
    before = trial.noiseless_proba if budget else trial.exact_proba
    change = None
    if chances is not None:
        proba = without_random_votes(chances, trial.model._model.runner.dilution)
        change = float(np.abs(proba - before).max())
    return Departure(
        repr(device) if device else None,
        distance_from_exact(trial, trial.model),
        _bound_change(trial, budget),
        change,
        None if chances is None else label_agreement(chances, before),
        balanced_accuracy(chances, truth),
        float(exact_conditioning(trial).null_weight.mean()),
        contrast(trial.answers.proba if chances is None else chances, before),
    )


def expected_label_agreement(trial: Trial) -> float | None:
    model = trial.model
    if trial.chances is None or model.shots is None or model.confidence is not None:
        return None
    labels = trial.exact_proba.argmax(axis=1)
    return float(1 - flip_probability(trial.chances, model.shots, labels=labels).mean())
