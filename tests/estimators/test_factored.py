"""The pretty good measurement in factors, and the threads of long data."""

import threading

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from hqc_qiskit import HelstromClassifier, load_model, save_model
from hqc_qiskit.maths import solvers
from hqc_qiskit.maths.measurements import pretty_good
from hqc_qiskit.maths.measurements.measurement import Goal, WhitenedCoordinates, WhitenedOverlaps
from hqc_qiskit.maths.solvers import Solver
from hqc_qiskit.maths.states import PureStates
from hqc_qiskit.maths.threads import in_threads
from tests.oracle import blobs


def by_gram_matrix(train, y, test, n, priors):
    """The probabilities and the chance of success, from G^(−1/2) and G^(1/2)."""
    roots, classes = np.sqrt(priors[y] / np.bincount(y)[y]), np.eye(len(priors))[y]
    values, vectors = np.linalg.eigh((train.conj() @ train.T) ** n * np.outer(roots, roots))
    values, vectors = values[values > 1e-14], vectors[:, values > 1e-14]
    inverse_root, root = (vectors * values**power @ vectors.conj().T for power in (-0.5, 0.5))
    proba = np.abs(((test @ train.conj().T) ** n * roots) @ inverse_root.T) ** 2 @ classes
    proba += (1 - proba.sum(axis=1, keepdims=True)) / len(priors)
    return proba, np.trace(classes.T @ np.abs(root) ** 2 @ classes)


# (rows, features, copies), the solver, and the form of the outcomes.
FORMS = {
    "pivoted": ((150, 10, 4), "gram", WhitenedOverlaps),
    "unpivoted": ((300, 10, 4), "gram", WhitenedOverlaps),
    "low rank": ((300, 14, 2), "gram", WhitenedCoordinates),
    "rows": ((300, 14, 2), "symmetric", WhitenedCoordinates),
    "matrices": ((500, 14, 2), "symmetric", WhitenedCoordinates),
    "null space": ((90, 14, 2), "symmetric", WhitenedCoordinates),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_matches_the_gram_matrix_and_is_saved_as_it_is(form, tmp_path):
    (n_rows, n_features, n), solver, kind = FORMS[form]
    X, y, rows = blobs(n_rows, n_features, 3)
    priors = np.array([0.2, 0.3, 0.5])
    model = HelstromClassifier(n, solver=solver, priors=priors).fit(X, y)
    measurement = model._model.measurement
    assert type(measurement.outcomes) is kind
    expected, success = by_gram_matrix(model.encode(X), y, model.encode(rows), n, priors)
    proba = model.predict_proba(rows)
    assert_allclose(proba, expected, atol=1e-10)
    assert_allclose(model.predict_proba(rows[:1]), expected[:1], atol=1e-10)
    assert "product" not in vars(measurement.outcomes)
    assert_allclose(model.predict_proba(np.tile(rows, (100, 1)))[-10:], expected, atol=1e-10)
    assert "product" in vars(measurement.outcomes)
    assert_allclose(measurement.vectors, measurement.outcomes.product, atol=1e-9)
    assert model.success_probability_ == pytest.approx(success, abs=1e-10)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(rows), proba)
    assert loaded.success_probability_ == model.success_probability_
    assert model.fit(X[:30], y[:30]).success_probability_ != loaded.success_probability_


@pytest.mark.parametrize("form", FORMS)
def test_every_form_takes_complex_states(form):
    (n_rows, n_features, n), solver, kind = FORMS[form]
    states = np.random.default_rng(0).normal(size=(n_rows + 9, n_features + 1, 2)) @ [1, 1j]
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    train, test, y, priors = states[9:], states[:9], np.arange(n_rows) % 3, np.full(3, 1 / 3)
    ensemble = Solver(n, solver).solve(PureStates(train), np.eye(3)[y] / np.bincount(y)).ensemble
    result = pretty_good.fit_pretty_good(ensemble, Goal(priors))
    measurement = result.measurement
    assert type(measurement.outcomes) is kind
    expected, success = by_gram_matrix(train, y, test, n, priors)
    for each in (measurement, measurement.for_rows(10**6)):
        assert_allclose(each.decision_values(PureStates(test)) + 1 / 3, expected, atol=1e-10)
    assert_allclose(measurement.vectors, measurement.outcomes.product, atol=1e-9)
    assert result.success == pytest.approx(success, abs=1e-10)


@pytest.mark.parametrize("measurement", ["helstrom", "pretty-good"])
def test_states_in_their_given_order_match_pivoted_ones(measurement, monkeypatch):
    X, y, rows = blobs(300, 10)
    model = HelstromClassifier(4, measurement=measurement)
    with monkeypatch.context() as patch:
        patch.setattr(solvers, "pivoted_cholesky", None)
        proba, bound = model.fit(X, y).predict_proba(rows), model.helstrom_bound_
    monkeypatch.setattr(solvers, "_FEWEST_UNPIVOTED", 1000)
    assert_allclose(model.fit(X, y).predict_proba(rows), proba, atol=1e-10)
    assert model.helstrom_bound_ == pytest.approx(bound, abs=1e-12)


@pytest.mark.parametrize("names", [[7, 0, 3], [-1, 2, 5], [10**12, 1, 4], np.int8([2, 9, 4])])
def test_whole_numbers_as_labels_keep_their_values_and_type(names):
    X, y, rows = blobs(30, 2, 3)
    names = np.asarray(names)
    predicted = HelstromClassifier(2).fit(X, names[y]).predict(rows)
    assert_array_equal(predicted, names[HelstromClassifier(2).fit(X, y).predict(rows)], strict=True)


def precise_decision(train, y, test, n):
    """The two-class decision value in 50 digits."""
    with mpmath.workdps(50):
        roots = [1 / mpmath.sqrt(2 * int((y == c).sum())) for c in y]

        def kernel(rows):
            return mpmath.matrix(
                [
                    [mpmath.fdot(a, b) ** n * w for b, w in zip(train, roots, strict=True)]
                    for a in rows
                ]
            )

        values, vectors = mpmath.eigsy(mpmath.diag(roots) * kernel(train))
        gains = mpmath.diag([v**-0.5 if v > 1e-14 else 0 for v in values])
        amplitudes = (kernel(test) * vectors * gains * vectors.T).tolist()
        return [mpmath.fdot([a**2 for a in row], (2 * y - 1).tolist()) for row in amplitudes]


@pytest.mark.parametrize("solver", ["symmetric", "gram"])
@pytest.mark.parametrize("size", [1, 1e2, 1e5])
def test_factors_of_nearly_parallel_states_match_mpmath(size, solver, monkeypatch):
    monkeypatch.setattr(pretty_good, "_FEWEST_FACTORED", 2)
    X, y, rows = blobs(18, 3)
    X, rows = ((table + 4) * [size, 1, 0.1 * size] for table in (X, rows))
    model = HelstromClassifier(3, standardize=False, measurement="pretty-good", solver=solver)
    model.fit(X, y)
    expected = np.array(precise_decision(model.encode(X), y, model.encode(rows), 3), dtype=float)
    assert_allclose(model.decision_function(rows), expected, rtol=1e-4, atol=1e-9)


def test_signs_survive_underflow_in_factors():
    X, y, rows = blobs(300, 40, 3)
    model = HelstromClassifier(100_000).fit(X, y)
    assert isinstance(model._model.measurement.outcomes, WhitenedOverlaps)
    nearest = np.abs(model.encode(rows) @ model.encode(X).T).argmax(axis=1)
    assert_array_equal(model.predict(rows), y[nearest])


@pytest.mark.parametrize("weighted", [False, True])
def test_threads_change_no_result(weighted):
    X, y, _ = blobs(60_000, 8, 3)
    weights = np.random.default_rng(0).uniform(size=len(y)) if weighted else None
    results = []
    for count in (1, 2):
        with threadpool_limits(count):
            results.append(HelstromClassifier(3).fit(X, y, weights).predict_proba(X))
    assert_allclose(*results, atol=1e-9)


def test_workers_keep_the_order_and_give_blas_its_threads_back():
    def blas_threads():
        return max(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")

    def work(block):
        return 1 / block, threading.current_thread(), blas_threads()

    with threadpool_limits(2):
        values, threads, counts = zip(*in_threads(work, range(1, 9), list), strict=True)
        assert values == tuple(1 / block for block in range(1, 9))
        assert threading.current_thread() not in threads
        assert set(counts) == {1}
        with pytest.raises(ZeroDivisionError):
            in_threads(work, range(9), list)
        assert blas_threads() == 2
