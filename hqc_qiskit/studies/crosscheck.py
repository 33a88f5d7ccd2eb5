"""Simulated against exact HQC on the same data."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..circuits.devices.device import as_device
from ..estimators.exact import HelstromClassifier
from ..estimators.simulated import AerHelstromClassifier
from ..estimators.validation import draw_seed
from ..maths.bases.symmetric import SymmetricBasis
from ..maths.linalg import eigh, matmul
from ..maths.measurements.density import half_trace_norm
from ..maths.measurements.measurement import NULL_TOLERANCE
from ..maths.memory import row_blocks
from ..maths.states.products import register_qubits
from ..maths.statistics.goodness import counts_p_value
from ..maths.statistics.shots import flip_probability
from .report import FALSE_ALARM_RATE, TOLERANCE, CrossCheckReport, Departure
from .twins import accuracy, class_indices, exact_twin

_JOINT_ROWS = 8
# Aer draws shot by shot, so more would only cost time.
_MOST_JOINT_SHOTS = 2**14
_DEFAULT_SHOTS = 1024
# The rounding error in a centroid, in the spectral norm.
_ROUNDING = 2e-15


def _centroid_distance(centroids: np.ndarray, others: np.ndarray) -> float:
    return max(half_trace_norm(difference) for difference in centroids - others)


def _bound(model: HelstromClassifier | AerHelstromClassifier) -> float:
    return getattr(model, "helstrom_bound_", model.success_probability_)


def _projector_difference(effects: np.ndarray, others: np.ndarray, mean_state: np.ndarray) -> float:
    """The root-mean-square length of (E − E')Ψ over the training states, for the worst class."""
    squares = [np.vdot(gap, matmul(gap, mean_state)).real for gap in effects - others]
    return float(np.sqrt(max(0.0, *squares)))


def _conditioning(
    exact: HelstromClassifier, centroids: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in the null space, and how far a change of the centroids can move it.

    To first order, a change δ moves a probability by at most ‖δ‖ · ‖A⁻¹Ψ‖, where A is Λ or, for
    the pretty good measurement, the mean centroid. That matters only for rows unlike all training
    rows, with weight on eigenvalues near zero.
    """
    basis = SymmetricBasis(states.shape[1], int(exact.n_copies))
    isometry = basis.isometry(2 ** register_qubits(basis.levels))
    signs = [-1, 1] if exact.measurement_ == "helstrom" else 1
    operator = np.einsum("c,cij->ij", exact.priors_ * signs, centroids)
    values, vectors = eigh(matmul(matmul(isometry.T, operator), isometry))
    sizes = np.abs(values)
    gains = np.where(sizes > NULL_TOLERANCE / 2, np.maximum(sizes, NULL_TOLERANCE / 2) ** -2, 0)
    table = np.column_stack([sizes <= NULL_TOLERANCE, gains])
    sums = [
        matmul(np.square(matmul(basis.coordinates(states[rows])[0], vectors)), table)
        for rows in row_blocks(len(states), basis.size)
    ]
    null_weight, squared = np.vstack(sums).T
    return null_weight, np.sqrt(squared)


def cross_check(
    estimator: AerHelstromClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
) -> CrossCheckReport:
    """Fit a clone of `estimator` and its exact twin, and compare them on `X_test`, or else on X.

    The check passes if, with ideal gates, the centroids, the bound and the probabilities agree
    to 1e-9; if a few rows give the same probabilities in the joint circuit; and if the counts,
    Aer's own on those rows too, fit their probabilities. A correct run fails at most once in
    1,000. What a device or `fit_shots` changes is reported as `.departure`, and is no fault.

    The balanced accuracies need `y_test` if `X_test` is given.

    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> cross_check(AerHelstromClassifier(2, random_state=0), X, y).passed
    True
    """
    if X_test is None and y_test is not None:
        raise ValueError("y_test was given without its rows, X_test.")
    exact = exact_twin(estimator)
    model = clone(estimator).fit(X, y)
    exact.fit(X, y)
    if X_test is None:
        X_test, y_test = X, y
    exact_proba = exact.predict_proba(X_test)
    exact_labels, n_classes = exact_proba.argmax(axis=1), len(exact.classes_)
    truth = None if y_test is None else class_indices(exact.classes_, y_test, len(exact_proba))
    rng = np.random.default_rng([draw_seed(estimator.random_state), 2])

    def score(labels: np.ndarray) -> float | None:
        return None if truth is None else float(accuracy(labels, truth, balanced=True))

    ideal, device = model, as_device(model.device)
    if device or model.fit_shots is not None:
        ideal = clone(estimator).set_params(device=None, fit_shots=None, synthesis="auto").fit(X, y)
    ideal_proba = ideal.vote_probabilities(X_test)
    gaps = np.abs(ideal_proba - exact_proba).max(axis=1)
    centroids = exact.centroids(padded=True)
    null_weight, sensitivity = _conditioning(exact, centroids, exact.encode(X_test))

    # A sampler's probabilities are unknown, so there the ideal twin's counts are tested.
    tested = ideal if device and device.is_sampler else model
    chances = ideal_proba if tested is ideal else model.vote_probabilities(X_test)
    joint_shots = min(model.shots or _DEFAULT_SHOTS, _MOST_JOINT_SHOTS)
    rows = rng.choice(len(chances), min(len(chances), _JOINT_ROWS), replace=False)
    some = X_test.iloc[rows] if hasattr(X_test, "iloc") else np.asarray(X_test)[rows]
    joint_gap = np.abs(tested.vote_probabilities(some, execution="joint") - chances[rows]).max()

    def fit_of_counts(data: Any, expected: np.ndarray, shots: int, execution: str | None) -> float:
        counts = fixed.sample(data, shots=shots, random_state=rng, execution=execution).counts
        return counts_p_value(counts, expected, rng)

    # Stopped counts are not binomial, so the test takes a fixed number of shots.
    fixed = copy.copy(tested).set_params(confidence=None)
    figures: dict[str, Any] = {
        "centroid_distance": _centroid_distance(ideal.centroids(), centroids),
        "bound_difference": abs(_bound(ideal) - _bound(exact)),
        "max_probability_difference": float(gaps.max()),
        "joint_probability_difference": float(joint_gap),
        "joint_counts_p_value": fit_of_counts(some, chances[rows], joint_shots, "joint"),
        "counts_p_value": fit_of_counts(X_test, chances, model.shots, None)
        if model.shots and tested is model
        else None,
    }
    holds = {name: figures[name] <= TOLERANCE for name in list(figures)[:4]}
    holds["max_probability_difference"] = (gaps <= TOLERANCE + _ROUNDING * sensitivity).all()
    for name in ("joint_counts_p_value", "counts_p_value"):
        holds[name] = figures[name] is None or figures[name] > FALSE_ALARM_RATE / 2

    known = tested is model
    departure = None
    if ideal is not model:
        before_shots = (
            copy.copy(tested).set_params(shots=None, confidence=None).predict_proba(X_test)
        )
        departure = Departure(
            repr(device) if device else None,
            _centroid_distance(model.centroids(), centroids),
            _bound(model) - _bound(exact),
            float(np.abs(before_shots - exact_proba).max()) if known else None,
            float((chances.argmax(axis=1) == exact_labels).mean()) if known else None,
            score(chances.argmax(axis=1)) if known else None,
            float(null_weight.mean()),
        )
    expected = None
    if known and model.shots and n_classes == 2 and model.confidence is None:
        expected = float(1 - flip_probability(chances, model.shots, labels=exact_labels).mean())
    proba = model.predict_proba(X_test)
    return CrossCheckReport(
        n_copies=int(model.n_copies),
        n_qubits=model.n_qubits_,
        shots=model.shots,
        training=model.training_,
        on_sampler=not known,
        n_test_rows=len(proba),
        n_joint_rows=len(rows),
        helstrom_bound=getattr(exact, "helstrom_bound_", None),
        success_probability=exact.success_probability_,
        projector_difference=_projector_difference(
            ideal.effects(), exact.effects(padded=True), centroids.mean(axis=0)
        ),
        label_agreement=float((proba.argmax(axis=1) == exact_labels).mean()),
        expected_label_agreement=expected,
        exact_balanced_accuracy=score(exact_labels),
        simulated_balanced_accuracy=score(proba.argmax(axis=1)),
        departure=departure,
        failures=tuple(name for name, held in holds.items() if not held),
        classes=exact.classes_,
        exact_proba=exact_proba,
        simulated_proba=proba,
        estimator=model,
        **figures,
    )
