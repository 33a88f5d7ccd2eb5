"""A fault is planted in each stage from encoding to label, and the right check must fail."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit.quantum_info import random_density_matrix
from qiskit_aer.primitives import SamplerV2

import hqc_qiskit as hq
from hqc_qiskit.circuits import apparatus
from hqc_qiskit.circuits.preparation import Preparation
from hqc_qiskit.circuits.runners import sampler, simulated
from hqc_qiskit.circuits.synthesis import CompiledMeasurement
from hqc_qiskit.circuits.training import centroids
from hqc_qiskit.circuits.training import measurement as training
from hqc_qiskit.estimators import base, validation
from hqc_qiskit.estimators import simulated as running
from hqc_qiskit.estimators.base import EncodedClassifier, MeasuringClassifier
from hqc_qiskit.maths import encoding, stopping, tomography
from hqc_qiskit.maths.bases import GramBasis, SymmetricBasis
from hqc_qiskit.maths.measurements import margin, ridge
from hqc_qiskit.maths.measurements.kinds import Kind
from hqc_qiskit.maths.measurements.measurement import Measurement
from hqc_qiskit.studies.crosscheck import exact as exact_checks
from tests.oracle import blobs

X, Y, ROWS = blobs(60, 2)
THREE = blobs(60, 2, 3)[:2]
FAINT = hq.depolarizing_noise(1e-6)


def failures(data=(X, Y), **params):
    model = hq.AerHelstromClassifier(**{"n_copies": 2, "random_state": 0} | params)
    return set(hq.cross_check(model, *data).failures)


@pytest.fixture
def spoil(monkeypatch):
    """Pass what a function returns through `change`."""

    def plant(owner, name, change):
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kw: change(plain(*args, **kw)))

    return plant


def relabelled(measurement):
    return replace(measurement, labels=(measurement.labels + 1) % measurement.n_classes)


def swapped_table(compiled):
    return replace(compiled, class_weights=compiled.class_weights[:, ::-1])


@pytest.mark.parametrize("standardize", [True, False, "common", "whiten", "compress"])
def test_a_wrong_scale(spoil, standardize):
    spoil(base, "fit_encoder", lambda encoder: replace(encoder, gain=1.001 * encoder.gain))
    assert failures(standardize=standardize) == {"encoding_error"}


@pytest.mark.parametrize("name", encoding.ENCODINGS)
def test_a_wrong_encoding(monkeypatch, name):
    plain = encoding.ENCODINGS[name]
    monkeypatch.setitem(encoding.ENCODINGS, name, lambda x, s: plain(1.001 * x, 1.001**2 * s))
    assert failures(encoding=name) == {"encoding_error"}


def test_transposed_states(spoil):
    spoil(validation, "checked_states", np.conj)
    states = [random_density_matrix(2, seed=seed) for seed in range(10)]
    assert failures((states, Y[:10]), encoding="precomputed") == {"encoding_error"}


@pytest.mark.parametrize("n_copies", [2, 40])
def test_a_wrong_angle(spoil, n_copies):
    spoil(Preparation, "angles", lambda angles: angles + np.array([1e-6, 0, 0]))
    assert {"centroid_distance", "max_probability_difference"} <= failures(n_copies=n_copies)


@pytest.mark.parametrize("measurement", ["helstrom", "pretty-good", "margin"])
@pytest.mark.parametrize(("basis", "n_copies"), [(SymmetricBasis, 2), (GramBasis, 40)])
def test_wrong_shared_coordinates(monkeypatch, basis, n_copies, measurement):
    plain = basis.coordinates
    monkeypatch.setattr(basis, "coordinates", lambda own, rows: plain(own, 0.9999 * rows))
    assert "formula_error" in failures(n_copies=n_copies, measurement=measurement)


def test_ignored_priors(spoil):
    spoil(base.Recipe, "goal", lambda goal: goal._replace(priors=np.array([0.5, 0.5])))
    assert failures(priors=[0.49, 0.51]) == {"success_error", "formula_error"}


def test_an_ignored_null_space_rule(spoil):
    spoil(base.Recipe, "goal", lambda goal: goal._replace(null_space="split"))
    assert failures((X[:4], Y[:4], ROWS), null_space="positive") == {"formula_error"}


@pytest.mark.parametrize(
    ("data", "params"),
    [
        ((X, Y), {}),
        ((X, Y), {"n_copies": 40}),
        (THREE, {}),
        (THREE, {"measurement": "margin"}),
    ],
)
def test_swapped_labels_in_the_shared_measurement(spoil, data, params):
    spoil(Kind, "fit", lambda found: replace(found, measurement=relabelled(found.measurement)))
    assert failures(data, **params) == {"success_error", "formula_error"}


def test_a_shared_fault_shows_in_a_sample_of_a_large_problem(monkeypatch, spoil):
    monkeypatch.setattr(exact_checks, "_LARGEST_SIDE", 20)
    assert not failures(n_copies=8)
    spoil(Kind, "fit", lambda found: replace(found, measurement=relabelled(found.measurement)))
    assert "formula_error" in failures(n_copies=8)


@pytest.mark.parametrize("data", [(X, Y), THREE])
def test_a_margin_measurement_that_is_not_the_optimum(spoil, data):
    spoil(margin, "margin_ridge", lambda ridge: 1.01 * ridge)
    assert failures(data, measurement="margin") == {"formula_error"}


def test_wrong_shared_probabilities(spoil):
    spoil(Measurement, "decision_values", lambda decision_values: 0.9999 * decision_values)
    assert {"success_error", "formula_error"} <= failures()


@pytest.mark.parametrize("wrong", ["bound", "success"])
def test_a_wrong_simulated_bound(monkeypatch, wrong):
    def spoiled(*args):
        fit = plain(*args)
        setattr(fit, wrong, getattr(fit, wrong) + 1e-6)
        return fit

    plain = centroids.Fit.measured
    monkeypatch.setattr(centroids.Fit, "measured", spoiled)
    assert failures() == {"bound_difference"}


def test_a_small_fault_among_ill_conditioned_rows(spoil):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(60, 2)) * [1, 3e-4], np.arange(60) % 2, rng.normal(size=(40, 2))
    data = *data[:2], np.vstack([data[2], data[0][:5]])
    spoil(
        simulated.AerRunner,
        "decision_values",
        lambda decision_values: decision_values + np.array([-1e-6, 1e-6]),
    )
    assert "max_probability_difference" in failures(data, n_copies=3, standardize=False)


def test_wrong_noisy_centroids(monkeypatch):
    plain = centroids._centroids

    def spoiled(task, parts):
        noisy = task.registers.device is not None
        return plain(replace(task, weights=task.weights[:, ::-1]) if noisy else task, parts)

    monkeypatch.setattr(centroids, "_centroids", spoiled)
    assert failures(device=FAINT) == {"training_difference"}


def test_a_wrong_measurement_for_noisy_centroids(spoil):
    spoil(training, "_ensemble", lambda found: replace(found, centroids=found.centroids[::-1]))
    assert failures(device=FAINT) == {"training_difference"}


@pytest.mark.parametrize(
    "params",
    [
        {"fit_shots": 10**6},
        {"fit_shots": 100, "device": FAINT},
        {"fit_shots": 16, "device": SamplerV2(), "n_copies": 1, "shots": 16},
    ],
)
def test_a_corrupted_tomography_estimate(spoil, params):
    spoil(tomography, "estimate_centroid", lambda r: 0.999 * r + 0.001 * np.eye(len(r)) / len(r))
    assert failures(**params) == {"tomography_error"}


def test_flipped_bits_in_a_samplers_tomography(monkeypatch):
    plain = tomography.tally
    monkeypatch.setattr(tomography, "tally", lambda bases, strings: plain(bases, strings ^ 1))
    params = {"fit_shots": 4096, "device": SamplerV2(), "n_copies": 1, "shots": 16}
    assert failures((X[:, :1], Y), rescale=0.3, **params) == {"tomography_error"}


@pytest.mark.parametrize("device", [FAINT, SamplerV2()])
def test_a_swapped_vote_table(monkeypatch, device):
    plain = apparatus.SYNTHESES["auto"]
    spoiled = plain._replace(compile=lambda *args: swapped_table(plain.compile(*args)))
    monkeypatch.setitem(apparatus.SYNTHESES, "auto", spoiled)
    assert "silent_difference" in failures(device=device, shots=64)


def test_swapped_qubits_when_registers_are_joined(monkeypatch):
    permute = simulated.permute_qubits
    monkeypatch.setattr(simulated, "permute_qubits", lambda m, order: permute(m, order[::-1]))
    assert "max_probability_difference" in failures(synthesis="short")
    assert failures(device=FAINT) == {"joint_probability_difference", "joint_counts_p_value"}


def test_effects_that_are_not_the_budgeted_circuit(spoil):
    spoil(CompiledMeasurement, "achieved", relabelled)
    assert "published_difference" in failures(max_gates=3)


def test_a_success_that_is_not_the_budgeted_circuits(spoil):
    spoil(centroids.Fit, "success_of", lambda success: success + 1e-4)
    assert failures(max_gates=3) == {"published_difference"}


def test_an_exceeded_budget(monkeypatch):
    train = training.train_gates
    monkeypatch.setattr(training, "train_gates", lambda *a: train(*a[:2], a[2] + 1, *a[3:]))
    assert failures(max_gates=3) == {"two_qubit_gates"}


@pytest.mark.parametrize(
    ("execution", "moved", "failure"),
    [("joint", 8, "counts_p_value"), ("factored", 40, "joint_counts_p_value")],
)
def test_biased_shots(spoil, execution, moved, failure):
    spoil(simulated, "count_votes", lambda counts: counts + np.array([-moved, moved]))
    assert failure in failures(execution=execution, n_copies=1)


def test_misread_bits_from_a_sampler(spoil):
    spoil(sampler.SamplerCircuit, "all_outcomes", lambda strings: strings ^ 1)
    assert failures(device=SamplerV2(), shots=64, n_copies=1) == {"counts_p_value"}


@pytest.mark.parametrize("confidence", [None, 0.99])
def test_swapped_counts(spoil, confidence):
    spoil(running, "sample_until_settled", lambda counts: counts[:, ::-1])
    assert "output_difference" in failures(confidence=confidence)


def test_swapped_counts_in_later_rounds_only(monkeypatch):
    plain = simulated.AerRunner.shots_on

    def spoiled(*args):
        draw = plain(*args)
        return lambda rows, shots, spent: draw(rows, shots, spent)[:, :: -1 if spent else 1]

    monkeypatch.setattr(simulated.AerRunner, "shots_on", spoiled)
    assert failures(confidence=0.99) == {"counts_p_value"}


def test_stopping_too_soon(spoil):
    spoil(stopping, "stopping_level", lambda level: 0.1)
    assert failures(confidence=0.99) == {"misspent_rows"}


@pytest.mark.parametrize("params", [{}, {"shots": None}, {"device": SamplerV2(), "shots": 16}])
def test_negated_scores(spoil, params):
    spoil(running.RunningClassifier, "_scores", np.negative)
    assert failures(**params) == {"output_difference"}


@pytest.mark.parametrize("data", [(X, Y), THREE])
@pytest.mark.parametrize(
    ("owner", "method", "change"),
    [
        (MeasuringClassifier, "predict_proba", lambda proba: np.roll(proba, 1, axis=1)),
        (EncodedClassifier, "decision_function", np.negative),
        (EncodedClassifier, "predict", lambda labels: np.roll(labels, 1)),
    ],
)
def test_a_wrong_method(spoil, data, owner, method, change):
    spoil(owner, method, change)
    assert "output_difference" in failures(data)


@pytest.mark.parametrize(
    ("asked", "fitted"),
    [
        ({"n_components": 3}, {"n_components": 1}),
        ({"standardize": "whiten"}, {"standardize": True}),
        ({"standardize": "compress"}, {"standardize": True}),
        ({"measurement": "margin"}, {"measurement": "helstrom"}),
    ],
)
def test_a_parameter_that_is_ignored(spoil, asked, fitted):
    spoil(base.Recipe, "of", lambda made: replace(made, **fitted))
    assert failures(blobs(60, 5)[:2], n_copies=1, **asked) & {"encoding_error", "formula_error"}


@pytest.mark.parametrize("standardize", [True, False, "common", "whiten", "compress"])
def test_the_least_principal_directions(spoil, standardize):
    params = {"n_components": 3, "standardize": standardize, "rescale": [1, 2, 0.5, 1, 1]}
    assert not failures(blobs(60, 5)[:2], **params)
    spoil(encoding, "eigh", lambda axes: (axes[0][::-1], axes[1][:, ::-1]))
    assert "encoding_error" in failures(blobs(60, 5)[:2], **params)


@pytest.mark.parametrize("name", ["largest_scale", "solve_shifted"])
def test_a_wrong_ridge_measurement(spoil, name):
    spoil(ridge, name, lambda value: np.abs(value) ** 1.001 * np.sign(value) - 1e-3)
    assert "formula_error" in failures(measurement="ridge")
