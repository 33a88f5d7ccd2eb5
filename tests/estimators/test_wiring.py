"""Values that only come out right if each part hands the next one what it needs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.primitives import BitArray, DataBin, SamplerPubResult
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator
from qiskit.transpiler import InstructionProperties
from scipy.optimize import minimize
from scipy.special import softmax

import hqc_qiskit as hq
from tests.circuits.budget.plain import margin_loss
from tests.estimators.mock_sampler import MockSampler
from tests.oracle import blobs, margin_ridge, table_ridge

X, Y, ROWS = blobs(16, 2, seed=3)


def aer(train=X, y=Y, **params):
    return hq.AerHelstromClassifier(**{"shots": None, "random_state": 0} | params).fit(train, y)


@pytest.mark.parametrize("fit_shots", [None, 10**9])
@pytest.mark.parametrize("readout", ["ideal", "noisy", "mitigated"])
def test_the_trained_table_is_the_best_for_what_the_device_reads(readout, fit_shots):
    noise = None if readout == "ideal" else hq.depolarizing_noise(0, readout=0.2)
    device = noise and hq.Device(noise, mitigate_readout=readout == "mitigated")
    priors, margin = np.array([0.4, 0.6]), 0.03
    params = {"measurement": "margin", "margin": margin, "priors": priors, "max_gates": 1}
    model = aer(device=device, fit_shots=fit_shots, **params)
    compiled = model.compile_measurement()
    outcomes = np.abs(model.encode(X) @ Operator(compiled.circuit).data[:, :3].T) ** 2
    if readout == "noisy":
        outcomes = outcomes @ np.kron(*[[[0.8, 0.2], [0.2, 0.8]]] * 2)
    targets = np.eye(2)[Y] / np.bincount(Y) * priors
    ridge = table_ridge(targets, margin)
    best = minimize(
        lambda p: margin_loss(outcomes, np.column_stack([1 - p, p]), targets, margin, ridge),
        np.full(4, 0.5),
        bounds=[(0, 1)] * 4,
        tol=1e-14,
    ).x
    stretched = 0.5 + (best - 0.5) / np.abs(2 * best - 1).max()
    assert_allclose(compiled.class_weights[:, 1], stretched, atol=2e-3)


def test_gates_trained_on_centroids_give_each_outcome_to_its_likeliest_class():
    priors = np.array([0.85, 0.15])
    train = np.random.default_rng(0).permutation(X)
    model = aer(train, n_copies=2, priors=priors, max_gates=1)
    compiled = model.compile_measurement()
    gates = Operator(compiled.circuit).data
    joint = np.einsum("c,si,cij,sj->sc", priors, gates, model.centroids(), gates.conj()).real
    assert (joint * compiled.class_weights).sum() == pytest.approx(joint.max(axis=1).sum())


def test_equal_rows_that_are_read_apart_draw_their_own_shared_votes():
    model = aer(measurement="margin", max_gates=1)
    table = model.compile_measurement().class_weights
    shared = int(np.abs(table[:, 0] - 0.5).argmin())
    assert 0.05 < table[shared, 0] < 0.95
    [register] = model.pub(X[:1], shots=400).circuit.cregs

    def first_rows_votes(n_zeros):
        """The second row makes the results differ."""
        strings = np.array([[shared] * 400, [0] * n_zeros + [1] * (400 - n_zeros)], dtype=np.uint8)
        bits = BitArray(strings[..., None], len(register))
        result = SamplerPubResult(DataBin(**{register.name: bits}, shape=(2,)))
        return model.read(result).counts[0, 0]

    votes = [first_rows_votes(n_zeros) for n_zeros in range(40)]
    assert first_rows_votes(0) == votes[0]
    assert np.std(votes) == pytest.approx(np.sqrt(400 * table[shared].prod()), rel=0.4)


def backend_that_reads_in(*seconds):
    backend = GenericBackendV2(len(seconds), seed=1)
    for qubit, duration in enumerate(seconds):
        properties = InstructionProperties(duration, 0.0)
        backend.target.update_instruction_properties("measure", (qubit,), properties)
    return backend


def test_a_shot_lasts_until_its_slowest_qubit_is_read():
    quick, slow = (
        aer(device=backend_that_reads_in(seconds, seconds)).resources().duration
        for seconds in (1e-6, 5e-6)
    )
    assert slow - quick == pytest.approx(4e-6)


def test_a_qubit_decays_while_its_neighbour_starts_a_slow_readout():
    even, uneven = (
        aer(device=hq.Device(backend_that_reads_in(1e-6, seconds), qubits=[0, 1]), max_gates=0)
        for seconds in (1e-6, 1.0)
    )
    # After a second in wait, the first qubit is in |0⟩ whatever the row was.
    assert np.abs(even.predict_proba(X) - uneven.predict_proba(X)).max() > 0.1


@pytest.mark.parametrize("least", [1e-15, 8e-15, 1.3e-14, 3e-13])
@pytest.mark.parametrize("second", [1.0, 1e-18])
@pytest.mark.parametrize("size", [4, 120])
def test_only_eigenvalues_within_1e_14_of_zero_count_as_zero(size, second, least):
    """Each row has a direction of its own, and the first has the eigenvalue `least`."""
    states, y = np.eye(size), np.arange(size) % 2
    weights = np.ones(size)
    weights[:2] = least * (size - 2), second
    model = hq.HelstromClassifier(encoding="precomputed", measurement="pretty-good")
    model.fit(states, y, sample_weight=weights)
    assert model.predict_proba(states)[0, 0] == pytest.approx(1 if least > 1e-14 else 0.5)


def test_a_sampler_is_asked_again_after_a_change_of_confidence_alone():
    sampler = MockSampler()
    model = aer(device=sampler, shots=500, confidence=0.6)
    model.predict(X[:1])
    paid = sampler.bill
    model.set_params(confidence=None).predict(X[:1])
    assert sampler.bill == paid + 500


def test_calls_on_other_rows_draw_other_shots():
    model = aer(shots=10**6)
    first, second = (model.predict_proba([X[0], other])[0] for other in X[1:3])
    assert not np.array_equal(first, second)


def test_priors_skip_a_class_without_weight():
    train, y, _ = blobs(16, 2, 3)
    model = hq.HelstromClassifier(priors=[0.5, 0.1, 0.4]).fit(train, y, sample_weight=y > 0)
    assert_allclose(model.priors_, [0, 0.2, 0.8])


def test_the_margin_is_scaled_down_for_more_than_ten_classes():
    y = np.arange(40) % 20
    states = np.column_stack([np.cos(angles := 0.15 * y + 0.01 * np.arange(40)), np.sin(angles)])
    model = hq.HelstromClassifier(encoding="precomputed", measurement="margin", margin=0.1)
    effects, targets = model.fit(states, y).effects(), np.eye(20)[y] / 40

    # At the optimum, each class's gradient is the same Lagrange multiplier.
    chances = softmax(model.predict_proba(states) / 0.05, axis=1)
    gradients = np.einsum("ic,ia,ib->cab", chances / 40 - targets, states, states)
    values, vectors = np.linalg.eigh(effects)
    inverse_roots = vectors / np.sqrt(values)[:, None] @ vectors.mT
    gradients -= 2 * margin_ridge(targets, 0.05) * 20**-1.5 * inverse_roots
    assert np.ptp(gradients, axis=0).max() < 1e-6


def test_a_feature_map_gets_standardised_rows_unbent():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    model = hq.HelstromClassifier(encoding=circuit, standardize=True).fit([[-1], [1]], [0, 1])
    assert_allclose(np.abs(model.encode([[4]])), [[np.cos(1), np.sin(1)]])


def test_short_synthesis_runs_the_gates_and_so_has_their_limits():
    aer(X[:, :1], n_copies=40)
    with pytest.raises(MemoryError, match="40 qubits"):
        aer(X[:, :1], n_copies=40, synthesis="short")


def test_one_qubit_noise_can_be_turned_off():
    assert hq.depolarizing_noise(0.1, one_qubit=0).noise_instructions == ["cx"]


def test_a_snapshot_keeps_its_own_list_of_stages():
    stages = ["measurement"]
    device = hq.Device(hq.depolarizing_noise(0.1), noisy_stages=stages)
    copy = device.snapshot()
    stages.append("preparation")
    assert list(copy.noisy_stages) == ["measurement"]
