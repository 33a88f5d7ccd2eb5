from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import Statevector

from hqc_qiskit.circuits.aer import Template
from hqc_qiskit.circuits.preparation import Preparation, plan_preparation


def line(levels):
    return [(qubit, qubit + 1) for qubit in range((levels - 1).bit_length() - 1)]


def hard_states(levels, is_complex):
    """A general state, a basis state, and states whose amplitudes nearly vanish or coincide."""
    rng = np.random.default_rng(levels)
    near = rng.integers(2, size=levels) + 1e-7 * rng.choice([-1, 1], size=levels)
    states = np.array([rng.normal(size=levels), -np.eye(levels)[-1], near])
    if is_complex:
        states = states * np.exp(2j * np.pi * rng.random(states.shape))
        states = np.vstack([states, near + 1e-8j * rng.normal(size=levels)])
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def assert_prepares(preparation, states):
    template = preparation.template(1)
    for state, angles in zip(states, preparation.angles(states), strict=True):
        prepared = Statevector(template.assign_parameters(angles)).data
        state = np.pad(state, (0, len(prepared) - len(state)))
        if preparation.complex_amplitudes:
            prepared = prepared * np.exp(1j * np.angle(np.vdot(prepared, state)))
        assert_allclose(prepared, state, rtol=0, atol=1e-13)


def cx_pairs(preparation):
    circuit = preparation.template(1)
    pairs = [{circuit.find_bit(qubit).index for qubit in gate.qubits} for gate in circuit.data]
    return [pair for pair in pairs if len(pair) == 2]


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("levels", [*range(2, 20), 31, 45, 65])
def test_any_state_is_prepared(levels, is_complex):
    preparation = plan_preparation(levels, complex_amplitudes=is_complex)
    assert_prepares(preparation, hard_states(levels, is_complex))


@pytest.mark.parametrize(
    ("levels", "is_complex"),
    [*((levels, False) for levels in [*range(2, 65), 257]), *((n, True) for n in range(2, 36, 3))],
)
def test_a_line_takes_at_most_twice_the_gates(levels, is_complex):
    preparation = plan_preparation(levels, line(levels), complex_amplitudes=is_complex)
    assert_prepares(preparation, hard_states(levels, is_complex))
    pairs, free = cx_pairs(preparation), plan_preparation(levels, complex_amplitudes=is_complex)
    assert all(max(pair) - min(pair) == 1 for pair in pairs)
    assert len(pairs) <= 2 * len(cx_pairs(free))


def test_thirty_features_on_a_line_are_about_as_shallow_as_all_to_all():
    circuit = plan_preparation(31, line(31)).template(1)
    assert circuit.count_ops()["cx"] <= 39
    assert circuit.depth(lambda gate: len(gate.qubits) == 2) <= 28


@pytest.mark.parametrize("seed", range(24))
def test_any_connected_edges_will_do(seed):
    rng = np.random.default_rng(seed)
    levels, is_complex = rng.integers(5, 50), seed % 3 == 0
    qubits = rng.permutation(int(levels - 1).bit_length())
    edges = [(qubits[at], rng.choice(qubits[:at])) for at in range(1, len(qubits))]
    edges += [rng.choice(qubits, 2, replace=False) for _ in range(seed % 2)]
    preparation = plan_preparation(levels, edges, complex_amplitudes=is_complex)
    assert_prepares(preparation, hard_states(levels, is_complex))
    assert all(pair in map(set, edges) for pair in cx_pairs(preparation))


def test_all_edges_give_the_all_to_all_tree():
    edges = combinations(range(4), 2)
    assert_array_equal(plan_preparation(11, edges).gates, plan_preparation(11).gates)


@pytest.mark.parametrize("edges", [None, line(8)])
def test_the_state_that_qiskits_own_preparation_gets_wrong(edges):
    state = np.array([[1e-7, 0, 0, 0, 1, 1e-7, 0, 1]])
    assert_prepares(plan_preparation(8, edges), state / np.linalg.norm(state))


@pytest.mark.parametrize(("levels", "gates"), [(2, 0), (3, 1), (4, 1), (5, 3), (8, 4), (9, 7)])
def test_padding_costs_no_gates(levels, gates):
    assert len(cx_pairs(plan_preparation(levels))) == gates


def test_the_all_to_all_tree_is_the_one_that_saved_models_ran():
    preparation = plan_preparation(5)
    assert preparation.gates.tolist() == [
        [-1, 2],
        [-1, 1],
        [2, 1],
        [-1, 1],
        [-1, 0],
        [2, 0],
        [-1, 0],
        [1, 0],
        [-1, 0],
    ]
    state = np.array([[1, -2, 0, 2, -4]]) / 5
    angles = [1.854590436, 2.300523983, -0.841068671, -2.677945045, 1.570796327, -1.107148718]
    assert_allclose(preparation.angles(state)[0], angles, atol=1e-9)


def test_stored_gates_prepare_each_copy():
    stored = Preparation(6, plan_preparation(6, line(6)).gates.astype(np.int8))
    state = np.pad(hard_states(6, False)[0], (0, 2))
    circuit = stored.template(2).assign_parameters(stored.angles(state[None, :6])[0])
    assert [register.name for register in circuit.qregs] == ["copy0", "copy1"]
    assert_allclose(Statevector(circuit).data, np.kron(state, state), atol=1e-13)


@pytest.mark.parametrize(
    "gates",
    [
        [[-1, 2]],
        [[-1, 1], [0, 0]],
        [[-2, 1]],
        [[-1.0, 1.0]],
        [-1, 1],
        [[-1, 1]],
        [[-1, 1], [-1, 0]],
    ],
)
def test_damaged_gates_are_refused(gates):
    with pytest.raises(ValueError, match="do not prepare"):
        Preparation(4, np.array(gates)).angles(np.eye(4))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="do not connect"):
        plan_preparation(16, [(0, 1), (2, 3)])
    with pytest.raises(ValueError, match="does not join"):
        plan_preparation(4, [(0, 1), (1, 2)])
    with pytest.raises(ValueError, match="at least 2"):
        plan_preparation(1)
    with pytest.raises(MemoryError, match="amplitudes"):
        plan_preparation(10**8)
    with pytest.raises(ValueError, match="real states only"):
        plan_preparation(2).angles(np.array([[0.6, 0.8j]]))
    with pytest.raises(ValueError, match="3 amplitudes, not 4"):
        plan_preparation(4).angles(np.eye(3))


def test_a_nan_angle_never_reaches_aer():
    with pytest.raises(ValueError, match="NaN"):
        Template([], 1).run(np.array([[np.nan]]))
