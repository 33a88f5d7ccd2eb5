import tracemalloc

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons
from threadpoolctl import threadpool_limits

from hqc_qiskit import HelstromClassifier, QuantumNearestMeanClassifier
from tests.oracle import CASES, Oracle, blobs

solvers = pytest.mark.parametrize("solver", ["symmetric", "gram"])


@solvers
@pytest.mark.parametrize("case", CASES)
def test_matches_the_tensor_power_oracle(case, solver):
    (X, y, rows), n, params = CASES[case]
    oracle = Oracle(X, y, n, **params)
    model = HelstromClassifier(n, solver=solver, **params).fit(X, y)
    assert_allclose(model.predict_proba(rows), oracle.proba(rows), rtol=0, atol=1e-9)
    assert_allclose(model.centroids(), oracle.centroids, atol=1e-12)
    assert_allclose(model.effects(), oracle.effects, atol=1e-7)
    assert model.success_probability_ == pytest.approx(oracle.success, abs=1e-9)
    if len(model.classes_) == 2:
        assert model.helstrom_bound_ == pytest.approx(oracle.bound, abs=1e-12)
        assert_allclose(model.observable(), oracle.observable, atol=1e-12)
    if model.measurement_ == "helstrom":
        assert_allclose(model.projectors(), oracle.projectors, atol=1e-7)
        assert_allclose(model.decision_function(rows), oracle.proba(rows) @ [-1, 1], atol=1e-9)


@solvers
@pytest.mark.parametrize("case", CASES)
def test_nearest_mean_matches_one_eigendecomposition_per_row(case, solver):
    (X, y, rows), n, params = CASES[case]
    params = {k: v for k, v in params.items() if k in ("encoding", "rescale", "standardize")}
    model = QuantumNearestMeanClassifier(n, solver=solver, **params).fit(X, y)
    expected = Oracle(X, y, n, **params).distances(rows)
    assert_allclose(model.distances(rows), expected, atol=1e-9)
    assert_array_equal(model.predict(rows), expected.argmin(axis=1))


def test_nearest_mean_is_at_distance_zero_from_a_class_of_one_row():
    X, y, _ = blobs(2, 3)
    distances = QuantumNearestMeanClassifier(2).fit(X, y).distances(X)
    assert_allclose(distances.diagonal(), 0, atol=1e-7)


@solvers
def test_weights_reach_scaling_priors_and_centroids(solver):
    X, y, rows = blobs(40, 2)
    X[10:20] = X[:10]
    weights = np.random.default_rng(1).uniform(0.1, 5, 40)
    model = HelstromClassifier(2, priors="empirical", solver=solver).fit(X, y, weights)
    expected = Oracle(X, y, 2, priors="empirical", weights=weights).proba(rows)
    assert_allclose(model.predict_proba(rows), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(2500, 2, 6), (1300, 12, 4)])
def test_gram_solver_in_several_blocks_matches_the_symmetric_one(shape):
    X, y, rows = blobs(*shape[:2])
    first, second = (
        HelstromClassifier(shape[2], solver=solver).fit(X, y).predict_proba(rows)
        for solver in ("gram", "symmetric")
    )
    assert_allclose(first, second, atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_properties_on_random_data(seed):
    rng = np.random.default_rng(seed)
    X, y, rows = blobs(rng.integers(5, 60), rng.integers(1, 6), seed=seed)
    model = HelstromClassifier(rng.integers(1, 5))
    proba = model.fit(X, y).predict_proba(rows)
    assert ((proba >= 0) & (proba <= 1)).all()
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(rows), proba.argmax(axis=1))
    assert_allclose(model.fit(X, 1 - y).predict_proba(rows), proba[:, ::-1], atol=1e-9)
    order = rng.permutation(len(X))
    assert_allclose(model.fit(X[order], y[order]).predict_proba(rows), proba, atol=1e-9)
    bounds = [HelstromClassifier(n).fit(X, y).helstrom_bound_ for n in (1, 2, 3, 5, 9, 40, 1000)]
    assert (np.diff(bounds) > -1e-10).all()


@pytest.mark.parametrize("n", [1, 2, 4, 20])
def test_a_row_far_out_gets_the_class_of_its_side(n):
    X = np.repeat([-1.0, 1.0], 30)[:, None] + np.random.default_rng(0).normal(0, 0.3, (60, 1))
    model = HelstromClassifier(n).fit(X, np.repeat([0, 1], 30))
    assert_array_equal(
        model.predict([[-1e300], [-50], [-6], [6], [50], [1e300]]), [0, 0, 0, 1, 1, 1]
    )


def precise_decision(model, X, y, rows):
    """The decision value from 60-digit arithmetic on the Gram matrix of raw rows."""
    with mpmath.workdps(60):

        def states(table):
            vectors = [[mpmath.mpf(float(v)) for v in x] for x in table]
            squares = [mpmath.fdot(x, x) for x in vectors]
            return [
                [2 * v / (s + 1) for v in x] + [(s - 1) / (s + 1)]
                for x, s in zip(vectors, squares, strict=True)
            ]

        def kernel(left):
            return mpmath.matrix(
                [[mpmath.fdot(a, b) ** model.n_copies for b in train] for a in left]
            )

        train = states(X)
        values, vectors = mpmath.eigsy(kernel(train))
        kept = [k for k in range(len(X)) if values[k] > 1e-45]
        to_basis = mpmath.matrix(
            [[vectors[i, k] / mpmath.sqrt(values[k]) for k in kept] for i in range(len(X))]
        )
        coordinates = kernel(train) * to_basis
        signed = mpmath.diag([mpmath.mpf(2 * int(c) - 1) / (2 * int((y == c).sum())) for c in y])
        values, vectors = mpmath.eigsy(coordinates.T * signed * coordinates)
        amplitudes = kernel(states(rows)) * to_basis * vectors
        signs = [mpmath.sign(v) * (abs(v) > 1e-14) for v in values]
        return [
            mpmath.fsum(s * amplitudes[i, k] ** 2 for k, s in enumerate(signs))
            for i in range(len(rows))
        ]


def assert_precise(X, y, n, solver):
    order = np.random.default_rng(0).permutation(len(X))
    train, rows = order[:30], X[order[30:45]]
    model = HelstromClassifier(n, standardize=False, solver=solver).fit(X[train], y[train])
    expected = np.array(precise_decision(model, X[train], y[train], rows), dtype=float)
    assert_allclose(model.decision_function(rows), expected, rtol=0, atol=1e-6)
    assert_array_equal(model.predict(rows), expected > 0)


@solvers
@pytest.mark.parametrize("size", [1e2, 1e5, 2e7])
def test_nearly_parallel_states_match_mpmath(size, solver):
    X, y, _ = blobs(45, 3)
    assert_precise((X + 4) * [size, 1, 0.1 * size], y, 3, solver)


@pytest.mark.parametrize(
    ("name", "n", "solver"),
    [
        ("analcatdata_aids", 1, "symmetric"),
        ("analcatdata_aids", 4, "symmetric"),
        ("analcatdata_aids", 4, "gram"),
        ("Hill_Valley_with_noise", 4, "gram"),
        ("Hill_Valley_without_noise", 1, "symmetric"),
        ("Hill_Valley_without_noise", 4, "gram"),
    ],
)
def test_raw_data_matches_mpmath(pmlb, name, n, solver):
    assert_precise(*pmlb(name), n, solver)


def test_signs_survive_underflow_at_a_thousand_copies():
    X, y, rows = blobs(20, 40)
    model = HelstromClassifier(1000, standardize=False).fit(X / 8, y)
    expected = precise_decision(model, X / 8, y, rows / 8)
    assert min(map(abs, expected)) < mpmath.mpf("1e-400")
    signs = [int(mpmath.sign(value)) for value in expected]
    assert len(set(signs)) == 2
    assert_array_equal(np.sign(model.decision_function(rows / 8)), signs)
    assert_array_equal(model.predict(rows / 8), np.greater(signs, 0))
    assert_array_equal(model.predict_proba(rows / 8).argmax(axis=1), np.greater(signs, 0))


@pytest.mark.parametrize("kind", [HelstromClassifier, QuantumNearestMeanClassifier])
def test_very_many_copies_pick_the_nearest_state(kind):
    X, y, rows = blobs(30, 30, 3)
    model = kind(100_000).fit(X, y)
    nearest = np.abs(model.encode(rows) @ model.encode(X).T).argmax(axis=1)
    assert_array_equal(model.predict(rows), y[nearest])


def test_symmetric_solver_does_not_overflow():
    X, y, _ = blobs(12, 1)
    first, second = (
        HelstromClassifier(1100, solver=solver).fit(X, y).predict_proba(X)
        for solver in ("gram", "symmetric")
    )
    assert_allclose(first, second, atol=1e-9)


@solvers
@pytest.mark.parametrize("encoding", ["stereographic", "amplitude", "informative"])
@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_extreme_features(size, encoding, solver):
    X, y, rows = blobs(30, 2)
    model = HelstromClassifier(2, encoding=encoding, solver=solver)
    expected = model.fit(X, y).predict_proba(rows)
    assert_allclose(model.fit(X * size, y).predict_proba(rows * size), expected, atol=1e-9)
    assert np.isfinite(model.predict_proba(rows / size)).all()
    model.set_params(standardize=False).fit(X * size, y)
    assert np.isfinite(model.predict_proba(rows * size)).all()
    assert_allclose(np.linalg.norm(model.encode(np.vstack([rows * size, [0, 0]])), axis=1), 1)


@solvers
def test_constant_features_count_for_nothing(solver):
    X, y, rows = blobs(30, 2)
    model = HelstromClassifier(2, solver=solver)
    expected = model.fit(X, y).predict_proba(rows)
    model.fit(np.c_[X, np.where(y, 0.1 + 0.2, 0.3)], y)
    assert_allclose(model.predict_proba(np.c_[rows, np.arange(10)]), expected, atol=1e-9)
    assert_allclose(model.fit(np.ones((30, 2)), y).predict_proba(rows), 0.5)


def test_max_rank_converges_and_reports_what_it_left_out():
    X, y = make_moons(1500, noise=0.2, random_state=0)
    exact = HelstromClassifier(12).fit(X, y)
    models = [HelstromClassifier(12, max_rank=r, random_state=0).fit(X, y) for r in (8, 30, 80)]
    assert [model.rank_ for model in models] == [8, 30, 80]
    assert (np.diff([m.discarded_weight_.sum() for m in [*models, exact]]) < 0).all()
    assert all(m.helstrom_bound_ <= exact.helstrom_bound_ + 1e-12 for m in models)
    errors = [np.abs(m.predict_proba(X) - exact.predict_proba(X)).mean() for m in models]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    ample = HelstromClassifier(12, max_rank=91, solver="gram").fit(X, y)
    assert_allclose(ample.predict_proba(X), exact.predict_proba(X), atol=1e-6)


def test_discarded_weight_is_the_trace_outside_the_basis():
    X, y, _ = blobs(50, 3)
    model = HelstromClassifier(2, max_rank=5, random_state=0).fit(X, y)
    outside = np.einsum("ij,cji->c", model.projectors().null, Oracle(X, y, 2).centroids)
    assert_allclose(model.discarded_weight_, outside, atol=1e-10)


def test_refuses_what_does_not_fit_and_max_rank_is_the_remedy(monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "0.05")
    X, y, _ = blobs(5000, 10)
    with pytest.raises(MemoryError, match=r"5,000 rows.*GB.*max_rank"):
        HelstromClassifier(8).fit(X, y)
    model = HelstromClassifier(8, max_rank=100, random_state=0).fit(X, y)
    assert model.score(X, y) > HelstromClassifier(2).fit(X, y).score(X, y) - 0.05
    with pytest.raises(MemoryError, match="214,358,881 rows"):
        model.centroids()
    assert HelstromClassifier(8).fit(X[y], y).rank_ == 2


def test_long_data_streams_in_blocks():
    X, y, _ = blobs(100_000, 8)
    tracemalloc.start()
    with threadpool_limits(2):
        HelstromClassifier(3).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    all_coordinates = 100_000 * 165 * 8
    assert peak < all_coordinates / 4


@solvers
def test_pretty_good_effects_stay_a_measurement_on_raw_data(solver):
    X, y, _ = blobs(40, 6, 3)
    model = HelstromClassifier(standardize=False, solver=solver)
    vectors = model.fit((X + 5) * np.logspace(0, 4, 6), y)._model.measurement.vectors
    assert_allclose((vectors @ vectors.T) @ vectors, vectors, rtol=0, atol=1e-12)


def test_many_classes():
    X, y = load_digits(return_X_y=True)
    model = HelstromClassifier(4).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.95
    with pytest.raises(ValueError, match="effects"):
        model.projectors()


@pytest.mark.parametrize(
    ("name", "n", "least"),
    [("banana", 100, 0.87), ("sonar", 1000, 0.75), ("vehicle", 4, 0.6), ("segmentation", 4, 0.85)],
)
def test_real_data(pmlb, name, n, least):
    X, y = pmlb(name)
    test = np.arange(len(X)) % 5 == 0
    assert HelstromClassifier(n).fit(X[~test], y[~test]).score(X[test], y[test]) > least
