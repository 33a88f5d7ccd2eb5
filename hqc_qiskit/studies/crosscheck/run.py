"""`cross_check`: the table of checks, what noise and a budget cost, and the report of both."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ...circuits.training.blocks import noiseless_chances
from ...circuits.training.centroids import MOST_QUBITS_FOR_BOUND
from ...estimators.internals import Internals
from ...estimators.simulated import AerHelstromClassifier
from ...estimators.validation import class_indices, draw_seed, for_host
from ...maths.shots import flip_probability
from ...progress import shown, step
from ..twins import accuracy, contrast, exact_twin, split_pipeline
from . import exact, shots, simulated
from .exact import exact_conditioning
from .pair import Finding, Pair
from .report import Budget, CrossCheckReport, Departure
from .shots import without_random_votes
from .simulated import LARGEST_DENSE, distance_from_exact, joint_rows, projector_difference

# A new check is a function, a row here, and a field and a line of the report.
# By the report's field. A check that does not apply, or would take too long, gives None.
CHECKS: dict[str, Callable[[Pair], Finding | None]] = {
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


def _noiseless_success(pair: Pair) -> float:
    """The chance of success of the model's own measurement, on the exact centroids."""
    if pair.in_blocks:
        chances = noiseless_chances(pair.apparatus.compiled, pair.states)
        return float(np.sum(chances * pair.shares * pair.exact.priors_))
    registers, exact = pair.apparatus.registers, pair.apparatus.measurement
    if pair.by_trajectories and exact:
        measurement = exact.within(registers.symmetric_basis)
    else:
        measurement = pair.apparatus.on_qubits()
    centroids = Internals(pair.exact).centroids.within(measurement.basis)
    return measurement.success(centroids, pair.exact.priors_)


def budget_of(pair: Pair, truth: np.ndarray | None) -> Budget | None:
    """The circuit that runs, without noise or shots, against the exact measurement."""
    if pair.model.max_gates is None:
        return None
    proba = pair.noiseless_proba
    return Budget(
        int(pair.model.max_gates),
        _noiseless_success(pair) - pair.exact.success_probability_,
        float(np.abs(proba - pair.exact_proba).max()),
        label_agreement(proba, pair.exact_proba),
        balanced_accuracy(proba, truth),
    )


def _bound_change(pair: Pair, budget: Budget | None) -> float:
    """The change of the bound where that is quick to find, and else of the chance of success."""
    model, exact = pair.model, pair.exact
    slow = pair.by_trajectories or LARGEST_DENSE < 2**model.n_qubits_ <= 2**MOST_QUBITS_FOR_BOUND
    if pair.n_classes == 2 and model.fit_shots is None and not slow:
        return model.helstrom_bound_ - exact.helstrom_bound_
    change = model.success_probability_ - exact.success_probability_
    return change - (budget.success_change if budget else 0)


def departure_of(pair: Pair, truth: np.ndarray | None, budget: Budget | None) -> Departure | None:
    """What a device or `fit_shots` changed: from the exact results, or from the budget's."""
    if not pair.departs:
        return None
    device, chances = pair.apparatus.registers.device, pair.chances
    before = pair.noiseless_proba if budget else pair.exact_proba
    change = None
    if chances is not None:
        proba = without_random_votes(chances, pair.runner.dilution)
        change = float(np.abs(proba - before).max())
    return Departure(
        repr(device) if device else None,
        distance_from_exact(pair, pair.model),
        _bound_change(pair, budget),
        change,
        None if chances is None else label_agreement(chances, before),
        balanced_accuracy(chances, truth),
        float(exact_conditioning(pair).null_weight.mean()),
        contrast(pair.proba if chances is None else chances, before),
    )


def expected_label_agreement(pair: Pair) -> float | None:
    model = pair.model
    if pair.chances is None or model.shots is None or model.confidence is not None:
        return None
    labels = pair.exact_proba.argmax(axis=1)
    return float(1 - flip_probability(pair.chances, model.shots, labels=labels).mean())


# --------------------------------------------------------------------------------------------------
# Fit both paths, run the checks, and gather the report.

Result = TypeVar("Result")


def _if_room(work: Callable[[Pair], Result], pair: Pair) -> Result | None:
    """What is refused for the memory limit does not run, and the report says so."""
    try:
        return work(pair)
    except MemoryError:
        return None


def _findings(pair: Pair) -> dict[str, Finding]:
    findings = {}
    with step("Cross-checking", len(CHECKS)) as progress:
        for done, (name, check) in enumerate(CHECKS.items(), 1):
            finding = check(pair) if name in ESSENTIAL else _if_room(check, pair)
            if finding is not None:
                findings[name] = finding
            progress.advance(done)
    return findings


def _report(pair: Pair, model: AerHelstromClassifier, truth: np.ndarray | None) -> CrossCheckReport:
    exact, proba = pair.exact, pair.proba
    findings = _findings(pair)
    figures: dict[str, Any] = dict.fromkeys(CHECKS) | {k: f.value for k, f in findings.items()}
    budget, joint = budget_of(pair, truth), _if_room(joint_rows, pair)
    return CrossCheckReport(
        n_copies=int(model.n_copies),
        n_qubits=model.n_qubits_,
        shots=model.shots,
        training=model.training_,
        on_sampler=pair.on_sampler,
        n_test_rows=len(proba),
        n_joint_rows=len(joint.rows) if joint else 0,
        helstrom_bound=exact.helstrom_bound_ if pair.n_classes == 2 else None,
        success_probability=exact.success_probability_,
        projector_difference=_if_room(projector_difference, pair),
        label_agreement=label_agreement(proba, pair.exact_proba),
        expected_label_agreement=expected_label_agreement(pair),
        exact_balanced_accuracy=balanced_accuracy(pair.exact_proba, truth),
        simulated_balanced_accuracy=balanced_accuracy(proba, truth),
        departure=departure_of(pair, truth, budget),
        budget=budget,
        checks=tuple(findings),
        failures=tuple(name for name, finding in findings.items() if not finding.held),
        repeated=tuple(name for name, finding in findings.items() if finding.repeated),
        classes=exact.classes_,
        exact_proba=pair.exact_proba,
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
    with shown(last.verbose):
        fitted = Internals(model := clone(last).fit(X, y))
        # Several checks ask about the same rows. The report gets the model without that memory.
        checked = fitted.with_runner(fitted.runner.remembering())
        pair = Pair(checked, exact.fit(X, y), X, np.ravel(for_host(y)), X_test, rng)
        n_rows = len(pair.exact_proba)
        truth = None if y_test is None else class_indices(exact.classes_, y_test, n_rows)
        return _report(pair, model, truth)
