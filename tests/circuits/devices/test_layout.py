import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.providers import QubitProperties
from qiskit.quantum_info import DensityMatrix, Statevector
from qiskit.transpiler import InstructionProperties, generate_preset_pass_manager
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler

from hqc_qiskit import Device
from hqc_qiskit.circuits.devices.hardware import ModelErrors
from hqc_qiskit.circuits.devices.layout import transpile_plainly
from hqc_qiskit.circuits.devices.placement import Placer
from tests.circuits.devices.parts import (
    X,
    Y,
    evolved,
    fake,
    fitted,
    line,
    outcomes,
    part_of,
    two_registers,
)

FORMS = {
    "backend": lambda backend: backend,
    "model": noise.NoiseModel.from_backend,
    "simulator": AerSimulator.from_backend,
}


def uniform_line(width):
    backend = line(width)
    for name, error, duration in [("sx", 2e-4, 4e-8), ("cx", 0.01, 4e-7), ("measure", 0.01, 1e-6)]:
        for place in backend.target[name]:
            stated = InstructionProperties(duration, error)
            backend.target.update_instruction_properties(name, place, stated)
    backend.target.qubit_properties = [QubitProperties(3e-4, 3e-4)] * width
    return backend


@pytest.mark.parametrize(
    ("name", "qubits", "n_copies", "least"),
    [("hanoi", None, 1, 0.8), ("hanoi", [19, 20], 1, 0.8), ("hanoi", [20, 19], 1, 0.8),
     ("cairo", None, 2, 0.9)],
)  # fmt: skip
def test_broken_directions_and_mixed_gates_keep_the_accuracy(name, qubits, n_copies, least):
    assert fitted(Device(fake(name), qubits=qubits), n_copies).score(X, Y) >= least


@pytest.mark.parametrize("form", FORMS)
def test_mixed_gates_give_the_right_state_and_all_have_noise(form):
    cairo = part_of(fake("cairo"), [2, 3, 5, 8])
    placer = Placer(Device(FORMS[form](cairo)), 4)
    for seed in range(3):
        circuit = two_registers(seed)
        placed = placer.place(circuit)
        assert {"cx", "ecr"} <= set(placed.circuit.count_ops())
        pairs = [step for step in placed.steps() if len(step.qubits) == 2]
        assert all(cairo.target.instruction_supported(op.name, place) for op, place in pairs)
        ideal = outcomes(placer.program(placed, [None] * 3))
        assert_allclose(ideal, Statevector(circuit).probabilities(), atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_bad_couplings_gates_and_readouts_are_avoided(form):
    backend = uniform_line(13)
    backend.target["measure"][1,].error = 0.4
    backend.target["cx"][4, 5].error = backend.target["cx"][5, 4].error = 1.0
    backend.target["sx"][8,].error = 0.2
    assert sorted(Placer(Device(FORMS[form](backend)), 4).physical_qubits(4)) == [9, 10, 11, 12]


@pytest.mark.parametrize("form", ["backend", "model"])
def test_a_qubit_without_gates_is_not_taken_for_perfect(form):
    whole = line(3)
    gone = [(name, place) for name in whole.target for place in whole.target[name] if 0 in place]
    source = FORMS[form](part_of(whole, range(3), gone))
    assert Placer(Device(source), 1).physical_qubits(1) in ([1], [2])
    with pytest.raises(ValueError, match=r"\[0\] are faulty"):
        Placer(Device(source, qubits=[0]), 1).require_room()
    with pytest.raises(ValueError, match="2 that work"):
        Placer(Device(source), 3).require_room()


def test_a_one_qubit_devices_model_has_no_second_qubit():
    with pytest.raises(ValueError, match="1 that work"):
        fitted(noise.NoiseModel.from_backend(fake("armonk")))


def test_noise_on_one_named_qubit_is_not_evaded():
    model = noise.NoiseModel()
    model.add_quantum_error(noise.depolarizing_error(0.2, 1), "sx", [0])
    assert Placer(Device(model), 2).physical_qubits(3) == [0, 1, 2]


def test_long_lived_qubits_and_quick_gates_are_preferred():
    backend = uniform_line(9)
    lifetimes = backend.target.qubit_properties
    for short, expected in [(3, {4, 5, 6, 7, 8}), (5, {0, 1, 2, 3, 4})]:
        brief = [QubitProperties(3e-4, 6e-5)]
        backend.target.qubit_properties = lifetimes[:short] + brief + lifetimes[short + 1 :]
        assert set(Placer(Device(backend), 5).physical_qubits(5)) == expected
    backend.target.qubit_properties = lifetimes
    backend.target["cx"][3, 4].duration = backend.target["cx"][4, 3].duration = 8e-7
    assert set(Placer(Device(backend), 5).physical_qubits(5)) == {4, 5, 6, 7, 8}


@pytest.mark.parametrize("name", ["torino", "sherbrooke"])
def test_many_qubits_lie_on_a_line_and_ancillas_follow(name):
    placer = Placer(Device(fake(name)), 32)
    assert {(q, q + 1) for q in range(31)} <= set(placer.coupling())
    assert placer.physical_qubits(34)[:32] == placer.physical_qubits(32)
    assert set(placer.coupling()) < set(placer.coupling(34))


def test_saved_qubits_replace_the_search():
    placer = Placer(Device(line(7)), 2, qubits=[5, 4, 3])
    assert [placer.physical_qubits(width) for width in (2, 3, 4)] == [
        [5, 4],
        [5, 4, 3],
        [5, 4, 3, 2],
    ]
    assert placer.place(QuantumCircuit(3)).final == [5, 4, 3]


def test_a_models_error_rates_agree_with_its_backends():
    backend = fake("lima")
    listed = ModelErrors(noise.NoiseModel.from_backend(backend))
    for name in ("cx", "measure"):
        stated = {place: details.error for place, details in backend.target[name].items()}
        found = np.array([listed.error(name, place) for place in stated])
        # Aer never goes below what relaxation alone causes.
        assert (found > 0.99 * np.array(list(stated.values()))).all()
        assert np.median(found / list(stated.values())) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("name", "n_copies"), [("manila", 2), ("torino", 3)])
def test_every_route_runs_the_same_number_of_gates(name, n_copies):
    backend = fake(name) if name == "manila" else part_of(fake(name), range(40))
    manager = generate_preset_pass_manager(1, target=backend.target, seed_transpiler=0)
    sampler = SamplerV2.from_backend(backend) if name == "manila" else RuntimeSampler(fake(name))
    direct, *others = (
        fitted(device, n_copies, shots=10).resources().two_qubit_gates
        for device in (backend, sampler, Device(sampler, pass_manager=manager))
    )
    assert_allclose(others, direct, rtol=0.15)


def test_a_pass_manager_shows_its_couplings_without_a_backend():
    def coupling(**options):
        manager = generate_preset_pass_manager(1, seed_transpiler=0, **options)
        return Placer(Device(SamplerV2(), pass_manager=manager), 4).coupling()

    assert coupling(backend=fake("lima")) == [(0, 1), (1, 2), (2, 3)]
    assert coupling(backend=fake("lima"), initial_layout=[0, 1, 2, 3]) == [(0, 1), (1, 2), (1, 3)]
    assert coupling(basis_gates=["u", "cx"]) is None


@pytest.mark.parametrize("seed", range(3))
def test_pulses_are_saved_around_cx_and_the_state_stays(seed):
    circuit = QuantumCircuit(4)
    for item in two_registers(seed, 20).data:
        circuit.cz(*item.qubits) if item.name == "cx" else circuit.append(item)
    placer = Placer(Device(line(4), qubits=range(4)), 4)
    placed = placer.place(circuit)
    plain = transpile_plainly(circuit, line(4).target).circuit
    assert placed.circuit.count_ops()["sx"] < plain.count_ops()["sx"]
    found = evolved([step for step in placed.steps() if step.operation.name != "barrier"], 4)
    assert_allclose(found.data, DensityMatrix(circuit).data, atol=1e-10)
