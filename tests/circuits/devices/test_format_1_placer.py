import pytest
from numpy.testing import assert_allclose

from hqc_qiskit import Device
from hqc_qiskit.circuits.devices.format_1 import format_1_placer
from hqc_qiskit.circuits.devices.placement import Placer
from tests.circuits.devices.parts import STAGES, fake, outcomes, two_registers


@pytest.mark.parametrize(
    ("name", "n_register_qubits", "released"),
    [("hanoi", 2, [19, 20]), ("hanoi", 4, [3, 2, 1, 4]), ("guadalupe", 3, [13, 12, 15, 14, 11])],
)
def test_the_released_layout_is_found_again(name, n_register_qubits, released):
    placer = format_1_placer(Device(fake(name)), n_register_qubits, len(released))
    assert placer.physical_qubits(len(released)) == released


def test_its_qubits_reproduce_it():
    old = format_1_placer(Device(fake("hanoi")), 4, 4)
    assert not old.device.idle_decay
    new = Placer(old.device, 4, qubits=old.physical_qubits(4))
    assert_allclose(*(outcomes(p.program(p.place(two_registers()), STAGES)) for p in (old, new)))
