"""`max_gates` and the margin measurement, through the estimators."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.quantum_info import Statevector
from qiskit_aer import noise
from sklearn.datasets import make_blobs

import hqc_qiskit as hq
from tests.oracle import Oracle, blobs

LIMA = hq.fake_backend("lima")


def simulated(n=1, **params):
    return hq.AerHelstromClassifier(n, **{"shots": None, "random_state": 0} | params)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_margin_measurement_is_valid_and_its_exact_circuit_runs(n_classes):
    X, y, rows = blobs(40, 2, n_classes)
    exact = hq.HelstromClassifier(2, measurement="margin").fit(X, y)
    effects, oracle = exact.effects(), Oracle(X, y, 2)
    assert_allclose(effects.sum(axis=0), np.eye(9), atol=1e-12)
    assert np.linalg.eigvalsh(effects).min() > -1e-12
    oracle.effects = effects
    assert_allclose(exact.predict_proba(rows), oracle.proba(rows), atol=1e-12)
    success = np.einsum("cij,cji->", effects, oracle.centroids) / n_classes
    assert exact.success_probability_ == pytest.approx(success)
    assert success < exact.helstrom_bound_
    gram = hq.HelstromClassifier(2, measurement="margin", solver="gram").fit(X, y)
    for other in (gram, simulated(2, measurement="margin", synthesis="short").fit(X, y)):
        assert_allclose(other.predict_proba(rows), exact.predict_proba(rows), atol=1e-8)


@pytest.mark.parametrize("device", [None, LIMA], ids=["ideal", "lima"])
@pytest.mark.parametrize("measurement", ["auto", "pretty-good", "margin"])
@pytest.mark.parametrize(("shape", "n"), [((60, 3), 2), ((60, 7, 3), 1), ((60, 1, 5), 1)])
def test_effects_and_success_describe_the_circuit_within_its_budget(shape, n, measurement, device):
    X, y, rows = blobs(*shape)
    model = simulated(n, max_gates=3, measurement=measurement, device=device).fit(X, y)
    assert model.resources().measurement_two_qubit_gates <= 3
    state = Statevector(model.state_circuit(rows[0])).data
    outcomes = Statevector(model.circuit(rows[0]).remove_final_measurements(False)).probabilities()
    votes = outcomes @ model.compile_measurement().class_weights
    assert_allclose(np.einsum("i,cij,j->c", state.conj(), model.effects(), state), votes, atol=1e-9)
    if device is None:
        assert_allclose(model.predict_proba(rows)[0], votes, atol=1e-9)
    success = np.einsum("c,cij,cji->", model.priors_, model.effects(), model.centroids()).real
    chances = model.vote_probabilities(X)
    real = model.priors_ @ [chances[y == c, c].mean() for c in model.classes_]
    assert model.success_probability_ == pytest.approx(real if device else success, abs=1e-9)
    assert 1 / len(model.classes_) < success <= model.helstrom_bound_ + 1e-6


def test_an_exact_circuit_that_fits_is_used():
    X, y, rows = blobs(40, 2)
    exact = hq.HelstromClassifier(2).fit(X, y).predict_proba(rows)
    needed = simulated(2).fit(X, y).resources().measurement_two_qubit_gates
    ample, tight = (simulated(2, max_gates=budget).fit(X, y) for budget in (needed, needed - 1))
    assert (ample.resources().method, tight.resources().method) == ("fitted", "budget")
    assert_allclose(ample.predict_proba(rows), exact, atol=1e-9)


def test_a_budget_works_with_tomography():
    X, y, _ = blobs(60, 3)
    plain, estimated = (simulated(2, max_gates=6, fit_shots=s).fit(X, y) for s in (None, 10**6))
    assert estimated.success_probability_ == pytest.approx(plain.success_probability_, abs=0.02)


@pytest.mark.parametrize("fit_shots", [None, 50_000])
def test_the_refitted_table_undoes_a_shifted_boundary(fit_shots):
    X, y, _ = blobs(200, 1)
    lopsided = noise.NoiseModel()
    lopsided.add_all_qubit_readout_error([[1, 0], [0.5, 0.5]])
    params = {"measurement": "margin", "max_gates": 0}
    ideal = simulated(**params).fit(X, y)
    noisy = simulated(device=lopsided, fit_shots=fit_shots, **params).fit(X, y)
    assert ("counts from Aer" if fit_shots else "refitted on noisy Aer") in noisy.training_
    assert (noisy.predict(X) == ideal.predict(X)).mean() > 0.93


@pytest.mark.parametrize(
    ("sampler", "fit_shots", "words"),
    [
        (BackendSamplerV2(backend=LIMA), None, "noise model of the sampler's backend"),
        (BackendSamplerV2(backend=LIMA), 2000, "counts from the sampler"),
        (StatevectorSampler(), None, "the rows' ideal states$"),
    ],
)
def test_a_sampler_says_what_its_table_was_fitted_on(sampler, fit_shots, words):
    X, y, _ = blobs(30, 2)
    model = simulated(
        device=sampler, shots=64, fit_shots=fit_shots, measurement="margin", max_gates=2
    )
    assert re.search(words, model.fit(X, y).training_)


def test_tomography_cannot_give_the_exact_margin_measurement():
    with pytest.raises(ValueError, match="and max_gates"):
        simulated(measurement="margin", fit_shots=100).fit(*blobs(20, 2)[:2])


def test_the_default_margin_gives_up_none_of_many_classes():
    X, y = make_blobs(800, centers=40, n_features=3, cluster_std=0.3, random_state=0)
    assert (
        hq.HelstromClassifier(measurement="margin").fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        > 0.9
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_gives_up_no_class(seed):
    y = np.repeat(range(5), 30)
    centres = 15 * np.exp(2j * np.pi * y / 5)
    X = np.random.default_rng(0).normal(np.c_[centres.real, centres.imag])
    model = simulated(max_gates=8, random_state=seed).fit(X, y)
    assert model.resources().method == "budget"
    assert model.score(X, y) > 0.95
    exact = hq.HelstromClassifier().fit(X, y).success_probability_
    assert model.success_probability_ - 0.2 > 0.85 * (exact - 0.2)
