import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, Statevector
from scipy.stats import special_ortho_group

from hqc_qiskit.circuits.ansatz import Ansatz, mirrored_layers, repeated, round_robin
from hqc_qiskit.circuits.synthesis.blocks import count_cz, to_circuit
from hqc_qiskit.circuits.synthesis.compiled import realises_effects, realises_unitary
from hqc_qiskit.circuits.synthesis.compressors import ON_A_LINE, compressors, known
from hqc_qiskit.circuits.synthesis.decompositions import rotation_gates, selected_cost
from hqc_qiskit.circuits.synthesis.short import exact_constructions
from hqc_qiskit.circuits.synthesis.target import Target
from hqc_qiskit.maths.bases import SymmetricBasis
from tests.circuits.synthesis.problems import Problem, tensor_powers, unit_rows
from tools import find_compressors


@pytest.mark.parametrize(
    ("levels", "n_copies", "narrowest"),
    [(2, 3, 2), (2, 6, 4), (2, 10, 6), (3, 2, 3), (3, 3, 4), (3, 4, 6), (4, 3, 5), (5, 2, 6)],
)
def test_compressors_clear_all_but_their_active_qubits(levels, n_copies, narrowest):
    found = compressors(SymmetricBasis(levels, n_copies))
    assert len(found[0].active) <= narrowest
    powers = tensor_powers(unit_rows(np.random.default_rng(0), 2, levels), n_copies)
    for compressor in found + known(ON_A_LINE, found[0].basis):
        circuit = to_circuit(compressor.gates, compressor.n_qubits)
        cleared = sum(1 << q for q in range(circuit.num_qubits) if q not in compressor.active)
        for power in powers:
            output = Statevector(power).evolve(circuit).data
            assert np.linalg.norm(output[np.arange(len(output)) & cleared > 0]) < 1e-11


@pytest.mark.parametrize("mirrored", [False, True])
def test_ansatz_derivatives_match_finite_differences_of_its_circuit(mirrored):
    layers = repeated(mirrored_layers(2) if mirrored else round_robin(4), 7, step=1 + mirrored)
    ansatz, rng = Ansatz(4, layers, mirrored=mirrored), np.random.default_rng(0)
    angles, direction = rng.uniform(-1, 1, size=(2, ansatz.n_angles))
    slopes = ansatz.jacobian(angles, np.eye(16), np.eye(16))[1]()
    up, down = (
        Operator(to_circuit(ansatz.gates(angles + step * direction), 4)).data
        for step in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(np.tensordot(direction, slopes, 1), (up - down) / 2e-5, atol=1e-8)


def awkward_rotations(size):
    rng = np.random.default_rng(size)
    yield special_ortho_group.rvs(size, random_state=rng)
    yield np.eye(size)
    yield np.diag([-1.0, -1.0] + [1.0] * (size - 2))
    for matrix in (
        np.eye(size)[rng.permutation(size)],
        np.eye(size) + 1e-7 * rng.random((size,) * 2),
    ):
        rotation = np.linalg.qr(matrix)[0]
        rotation[0] *= np.sign(np.linalg.det(rotation))
        yield rotation


@pytest.mark.parametrize("n_qubits", [1, 2, 3, 4])
def test_rotations_are_exact_also_where_degenerate(n_qubits):
    for rotation in awkward_rotations(2**n_qubits):
        circuit = to_circuit(rotation_gates(rotation), n_qubits)
        assert Operator(circuit).equiv(rotation, rtol=0, atol=1e-12)


def test_rotations_with_fitted_blocks_cost_what_was_planned():
    rotation = next(awkward_rotations(32))
    gates = rotation_gates(rotation, np.random.default_rng(0))
    assert Operator(to_circuit(gates, 5)).equiv(rotation, rtol=0, atol=1e-11)
    assert count_cz(gates) == pytest.approx(selected_cost(5, 0), rel=0.02)


@pytest.mark.parametrize(
    ("features", "n_copies", "rows"),
    [(2, 2, (1, 2)), (1, 4, (9, 9)), (14, 1, (1, 3)), (2, 1, (4, 4, 4)), (2, 2, (9, 2, 9))],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_every_exact_construction_is_right_not_only_the_cheapest(features, n_copies, rows, seed):
    problem = Problem(features, n_copies, rows, seed=seed)
    uncompressed = compressors(problem.basis)[-1]
    for target in Target.variants(problem.measurement):
        for construction in exact_constructions(target, uncompressed):
            assert problem.error(construction.build(None)) < 1e-10


@pytest.mark.parametrize("n_qubits", [3, 7])
@pytest.mark.parametrize(("error", "passes"), [(1e-13, True), (1e-8, False)])
def test_verification_finds_an_error_in_a_single_plane(n_qubits, error, passes):
    circuit, identity = QuantumCircuit(n_qubits), np.eye(2**n_qubits)
    turned = identity.copy()
    turned[0, 1], turned[1, 0] = error, -error
    class_weights = np.eye(2)[np.arange(2**n_qubits) % 2]
    effects = np.array([(turned.T * weights) @ turned for weights in class_weights.T])
    assert realises_unitary(circuit, turned, 4e-9) == passes
    assert realises_effects(circuit, class_weights, identity, effects) == passes


@pytest.mark.parametrize("name", ["three qubits", "three qubits on a line", "two qutrits"])
def test_the_script_finds_compressors_again(name):
    search = find_compressors.SEARCHES[name]
    [power] = tensor_powers(
        unit_rows(np.random.default_rng(0), 1, search.basis.levels), search.basis.n_copies
    )
    circuit = to_circuit(find_compressors.find(search), len(power).bit_length() - 1)
    assert Statevector(power).evolve(circuit).probabilities([search.cleared])[1] < 1e-20
