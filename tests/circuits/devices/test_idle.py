from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import ClassicalRegister, transpile
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler

from hqc_qiskit import Device, depolarizing_noise
from hqc_qiskit.circuits.devices.placement import Placer
from tests.circuits.devices.parts import (
    STAGES,
    X,
    fake,
    fitted,
    line,
    outcomes,
    part_of,
    two_registers,
)

SHOTS = 1_000_000


def scheduled_by_qiskit(placed, backend):
    circuit = placed.circuit.copy()
    circuit.add_register(bits := ClassicalRegister(len(placed.final)))
    circuit.measure(placed.final, bits)
    return transpile(circuit, backend, optimization_level=0, scheduling_method="alap")


def simulated(device, circuit, stages=STAGES):
    placer = Placer(device, 4)
    return outcomes(placer.program(placer.place(circuit), stages))


@pytest.mark.parametrize("name", ["sherbrooke", "torino"])
def test_equals_aers_run_of_the_scheduled_circuit(name):
    backend = part_of(fake(name), Placer(Device(fake(name)), 4).physical_qubits(4))
    circuit = two_registers(n_gates=40)
    placer = Placer(Device(backend), 4)
    placed = placer.place(circuit)
    scheduled = scheduled_by_qiskit(placed, backend)
    assert placer.duration(placed) == pytest.approx(scheduled.estimate_duration(backend.target))

    job = AerSimulator(noise_model=NoiseModel.from_backend(backend), method="density_matrix").run(
        scheduled, shots=SHOTS, seed_simulator=0
    )
    counts = job.result().get_counts().int_outcomes()
    seen = np.array([counts.get(outcome, 0) for outcome in range(16)]) / SHOTS

    def worst_z(chances):
        return np.abs((seen - chances) / np.sqrt(chances * (1 - chances) / SHOTS)).max()

    assert worst_z(outcomes(placer.program(placed, STAGES))) < 4
    assert worst_z(simulated(Device(backend, idle_decay=False), circuit)) > 8


def test_decay_obeys_the_noisy_stages():
    circuit = two_registers()
    circuit.data.insert(3, circuit.data[1])  # Its second qubit now waits within the preparation.
    circuit.data.insert(3, circuit.data[2])
    for stage in ("preparation", "measurement", "readout"):
        device = Device(fake("manila"), noisy_stages=[stage])
        gap = simulated(device, circuit) - simulated(replace(device, idle_decay=False), circuit)
        assert (np.abs(gap).max() > 1e-6) == (stage != "readout")
    noiseless = simulated(Device(fake("manila"), noisy_stages=[]), circuit)
    assert_allclose(noiseless, simulated(None, circuit), atol=1e-12)


def test_registers_stay_separable():
    joint, factored = (fitted(fake("manila"), 2, execution=e) for e in ("joint", "factored"))
    assert_allclose(joint.predict_proba(X[:5]), factored.predict_proba(X[:5]), atol=1e-9)


def test_a_simulator_decays_just_if_its_noise_model_would():
    backend, circuit = fake("manila"), two_registers()
    expected = simulated(Device(backend), circuit)
    assert_allclose(simulated(Device(AerSimulator.from_backend(backend)), circuit), expected)
    other = Device(AerSimulator.from_backend(backend, noise_model=depolarizing_noise(0.01)))
    assert_allclose(simulated(other, circuit), simulated(replace(other, idle_decay=False), circuit))


def test_a_pass_managers_own_delays_count_once():
    backend, circuit = line(6), two_registers()
    for place in backend.target["measure"].values():
        place.duration = 1e-6
    plain, scheduling = (
        Device(
            backend,
            pass_manager=generate_preset_pass_manager(
                1, backend, initial_layout=[1, 2, 3, 4], scheduling_method=method
            ),
        )
        for method in (None, "alap")
    )
    assert_allclose(simulated(scheduling, circuit), simulated(plain, circuit), atol=1e-6)
    with pytest.raises(ValueError, match="scheduled circuit"):
        simulated(replace(scheduling, idle_decay=False), circuit)


def test_a_shot_takes_the_circuit_and_the_pause():
    def pause(source):
        placer = Placer(Device(source).snapshot(), 4)
        placed = placer.place(two_registers())
        return placer.duration(placed) and placer.seconds_per_shot(placed) - placer.duration(placed)

    sampler = RuntimeSampler(fake("manila"))
    assert pause(fake("manila")) == pause(sampler) == pytest.approx(250e-6)
    sampler.options.execution.rep_delay = 100e-6
    assert pause(sampler) == pytest.approx(100e-6)
    assert pause(depolarizing_noise(0.01)) is None
