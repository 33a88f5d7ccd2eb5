"""Simulation at sizes where no matrix on all qubits fits."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit_aer import AerSimulator, noise
from sklearn.datasets import load_digits

import hqc_qiskit as hq
from hqc_qiskit.circuits.aer import Template
from hqc_qiskit.maths.bases import SymmetricBasis
from hqc_qiskit.maths.states import MixedStates
from tests.oracle import blobs
from tests.quantum_oracle import random_states

BEFORE_MEASURING = ["training", "preparation"]


def simulated(n, **params):
    return hq.AerHelstromClassifier(n, **{"shots": None, "random_state": 0} | params)


@pytest.mark.parametrize(
    ("shape", "n", "params"),
    [
        ((80, 30), 4, {}),
        ((60, 100), 4, {"null_space": "positive"}),
        ((50, 60), 32, {}),
        ((300, 2), 12, {}),
        ((90, 13, 3), 4, {}),
        ((40, 20), 4, {"measurement": "margin"}),
    ],
)
def test_ideal_gates_match_the_exact_path_at_any_size(shape, n, params):
    X, y, rows = blobs(*shape)
    model, exact = simulated(n, **params).fit(X, y), hq.HelstromClassifier(n, **params).fit(X, y)
    assert model.n_qubits_ > 13
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), rtol=0, atol=1e-8)
    assert_array_equal(model.predict(rows), exact.predict(rows))
    assert model.helstrom_bound_ == pytest.approx(exact.helstrom_bound_, abs=1e-7)
    for method in (model.centroids, model.effects):
        with pytest.raises(MemoryError, match="dense matrices"):
            method()
    with pytest.raises(ValueError, match=r"short circuit.*the limit is"):
        model.circuit(rows[0])
    assert model.state_circuit(rows[0]).num_qubits == model.n_qubits_


def test_digits_at_four_copies():
    X, y = load_digits(return_X_y=True)
    model, exact = simulated(4), hq.HelstromClassifier(4)
    assert_allclose(*(m.fit(X[:300], y[:300]).predict_proba(X[-50:]) for m in (model, exact)))


@pytest.mark.parametrize(
    ("n_features", "method", "words"),
    [(63, "density_matrix", "density matrices"), (64, "statevector", "state vectors")],
)
def test_every_row_runs_in_aer_by_the_method_that_is_named(n_features, method, words, monkeypatch):
    run, seen = AerSimulator.run, []

    def spy(self, circuit, binds, **options):
        seen.append((options["method"], len(next(iter(binds[0].values())))))
        return run(self, circuit, binds, **options)

    monkeypatch.setattr(AerSimulator, "run", spy)
    X, y, rows = blobs(12, n_features)
    model = simulated(4).fit(X, y)
    model.predict(rows)
    assert seen == [(method, 12), ("statevector", 10)]
    assert model.training_ == f"{words} on ideal Aer"


def test_a_register_that_is_not_pure_is_an_error(monkeypatch):
    run = Template.states
    monkeypatch.setattr(Template, "states", lambda *a, **k: 0.999 * run(*a, **k) + np.eye(4) / 4e3)
    with pytest.raises(hq.SimulationError, match="from one pure state"):
        simulated(2).fit(*blobs(10, 3)[:2])


@pytest.mark.parametrize(("levels", "n"), [(2, 1), (2, 2), (2, 6), (3, 4), (5, 3)])
def test_the_symmetric_power_is_the_compressed_tensor_product(levels, n):
    registers = tuple(random_states(7, levels, rank=2, seed=seed)[0] for seed in range(n))
    basis, rng = SymmetricBasis(levels, n), np.random.default_rng(0)
    isometry = basis.isometry(levels)
    parts = np.array(
        [isometry.T @ reduce(np.kron, row) @ isometry for row in zip(*registers, strict=True)]
    )
    weights, operators = rng.random((7, 2)), random_states(3, basis.size, rank=2)[0]
    states = MixedStates(registers)
    assert_allclose(
        basis.means(states, weights), np.einsum("rc,rij->cij", weights, parts), atol=1e-13
    )
    expected = np.einsum("cij,rji->rc", operators, parts).real
    assert_allclose(basis.expectations(states, operators), expected, atol=1e-13)


@pytest.mark.parametrize("source", ["model", "backend"])
@pytest.mark.parametrize(("n", "n_classes"), [(2, 2), (4, 2), (3, 3)])
def test_noisy_registers_match_dense_tensor_powers(n, n_classes, source):
    X, y, rows = blobs(15, 2, n_classes)
    noisy = hq.depolarizing_noise(0.03) if source == "model" else hq.fake_backend("guadalupe")
    model = simulated(n, device=hq.Device(noisy, noisy_stages=BEFORE_MEASURING)).fit(X, y)
    assert_allclose(
        model.predict_proba(rows[:2]),
        model.vote_probabilities(rows[:2], execution="joint"),
        atol=1e-9,
    )
    isometry, centroids = SymmetricBasis(3, n).isometry(4), model.centroids()
    inside = isometry.T @ centroids.real @ isometry
    effects = isometry.T @ model.effects() @ isometry
    if n_classes == 2:
        values, vectors = np.linalg.eigh(inside[1] - inside[0])
        assert_allclose(effects[1], (vectors * (values > 0)) @ vectors.T, atol=1e-8)
        assert model.helstrom_bound_ == pytest.approx(hq.helstrom_bound(*centroids), abs=1e-12)
    success = np.einsum("cij,cji->", model.effects(), centroids).real / n_classes
    assert model.success_probability_ == pytest.approx(success, abs=1e-12)
    own = model.predict_proba(X)
    assert np.mean([own[y == c, c].mean() for c in range(n_classes)]) == pytest.approx(success)


def test_many_noisy_copies_in_closed_form_and_from_a_file(tmp_path):
    X, y, rows = blobs(30, 1)
    # Noise that only shrinks the state keeps a weight in the symmetric subspace that is known.
    shrinking = noise.NoiseModel()
    shrinking.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 1), "ry")
    device = hq.Device(shrinking, noisy_stages=BEFORE_MEASURING)
    model = simulated(24, device=device, null_space="positive").fit(X, y)
    split = simulated(24, device=device).fit(X, y)
    outside = 1 - sum(0.95**k * 0.05 ** (24 - k) for k in range(25))
    assert_allclose((model.predict_proba(rows) - split.predict_proba(rows))[:, 1], outside / 2)
    hq.save_model(split, tmp_path / "model")
    loaded = hq.load_model(tmp_path / "model", device=device)
    assert_allclose(loaded.predict_proba(rows), split.predict_proba(rows), atol=1e-12)
    assert loaded.helstrom_bound_ == pytest.approx(split.success_probability_)


@pytest.mark.parametrize(
    ("n", "params", "error", "advice"),
    [
        (12, {}, MemoryError, r"At most 6 copies fit.*noisy_stages=\['training', 'preparation'\]"),
        (44, {"stages": BEFORE_MEASURING}, ValueError, "1,035 symmetric.*At most 43 copies fit"),
        (12, {"stages": BEFORE_MEASURING, "fit_shots": 99}, MemoryError, "At most 5 copies fit"),
    ],
)
def test_a_refusal_says_what_would_fit(n, params, error, advice, monkeypatch):
    monkeypatch.setenv("HQC_QISKIT_MEMORY_GB", "12")
    monkeypatch.setattr(AerSimulator, "run", None)
    stages = params.get("stages", [*BEFORE_MEASURING, "measurement"])
    device = hq.Device(hq.depolarizing_noise(0.01), noisy_stages=stages)
    with pytest.raises(error, match=advice):
        simulated(n, device=device, fit_shots=params.get("fit_shots")).fit(*blobs(10, 2)[:2])
