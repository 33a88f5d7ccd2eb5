import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import QubitProperties
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2

from hqc_qiskit import Device, depolarizing_noise
from hqc_qiskit.circuits.devices.placement import Placer
from tests.circuits.devices.parts import STAGES, X, fake, fitted, line, outcomes, two_registers

SAMPLERS = {
    "from a simulator": lambda m: SamplerV2.from_backend(AerSimulator(noise_model=m), seed=1),
    "run options": lambda m: SamplerV2(seed=1, options={"run_options": {"noise_model": m}}),
    "backend options": lambda m: SamplerV2(seed=1, options={"backend_options": {"noise_model": m}}),
    "backend sampler": lambda m: BackendSamplerV2(
        backend=AerSimulator(), options={"run_options": {"noise_model": m}, "seed_simulator": 1}
    ),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_samplers_noise_is_found_wherever_it_is_kept(name):
    model, rows, shots = depolarizing_noise(0, one_qubit=0.1), X[:6], 20_000
    expected = fitted(Device(model, noisy_stages=STAGES)).predict_proba(rows)
    assert np.abs(expected - fitted(None).predict_proba(rows)).max() > 0.2
    sampled = fitted(SAMPLERS[name](model), shots=shots).predict_proba(rows)
    assert_allclose(sampled, expected, atol=4 * 0.5 / shots**0.5)


def test_a_samplers_gates_may_not_escape_its_noise():
    simulator = AerSimulator.from_backend(fake("torino"), noise_model=depolarizing_noise(0.1))
    with pytest.raises(ValueError, match="made of cz gates"):
        Placer(Device(SamplerV2.from_backend(simulator)), 4).place(two_registers())


@pytest.mark.parametrize("seed", [1, np.int64(1), np.uint8(1), np.random.SeedSequence(1), [1, 2]])
def test_a_seed_that_repeats_for_each_row_is_refused(seed):
    with pytest.raises(ValueError, match="same random shots"):
        Device(StatevectorSampler(seed=seed))
    Device(StatevectorSampler(seed=np.random.default_rng(seed)))


@pytest.mark.parametrize(
    "bad",
    [{"qubits": [0.5, 1]}, {"qubits": 3}, {"qubits": []}, {"qubits": [1, 1]}, {"qubits": [-1]},
     {"idle_decay": "no"}, {"pass_manager": 1}],
)  # fmt: skip
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Device(line(3), **bad)


def options_of(**options):
    placer = Placer(Device(AerSimulator(**options)).snapshot(), 4)
    return placer.program(placer.place(two_registers()), STAGES).options


def test_a_simulators_options_are_kept_or_refused():
    kept = {"max_parallel_threads": 1, "max_memory_mb": 500}
    assert options_of(method="density_matrix", noise_model=depolarizing_noise(0.1), **kept) == kept
    for refused in [{"precision": "single"}, {"method": "stabilizer"}, {"zero_threshold": 0.1}]:
        with pytest.raises(ValueError, match=next(iter(refused))):
            options_of(**refused)
    with pytest.warns(UserWarning, match="random_state"):
        assert options_of(seed_simulator=1) == {}


@pytest.mark.skipif("GPU" in AerSimulator().available_devices(), reason="Aer has a GPU here")
def test_a_missing_gpu_is_refused():
    with pytest.raises(ValueError, match="offers only CPU"):
        fitted(AerSimulator(device="GPU"))


def spoil_model(model):
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.2, 2), "cx", warnings=False)
    model.add_quantum_error(noise.depolarizing_error(0.2, 1), "sx", [1], warnings=False)
    model.add_readout_error([[0.7, 0.3], [0.3, 0.7]], [1], warnings=False)


def spoil_backend(backend):
    backend.target["cx"][1, 2].error = backend.target["cx"][2, 1].error = 0.3
    backend.target.qubit_properties = [QubitProperties(1e-5, 1e-5)] * backend.num_qubits


def simulator():
    return AerSimulator(noise_model=depolarizing_noise(0.01))


@pytest.mark.parametrize(
    ("make", "spoil"),
    [
        (lambda: depolarizing_noise(0.01), spoil_model),
        (lambda: noise.NoiseModel.from_backend(line(4)), spoil_model),
        (lambda: line(4), spoil_backend),
        (simulator, lambda s: spoil_model(s.options.noise_model)),
        (simulator, lambda s: s.set_options(noise_model=depolarizing_noise(0.3))),
        (simulator, lambda s: s.set_options(coupling_map=[[0, 2], [2, 1], [1, 3]])),
        (lambda: AerSimulator.from_backend(line(4)), spoil_backend),
    ],
)
def test_a_snapshot_is_out_of_reach(make, spoil):
    def described(device):
        placer = Placer(device, 4)
        program = placer.program(placer.place(two_registers(n_gates=3)), STAGES)
        return outcomes(program), placer.error_rates(4)

    device = Device(make(), qubits=[0, 1, 2, 3], noisy_stages=list(STAGES))
    snapshot, before, name = device.snapshot(), described(device), repr(device)
    spoil(device.source)
    for now, then in zip(described(device), before, strict=True):
        assert not np.allclose(now, then)
    device.qubits.reverse()
    device.noisy_stages.clear()
    for copy in (snapshot, snapshot.snapshot(), pickle.loads(pickle.dumps(snapshot))):
        assert repr(copy) == name
        for now, then in zip(described(copy), before, strict=True):
            assert_allclose(now, then, rtol=0, atol=1e-14)


def test_error_rates_tell_devices_apart():
    def rates(source):
        return Placer(Device(source), 2).error_rates(3)

    weak = depolarizing_noise(0.001)
    assert_array_equal(rates(weak), rates(SAMPLERS["run options"](weak)))
    changes = [{"strength": 0.002, "one_qubit": 1e-4}, {"one_qubit": 0}, {"readout": 0.01}]
    for change in changes:
        other = depolarizing_noise(**{"strength": 0.001} | change)
        assert not np.allclose(rates(weak), rates(other))
    assert_array_equal(rates(StatevectorSampler()), np.zeros_like(rates(weak)))


FORKING = """
import multiprocessing, joblib, numpy as np, hqc_qiskit as hq
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score

X, y = make_moons(30, noise=0.2, random_state=0)
model = hq.AerHelstromClassifier(2, device=hq.fake_backend("lima"), random_state=0)
def score(_):
    return cross_val_score(model, X, y, cv=2, error_score="raise").tolist()
here = score(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(score, [0]).get(100) == [here]
with joblib.parallel_config("multiprocessing", n_jobs=2):
    assert cross_val_score(model, X, y, cv=2, error_score="raise").tolist() == here
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default")
def test_forked_workers_finish_after_a_fit_in_the_parent():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=300)
