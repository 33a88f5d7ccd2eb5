import pytest
from numpy.testing import assert_allclose

from hqc_qiskit import Device
from hqc_qiskit.circuits.devices.placement import Placer
from hqc_qiskit.estimators.files import format_1
from tests.circuits.devices.parts import STAGES, fake, outcomes, two_registers


@pytest.mark.parametrize(
    ("name", "n_register_qubits", "released"),
    [("hanoi", 2, [19, 20]), ("hanoi", 4, [3, 2, 1, 4]), ("guadalupe", 3, [13, 12, 15, 14, 11])],
)
def test_the_released_layout_is_found_again(name, n_register_qubits, released):
    assert format_1._qubits_on(fake(name), n_register_qubits, len(released)) == released


def test_the_released_gates_and_noise_are_found_again():
    placer = Placer(Device(fake("hanoi"), idle_decay=False), 4, [3, 2, 1, 4], plain=True)
    placed = placer.place(two_registers())
    assert placed.circuit.count_ops()["sx"] == 48
    assert_allclose(
        outcomes(placer.program(placed, STAGES))[:3],
        [0.1580300563, 0.0416866, 0.0403268905],
        atol=1e-9,
    )
