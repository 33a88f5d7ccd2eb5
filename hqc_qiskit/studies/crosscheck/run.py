"""Fit both paths, run the checks, and gather the report."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ...circuits.training.centroids import MOST_QUBITS_FOR_BOUND
from ...estimators.simulated import AerHelstromClassifier
from ...estimators.validation import draw_seed, for_host
from ...maths.shots import flip_probability
from ...progress import shown, step
from ..twins import accuracy, class_indices, contrast, exact_twin, split_pipeline
from . import exact, shots, simulated
from .exact import exact_conditioning
from .report import Budget, CrossCheckReport, Departure
from .shots import without_random_votes
from .simulated import LARGEST_DENSE, distance_from_exact, joint_rows, projector_difference
from .trial import Finding, Trial, Watched

# --------------------------------------------------------------------------------------------------
# The checks. A new one is a function, a row here, and a field and a line of the report.

# By the report's field. A check that does not apply, or would take too long, gives None.
CHECKS: dict[str, Callable[[Trial], Finding | None]] = {
    "encoding_error": exact.encoding_error,
    "success_error": exact.success_error,
    "formula_error": exact.formula_error,
    "centroid_distance": simulated.centroid_distance,
    "bound_difference": simulated.bound_difference,
    "max_probability_difference": simulated.max_probability_difference,
    "training_difference": simulated.training_difference,
    "tomography_error": simulated.tomography_error,
    "silent_difference": simulated.silent_difference,
    "published_difference": simulated.published_difference,
    "two_qubit_gates": simulated.two_qubit_gates,
    "joint_probability_difference": simulated.joint_probability_difference,
    "joint_counts_p_value": shots.joint_counts_p_value,
    "counts_p_value": shots.counts_p_value_of,
    "misspent_rows": shots.misspent_rows,
    "output_difference": shots.output_difference,
}
# A verdict without these would mean nothing. Others give way to the memory limit.
ESSENTIAL = ("bound_difference", "max_probability_difference", "output_difference")


# --------------------------------------------------------------------------------------------------
# What a budget of gates, noise and shots each cost. None of it is a fault.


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


# --------------------------------------------------------------------------------------------------
# Fit both paths, run the checks, and gather the report.

Result = TypeVar("Result")


def _if_room(work: Callable[[Trial], Result], trial: Trial) -> Result | None:
    """What is refused for the memory limit does not run, and the report says so."""
    try:
        return work(trial)
    except MemoryError:
        return None


def _findings(trial: Trial) -> dict[str, Finding]:
    findings = {}
    with step("Cross-checking", len(CHECKS)) as progress:
        for done, (name, check) in enumerate(CHECKS.items(), 1):
            finding = check(trial) if name in ESSENTIAL else _if_room(check, trial)
            if finding is not None:
                findings[name] = finding
            progress.advance(done)
    return findings


def _report(trial: Trial, truth: np.ndarray | None) -> CrossCheckReport:
    model, exact, proba = trial.model, trial.exact, trial.answers.proba
    findings = _findings(trial)
    figures: dict[str, Any] = dict.fromkeys(CHECKS) | {k: f.value for k, f in findings.items()}
    budget, joint = budget_of(trial, truth), _if_room(joint_rows, trial)
    return CrossCheckReport(
        n_copies=int(model.n_copies),
        n_qubits=model.n_qubits_,
        shots=model.shots,
        training=model.training_,
        on_sampler=trial.on_sampler,
        n_test_rows=len(proba),
        n_joint_rows=len(joint.rows) if joint else 0,
        helstrom_bound=exact.helstrom_bound_ if trial.n_classes == 2 else None,
        success_probability=exact.success_probability_,
        projector_difference=_if_room(projector_difference, trial),
        label_agreement=label_agreement(proba, trial.exact_proba),
        expected_label_agreement=expected_label_agreement(trial),
        exact_balanced_accuracy=balanced_accuracy(trial.exact_proba, truth),
        simulated_balanced_accuracy=balanced_accuracy(proba, truth),
        departure=departure_of(trial, truth, budget),
        budget=budget,
        checks=tuple(findings),
        failures=tuple(name for name, finding in findings.items() if not finding.held),
        repeated=tuple(name for name, finding in findings.items() if finding.repeated),
        classes=exact.classes_,
        exact_proba=trial.exact_proba,
        simulated_proba=proba,
        estimator=model,
        **figures,
    )


def cross_check(
    estimator: AerHelstromClassifier | Pipeline,
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
) -> CrossCheckReport:
    """Fit a clone of `estimator` and its exact twin, and compare them on `X_test`, or else on X.

    The check passes if the two agree with ideal gates, if formulas that share no code with either
    agree too, if the gates that run make their measurement once their noise is off, and if
    `predict`, `predict_proba` and `decision_function` follow from counts that fit their
    probabilities. A correct run fails at most once in a million. What a device or `fit_shots`
    changes is reported as `.departure`, and the cost of `max_gates` as `.budget`.

    `estimator` may be a `Pipeline` that ends in an `AerHelstromClassifier`, whose `verbose` shows
    the progress. The balanced accuracies need `y_test` if `X_test` is given.

    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> cross_check(AerHelstromClassifier(2, random_state=0), X, y).passed
    True
    """
    if X_test is None and y_test is not None:
        raise ValueError("y_test was given without its rows, X_test.")
    last, X, X_test = split_pipeline(estimator, X, y, X_test)
    exact = exact_twin(last)
    if X_test is None:
        X_test, y_test = X, y
    rng = np.random.default_rng([draw_seed(last.random_state), 2])
    with shown(last.verbose), Watched(model := clone(last).fit(X, y)) as watched:
        trial = Trial(model, exact.fit(X, y), X, np.ravel(for_host(y)), X_test, watched, rng)
        n_rows = len(trial.exact_proba)
        truth = None if y_test is None else class_indices(exact.classes_, y_test, n_rows)
        return _report(trial, truth)
