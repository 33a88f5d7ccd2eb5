import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_aer import AerSimulator, noise
from sklearn.datasets import make_moons
from sklearn.metrics import balanced_accuracy_score

from hqc_qiskit import (
    AerHelstromClassifier,
    Device,
    HelstromClassifier,
    depolarizing_noise,
    fake_backend,
)
from tests.oracle import blobs

X, Y, ROWS = blobs(30, 2)
ECR = GenericBackendV2(4, ["rz", "sx", "x", "ecr"], seed=0)
CONFUSION = np.array([[0.97, 0.03], [0.1, 0.9]])


def fitted(device, n=2, data=(X, Y), **params):
    params = {"shots": None, "random_state": 0} | params
    return AerHelstromClassifier(n, device=device, **params).fit(*data)


def model_with(*errors, readout=None):
    model = noise.NoiseModel()
    for error, names in errors:
        model.add_all_qubit_quantum_error(error, names)
    if readout is not None:
        model.add_all_qubit_readout_error(noise.ReadoutError(readout))
    return model


def relaxation():
    one = noise.thermal_relaxation_error(50, 70, 0.3)
    model = model_with(
        (one, ["sx", "measure"]), (one.tensor(one.power(3)), "cx"), readout=CONFUSION
    )
    model.add_quantum_error(noise.amplitude_damping_error(0.05), "sx", [1], warnings=False)
    return model


def line(width):
    return GenericBackendV2(width, coupling_map=CouplingMap.from_line(width), seed=1)


DEVICES = {
    "depolarising": lambda: depolarizing_noise(0.02, readout=0.01),
    "relaxation": relaxation,
    "line": lambda: line(6),
    "fake device": lambda: fake_backend("guadalupe"),
    "simulator of a backend": lambda: AerSimulator.from_backend(fake_backend("lima")),
    "configured simulator": lambda: AerSimulator(
        noise_model=relaxation(), coupling_map=CouplingMap.from_ring(5)
    ),
    "model of a backend": lambda: noise.NoiseModel.from_backend(line(5)),
    "chosen qubits": lambda: Device(line(6), qubits=[5, 4, 3, 2, 1], mitigate_readout=True),
    "own pass manager": lambda: Device(
        line(6), pass_manager=generate_preset_pass_manager(1, line(6), seed_transpiler=1)
    ),
}


@pytest.mark.parametrize("name", DEVICES)
def test_factored_equals_joint_and_noise_has_an_effect(name):
    joint, factored = (fitted(DEVICES[name](), execution=e) for e in ("joint", "factored"))
    assert_allclose(joint.centroids(), factored.centroids(), rtol=0, atol=1e-12)
    assert_allclose(joint.predict_proba(ROWS), factored.predict_proba(ROWS), rtol=0, atol=1e-9)
    exact = HelstromClassifier(2).fit(X, Y)
    assert 1e-4 < np.abs(joint.centroids() - exact.centroids(padded=True)).max() < 0.1
    noisy, ideal = joint.predict_proba(ROWS)[:, 1], exact.predict_proba(ROWS)[:, 1]
    assert np.abs(noisy - ideal).max() > 1e-3
    assert np.corrcoef(noisy, ideal)[0, 1] > 0.9
    assert joint.training_ == "density matrices on noisy Aer"


@pytest.mark.parametrize("synthesis", ["short", "generic"])
def test_many_classes_under_noise(synthesis):
    model = fitted(relaxation(), 1, blobs(40, 2, 3)[:2], synthesis=synthesis)
    joint, factored = (model.vote_probabilities(ROWS, execution=e) for e in ("joint", "factored"))
    assert_allclose(joint, factored, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["model", "backend"])
def test_equals_aers_own_handling_of_the_noise(kind):
    source = relaxation() if kind == "model" else fake_backend("lima")
    simulator = (
        AerSimulator(noise_model=source) if kind == "model" else AerSimulator.from_backend(source)
    )
    options = {"basis_gates": ["rz", "sx", "cx"]} if kind == "model" else {"backend": source}
    manager = generate_preset_pass_manager(1, seed_transpiler=0, **options)
    model = fitted(Device(source, pass_manager=manager, idle_decay=False))
    template = manager.run(model._apparatus.template())

    angles = model._apparatus.registers.preparation.angles(model.encode(ROWS))
    circuit = template.assign_parameters(angles[0])
    final = template.layout.final_index_layout() if template.layout else range(4)
    circuit.add_bits(model.circuit(ROWS[0]).clbits)
    circuit.measure(final, circuit.clbits)
    job = simulator.run(circuit, shots=400_000, seed_simulator=0, method="density_matrix")
    counts = job.result().get_counts().int_outcomes()
    weights = model.compile_measurement().class_weights
    sampled = sum(weights[outcome] * count for outcome, count in counts.items()) / 400_000
    assert_allclose(model.predict_proba(ROWS)[0], sampled, atol=4 * 0.5 / 400_000**0.5)


def test_one_qubit_channels_in_closed_form():
    x, y, rows = blobs(30, 1)
    exact = HelstromClassifier().fit(x, y)
    ideal, rho = exact.predict_proba(rows), exact.centroids()

    model = fitted(model_with((noise.amplitude_damping_error(0.3), "ry")), 1, (x, y))
    damped = rho * [[1, 0.7**0.5], [0.7**0.5, 0.7]] + 0.3 * rho[:, 1:, 1:] * [[1, 0], [0, 0]]
    assert_allclose(model.centroids(), damped, atol=1e-12)
    values, vectors = np.linalg.eigh(damped[1] - damped[0])
    assert_allclose(model.projectors().positive, np.outer(vectors[:, 1], vectors[:, 1]), atol=1e-9)
    assert model.helstrom_bound_ == pytest.approx(0.5 + np.abs(values).sum() / 4)

    depolarising = model_with(
        (noise.depolarizing_error(0.2, 1), "u"), readout=[[0.9, 0.1], [0.1, 0.9]]
    )
    for stages, contrast in [
        (["training"], 1),
        (["preparation"], 0.8),
        (["measurement"], 0.8),
        (["readout"], 0.8),
        (["training", "preparation", "measurement", "readout"], 0.8**3),
    ]:
        model = fitted(Device(depolarising, noisy_stages=stages), 1, (x, y))
        assert_allclose(model.predict_proba(rows), 0.5 + contrast * (ideal - 0.5), atol=1e-9)
        expected = 0.8 * rho + 0.1 * np.eye(2) if "training" in stages else rho
        assert_allclose(model.centroids(), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(2, 2), (4, 1), (6, 1)])
def test_routing_alone_changes_nothing(shape):
    x, y, rows = blobs(40, shape[0])
    model = fitted(Device(fake_backend("lima"), noisy_stages=[]), shape[1], (x, y))
    exact = HelstromClassifier(shape[1]).fit(x, y)
    assert_allclose(model.centroids(), exact.centroids(padded=True), atol=1e-12)
    assert_allclose(model.predict_proba(rows), exact.predict_proba(rows), atol=1e-8)


def test_registers_that_routing_couples_run_jointly():
    interleaved = Device(line(4), qubits=[0, 2, 1, 3])
    assert fitted(interleaved).execution_ == "joint"
    with pytest.raises(ValueError, match="couples the registers"):
        fitted(interleaved, execution="factored")
    noiseless = fitted(Device(line(4), qubits=[0, 2, 1, 3], noisy_stages=[]))
    assert_allclose(noiseless.predict_proba(ROWS), fitted(None).predict_proba(ROWS), atol=1e-8)


@pytest.mark.parametrize("gate", ["cx", "cz", "ecr", "iswap", "rzz"])
def test_no_two_qubit_gate_escapes_the_model(gate):
    model = fitted(model_with((noise.depolarizing_error(0.01, 2), gate)))
    names = [step.operation.name for step in model._model.runner.program.measurement]
    assert names.count("superop") == model.resources().measurement_two_qubit_gates > 0
    assert_allclose(
        *(model.vote_probabilities(ROWS, execution=e) for e in ("joint", "factored")), atol=1e-9
    )


@pytest.mark.parametrize("gate", ["h", "r", "rx", "ry", "sx", "sxdg", "u", "u2", "u3"])
@pytest.mark.parametrize("entangler", ["cx", "cz"])
def test_noise_on_any_one_qubit_gate_is_applied(gate, entangler):
    one, two = (noise.depolarizing_error(1e-5, width) for width in (1, 2))
    model = fitted(model_with((one, gate), (two, entangler)))
    steps = model._model.runner.program.measurement
    assert {step.operation.name for step in steps} <= {gate, entangler, "rz", "superop"}
    assert_allclose(model.predict_proba(ROWS), fitted(None).predict_proba(ROWS), atol=2e-3)


def test_dead_qubits_and_couplings_are_avoided():
    backend = line(12)
    backend.target["measure"][1,].error = 0.5
    for edge in [(4, 5), (5, 4)]:
        backend.target["cx"][edge].error = 1.0
    model = fitted(backend)
    assert min(model.resources().physical_qubits) >= 5
    healthy = fitted(Device(line(12), qubits=model._apparatus.registers.placer.physical_qubits(4)))
    assert_allclose(model.predict_proba(ROWS), healthy.predict_proba(ROWS), atol=1e-9)


def test_a_new_device_needs_a_new_fit():
    model = fitted(depolarizing_noise(0)).set_params(device=depolarizing_noise(0.1))
    with pytest.raises(ValueError, match="Fit again"):
        model.predict(ROWS)


def test_a_backends_model_is_routed_to_its_noisy_pairs():
    model = fitted(noise.NoiseModel.from_backend(line(5)))
    steps = model._model.runner.program.measurement
    wide = [step.operation.name for step in steps if len(step.qubits) == 2]
    assert wide == ["cx", "superop"] * (len(wide) // 2) != []


def test_mitigation_undoes_readout_error():
    source = model_with(readout=CONFUSION)
    ideal = fitted(None).predict_proba(ROWS)
    assert np.abs(fitted(source).predict_proba(ROWS) - ideal).max() > 0.02
    model = fitted(Device(source, mitigate_readout=True))
    assert_allclose(model.predict_proba(ROWS), ideal, atol=1e-8)
    samples = model.sample(ROWS, shots=20_000, random_state=0, execution="joint")
    low, high = samples.interval(0.9999)
    assert ((low <= ideal) & (ideal <= high) & (high - low < 0.06)).all()


def test_short_circuits_keep_the_accuracy_that_generic_ones_lose():
    x, y = make_moons(600, noise=0.2, random_state=1)
    device = depolarizing_noise(0.01, one_qubit=0)
    ideal, short, generic = (
        balanced_accuracy_score(
            y[200:], fitted(d, 3, (x[:200], y[:200]), shots=1024, synthesis=s).predict(x[200:])
        )
        for d, s in [(None, "auto"), (device, "auto"), (device, "generic")]
    )
    assert short > ideal - 0.03
    assert generic < 0.6


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: noise.NoiseModel(), "touches no operation"),
        (lambda: model_with((noise.depolarizing_error(0.1, 3), "ccx")), "touches no operation"),
        (lambda: model_with((noise.depolarizing_error(0.1, 1), "mine")), "touches no operation"),
        (lambda: Device(depolarizing_noise(0.1), noisy_stages=["readout"]), "touches no operation"),
        (lambda: line(3), "needs 4 qubits, and the device has 3"),
        (lambda: Device(line(6), qubits=[0, 1]), "names 2"),
        (lambda: Device(line(6), qubits=[0, 1, 4, 5]), "not connected"),
        (lambda: Device(line(6), noisy_stages="readout"), "noisy_stages"),
        (lambda: noise.NoiseModel.from_backend(line(3)), "device has 3"),
        (lambda: AerSimulator.from_backend(ECR, noise_model=relaxation()), "made of ecr gates"),
        (
            lambda: Device(relaxation(), pass_manager=generate_preset_pass_manager(1, ECR)),
            "of ecr gates",
        ),
        (lambda: Device(ECR, pass_manager=generate_preset_pass_manager(1)), "backend lacks"),
        (lambda: "ibm", "device must be"),
        (lambda: fake_backend("atlantis"), "manila"),
    ],
)
def test_bad_devices_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(make()).predict(ROWS)
