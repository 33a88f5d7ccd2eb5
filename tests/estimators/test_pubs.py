import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import random_density_matrix, random_statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import RuntimeDecoder, RuntimeEncoder, Sampler

import hqc_qiskit as hq
from tests.estimators.test_shot_noise import assert_binomial
from tests.oracle import blobs

X, Y, _ = blobs(30, 2)
NAMES = np.array(["no", "yes"])[Y]
MANILA = hq.fake_backend("manila")


def fitted(n=2, y=NAMES, **params):
    return hq.AerHelstromClassifier(n, **{"random_state": 0} | params).fit(X, y)


def run(*pubs):
    return StatevectorSampler(seed=np.random.default_rng(0)).run(pubs).result()


def through_json(result):
    return json.loads(json.dumps(result, cls=RuntimeEncoder), cls=RuntimeDecoder)


@pytest.mark.parametrize("params", [{}, {"measurement": "margin", "max_gates": 3}])
def test_a_pub_runs_on_ibms_sampler_and_is_read_by_the_model_from_its_file(params, tmp_path):
    # IBM's local mode does not schedule, so nothing decays there.
    device = hq.Device(MANILA, idle_decay=False)
    model = fitted(device=device, **params)
    hq.save_model(model, tmp_path / "model.hqc")
    sampler = Sampler(MANILA, options={"simulator": {"seed_simulator": 1}})
    result = sampler.run([model.pub(X, shots=500)]).result()
    samples = hq.load_model(tmp_path / "model.hqc", device=device).read(through_json(result[0]))
    assert_binomial(samples.counts[:, 1], 500, model.vote_probabilities(X)[:, 1])
    assert_array_equal(samples.counts, model.read(result).counts)
    assert set(samples.labels) == {"no", "yes"}


@pytest.mark.parametrize("name", ["cairo", "sherbrooke", "torino"])
def test_a_pub_has_the_backends_own_gates_and_is_what_resources_describes(name):
    backend = hq.fake_backend(name)
    model = fitted(device=backend, shots=100)
    (circuit, values, shots), resources = model.pub(X), model.resources()
    assert (values.shape, shots) == ((len(X), circuit.num_parameters), 100)
    steps = [(op.name, tuple(circuit.find_bit(q).index for q in op.qubits)) for op in circuit.data]
    steps = [step for step in steps if step[0] != "barrier"]
    assert all(backend.target.instruction_supported(*step) for step in steps)
    assert sum(len(qubits) == 2 for _, qubits in steps) == resources.two_qubit_gates
    assert tuple(q[0] for name, q in steps if name == "measure") == resources.physical_qubits
    bound = circuit.assign_parameters(values[0])
    assert resources.duration == pytest.approx(bound.estimate_duration(backend.target), rel=0.02)
    each_shot = resources.duration + backend.default_rep_delay
    assert resources.seconds_per_row == pytest.approx(100 * each_shot)


def test_a_backend_its_sampler_and_a_pass_manager_run_about_the_same_gates():
    backend = hq.fake_backend("torino")
    manager = generate_preset_pass_manager(1, backend, seed_transpiler=0)
    devices = backend, Sampler(backend), hq.Device(Sampler(backend), pass_manager=manager)
    gates = [fitted(device=device).pub(X).circuit.count_ops()["cz"] for device in devices]
    assert max(gates) <= 1.15 * min(gates)


def test_several_pubs_and_many_classes_are_read_in_order_by_a_model_from_its_file(tmp_path):
    model = fitted(1, y=np.arange(len(X)) % 3)
    hq.save_model(model, tmp_path / "model.hqc")
    results = [run(model.pub(X[:5]), model.pub(X[5:20])), run(model.pub(X[20:], shots=300))]
    samples = hq.load_model(tmp_path / "model.hqc").read(results)
    assert_array_equal(samples.shots, [1024] * 20 + [300] * 10)
    assert_binomial(samples.counts[:, 2], samples.shots, model.vote_probabilities(X)[:, 2])


@pytest.mark.parametrize(
    "other", [{"rescale": 0.9}, {"y": np.array(["a", "b"])[Y]}, {"y": NAMES[::-1]}]
)
def test_the_result_of_another_model_is_refused(other):
    result = run(fitted(1, **other).pub(X[:2]))
    for form in (result, through_json(result)):
        with pytest.raises(ValueError, match="another circuit or model"):
            fitted(1).read(form)


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        (zz_feature_map(2), X[:12]),
        ("precomputed", [random_statevector(2, seed=k) for k in range(12)]),
        ("precomputed", [random_density_matrix(2, seed=k) for k in range(12)]),
    ],
    ids=["feature map", "complex", "mixed"],
)
def test_quantum_rows_go_through_pubs_samplers_and_tomography(encoding, rows):
    def fit(**params):
        model = hq.AerHelstromClassifier(encoding=encoding, random_state=0, **params)
        return model.fit(rows, Y[:12])

    ideal, sampler = fit(), SamplerV2(seed=0)
    chances = ideal.vote_probabilities(rows)[:, 1]
    assert_binomial(ideal.read(run(ideal.pub(rows))).counts[:, 1], 1024, chances)
    assert_binomial(fit(device=sampler).sample(rows, random_state=0).counts[:, 1], 1024, chances)
    estimate = fit(device=sampler, fit_shots=2048).centroids()
    assert np.linalg.norm(estimate - ideal.centroids(), axis=(1, 2)).max() < 0.25


def test_rows_that_are_no_sweep_of_one_circuit_are_refused():
    zero, one = QuantumCircuit(1), QuantumCircuit(1)
    zero.z(0)
    one.x(0)
    model = hq.AerHelstromClassifier(encoding="precomputed").fit([zero, one], [0, 1])
    with pytest.raises(ValueError, match="one template"):
        model.pub([zero, one])
    with pytest.raises(ValueError, match="one template"):
        model.pub([zero, zero])
    assert_array_equal(model.read(run(model.pub([one, one]))).labels, [1, 1])


def test_what_is_no_result_of_a_pub_is_refused():
    model = fitted(1)
    job = SamplerV2().run([model.circuit(X[0])])
    with pytest.raises(ValueError, match="another circuit"):
        model.read(job.result())
    for wrong in (job, [], {"00": 3}):
        with pytest.raises(ValueError, match=r"job\.result"):
            model.read(wrong)


def test_a_pub_that_cannot_work_is_refused():
    with pytest.raises(ValueError, match="at most 9,765 rows"):
        fitted(1).pub(np.resize(X, (10_000, 2)))
    with pytest.raises(ValueError, match="pass a number of shots"):
        fitted(1, shots=None).pub(X)
    with pytest.raises(ValueError, match="mitigate_readout=False"):
        fitted(1, device=hq.Device(MANILA, mitigate_readout=True)).pub(X)
