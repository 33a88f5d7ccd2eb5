"""Fit both paths, run the checks, and gather the report."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ...estimators.placement import for_host
from ...estimators.simulated import AerHelstromClassifier
from ...estimators.validation import draw_seed
from ...progress import shown, step
from ..report import CrossCheckReport
from ..twins import class_indices, exact_twin, split_pipeline
from . import costs
from .agreement import projector_difference
from .checks import CHECKS, ESSENTIAL
from .joint import joint_rows
from .trial import Finding, Trial
from .watching import Watched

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
    budget, joint = costs.budget_of(trial, truth), _if_room(joint_rows, trial)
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
        label_agreement=costs.label_agreement(proba, trial.exact_proba),
        expected_label_agreement=costs.expected_label_agreement(trial),
        exact_balanced_accuracy=costs.balanced_accuracy(trial.exact_proba, truth),
        simulated_balanced_accuracy=costs.balanced_accuracy(proba, truth),
        departure=costs.departure_of(trial, truth, budget),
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
