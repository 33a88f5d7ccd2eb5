from functools import reduce

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, random_density_matrix, random_statevector
from sklearn.base import clone

import hqc_qiskit as hq
from hqc_qiskit.maths.measurements import ridge
from tests.oracle import Oracle, blobs, ridge_effects


def exact(n_copies=2, **params):
    return hq.HelstromClassifier(n_copies, measurement="ridge", **params)


def simulated(n_copies=2, **params):
    return hq.AerHelstromClassifier(n_copies, measurement="ridge", shots=None, **params)


def powers(states, n_copies):
    matrices = [s if s.ndim == 2 else np.outer(s, s.conj()) for s in map(np.asarray, states)]
    return np.array([reduce(np.kron, [rho] * n_copies) for rho in matrices])


def chances(effects, matrices):
    return np.einsum("cij,rji->rc", effects, matrices).real


@pytest.mark.parametrize("solver", ["gram", "symmetric"])
@pytest.mark.parametrize("seed", range(6))
def test_it_is_the_regression_of_the_class_indicators(seed, solver):
    rng = np.random.default_rng(seed)
    n_classes, n_copies, alpha = 2 + seed % 3, 1 + seed % 2, 10.0 ** rng.integers(-5, 0)
    X, y, new = blobs(int(rng.integers(10, 50)), 2, n_classes, seed)
    X[1], weights, priors = X[0], rng.uniform(0.5, 3, len(y)), rng.dirichlet([5] * n_classes)
    states = Oracle(X, y, n_copies, weights=weights).states
    effects = ridge_effects(powers(states(X), 1), y, alpha, priors, weights)
    model = exact(n_copies, alpha=alpha, priors=priors, solver=solver).fit(X, y, weights)
    assert_allclose(model.predict_proba(new), chances(effects, powers(states(new), 1)), atol=1e-8)
    assert_allclose(model.effects(), effects, atol=1e-8)
    hits = chances(effects, powers(states(X), 1))[np.arange(len(y)), y]
    success = priors @ (np.bincount(y, weights * hits) / np.bincount(y, weights))
    assert model.success_probability_ == pytest.approx(success)
    assert model.success_probability_ <= model.helstrom_bound_ + 1e-9


@pytest.mark.parametrize("make", [exact, simulated])
@pytest.mark.parametrize("rows", ["vectors", "matrices", "map"])
def test_states_and_feature_maps(make, rows, tmp_path):
    y, encoding = np.arange(12) % 3, "precomputed"
    draw = random_density_matrix if rows == "matrices" else random_statevector
    X = states = [draw(2, seed=seed) for seed in range(12)]
    if rows == "map":
        encoding, X = zz_feature_map(2), blobs(12, 2)[0]
        states = [Statevector(encoding.assign_parameters(row)) for row in X]
    matrices = powers(states, 2)
    expected = chances(ridge_effects(matrices[:9], y[:9], 0.01), matrices)
    model = make(encoding=encoding, alpha=0.01).fit(X[:9], y[:9])
    assert_allclose(model.predict_proba(X), expected, atol=1e-8)
    hq.save_model(model, tmp_path / "model")
    assert_array_equal(hq.load_model(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("kind", ["complex", "real", "orthogonal"])
def test_the_iteration_for_large_matrices_finds_the_same_scale(kind, n_classes, monkeypatch):
    monkeypatch.setattr(ridge, "_LARGEST_DENSE", 0)
    rng, y = np.random.default_rng(n_classes), np.arange(30) % n_classes
    X = rng.normal(size=(30, 4, 2)) @ [1, 1j if kind == "complex" else 0]
    X = np.eye(4)[np.arange(30) % 4] if kind == "orthogonal" else X / norm(X, axis=1)[:, None]
    model = exact(encoding="precomputed").fit(X, y)
    assert_allclose(model.effects(), ridge_effects(powers(X, 2), y, 1e-3), atol=1e-9)


def test_many_dimensions_stay_a_measurement():
    X, y, _ = blobs(300, 6, 3)
    least = np.linalg.eigvalsh(exact(3, encoding="amplitude").fit(X, y).effects()).min()
    assert least == pytest.approx(0, abs=1e-9)
    X, y, _ = blobs(250, 20)
    least = np.linalg.eigvalsh(exact(2).fit(X, y).effects()).min()
    assert least == pytest.approx(0, abs=1e-9)


def test_a_large_ridge_gives_helstroms_observable():
    X, y, _ = blobs(40, 2)
    model = exact(alpha=1e6).fit(X, y)
    slope = np.polyfit(model.observable().ravel(), (model.effects()[1] - np.eye(9) / 2).ravel(), 1)
    off_diagonal = ~np.eye(9, dtype=bool)
    ratios = model.effects()[1][off_diagonal] / model.observable()[off_diagonal]
    assert slope[0] > 0
    assert_allclose(ratios, ratios[0], rtol=1e-3)


def test_a_cut_rank_comes_close_and_says_what_it_left_out():
    X, y, new = blobs(400, 3)
    whole, cut = exact(4).fit(X, y), exact(4, max_rank=120, random_state=0).fit(X, y)
    assert (cut.rank_, whole.discarded_weight_.max()) == (120, 0)
    assert 0 < cut.discarded_weight_.max() < 0.01
    assert np.corrcoef(cut.decision_function(new), whole.decision_function(new))[0, 1] > 0.99


def test_rows_without_signal_get_an_even_split():
    model = exact().fit(np.ones((6, 2)), np.arange(6) % 2)
    assert_array_equal(model.predict_proba([[1, 1], [0, 3]]), 0.5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"synthesis": "short", "priors": [0.3, 0.7]},
        {"synthesis": "generic", "standardize": "common", "n_copies": 1},
        {"device": hq.depolarizing_noise(0.01), "n_copies": 1},
        {"n_copies": 40, "alpha": 1e-7},
    ],
)
def test_the_cross_check_passes(params):
    X, y, new = blobs(40, 2)
    model = simulated(random_state=0).set_params(shots=256, **params)
    assert hq.cross_check(model, X * [1, 30], y, new).failures == ()


def test_the_common_scale_keeps_relative_sizes():
    X, y, _ = blobs(40, 3)
    X, y = X * [1, 10, 0] + 5, np.arange(40) % 2
    states = exact(standardize="common", encoding="amplitude").fit(X, y).encode(X)
    centred = X - X.mean(axis=0)
    expected = centred / (2 * np.sqrt(np.square(centred).sum(axis=1).mean()))
    assert_allclose(states[:, :-1] / states[:, -1:], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [({"alpha": 0}, "alpha must"), ({"fit_shots": 9}, "every row"), ({"max_gates": 1}, "margin")],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        clone(simulated(**params)).fit(*blobs(20, 2)[:2])
