import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector

from hqc_qiskit.circuits.aer import Template
from hqc_qiskit.circuits.preparation import preparation_angles, preparation_template


def assert_prepares(state):
    state = np.asarray(state) / np.linalg.norm(state)
    circuit = preparation_template(len(state), 1)
    prepared = Statevector(circuit.assign_parameters(preparation_angles(state[None])[0])).data
    assert_allclose(prepared, np.pad(state, (0, len(prepared) - len(state))), atol=1e-13)


@pytest.mark.parametrize("levels", [*range(2, 20), 31, 45, 65])
def test_any_real_state_is_prepared_with_its_sign(levels):
    rng = np.random.default_rng(levels)
    assert_prepares(rng.normal(size=levels))
    assert_prepares(-np.eye(levels)[-1])
    assert_prepares(rng.integers(2, size=levels) + 1e-7 * rng.choice([-1, 1], size=levels))


def test_the_state_that_qiskits_own_preparation_gets_wrong():
    assert_prepares([1e-7, 0, 0, 0, 1, 1e-7, 0, 1])


@pytest.mark.parametrize(("levels", "gates"), [(2, 0), (3, 1), (4, 1), (5, 3), (8, 4), (9, 7)])
def test_padding_costs_no_gates(levels, gates):
    assert preparation_template(levels, 1).count_ops().get("cx", 0) == gates


def test_a_nan_angle_never_reaches_aer():
    with pytest.raises(ValueError, match="NaN"):
        Template([], 1).run(np.array([[np.nan]]))
