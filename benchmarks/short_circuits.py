"""Two-qubit gates of short measurement circuits, against Qiskit's synthesis and its routing."""

import time
from functools import reduce

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Statevector
from qiskit.synthesis import qs_decomposition
from qiskit.transpiler import CouplingMap

from hqc_qiskit import HelstromClassifier
from hqc_qiskit.circuits.synthesis import CompiledMeasurement, dilate, synthesize_short
from hqc_qiskit.maths.bases import ProductBasis, SymmetricBasis
from hqc_qiskit.maths.measurements.measurement import Measurement
from hqc_qiskit.maths.states import PureStates

from .common import gaussian_classes, seconds

# By features and copies, the most two-qubit gates that a short circuit may take.
LIMITS = {(2, 2): 20, (3, 2): 30, (2, 3): 60, (3, 3): 140, (7, 2): 450, (2, 4): 300}
DATA_SEEDS = (101, 102, 103, 104, 105)


def problem(features: int, copies: int, seed: int) -> tuple[Measurement, SymmetricBasis]:
    """The Helstrom measurement for two Gaussian classes of 100 rows each."""
    X, y = gaussian_classes(200, features, seed)
    measurement = HelstromClassifier(copies, solver="symmetric").fit(X, y)._model.measurement
    return measurement, measurement.basis


def padded_levels(basis: SymmetricBasis) -> int:
    return 1 << (basis.levels - 1).bit_length()


def probability_error(
    compiled: CompiledMeasurement, measurement: Measurement, basis: SymmetricBasis
) -> float:
    """The largest difference from the exact probabilities on random tensor powers."""
    states = np.random.default_rng(0).normal(size=(10, basis.levels))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    exact = measurement.leads(PureStates(states)) + 0.5
    padded = np.pad(states, ((0, 0), (0, padded_levels(basis) - basis.levels)))
    powers = (Statevector(reduce(np.kron, [state] * basis.n_copies)) for state in padded)
    strings = np.array([power.evolve(compiled.circuit).probabilities() for power in powers])
    return float(np.abs(strings @ compiled.class_weights - exact).max())


def run() -> list[dict]:
    """With all-to-all connectivity. The time and the error are the worst over the data seeds."""
    rows = []
    for (features, copies), limit in LIMITS.items():
        counts, times, errors = [], [], []
        for seed in DATA_SEEDS:
            measurement, basis = problem(features, copies, seed)
            start = time.perf_counter()
            compiled = synthesize_short(measurement, seed=seed)
            times.append(time.perf_counter() - start)
            counts.append(compiled.circuit.num_nonlocal_gates())
            errors.append(probability_error(compiled, measurement, basis))
        unitary, _ = dilate(measurement.within(ProductBasis.of_qubits(basis.levels, copies)))
        rows.append(
            {
                "Features, copies": f"{features}, {copies}",
                "Qiskit": f"{qs_decomposition(unitary.astype(complex)).num_nonlocal_gates():,}",
                "Short": " to ".join(map(str, sorted({min(counts), max(counts)}))),
                "Limit": limit,
                "Compile time": seconds(max(times)),
                "Probability error": f"{max(errors):.0e}",
            }
        )
    return rows


def heavy_hex_patch(n_qubits: int) -> list[tuple[int, int]]:
    """The qubits nearest to a junction of a heavy-hex lattice, numbered along its arms."""
    lattice = CouplingMap.from_heavy_hex(5)
    junction = max(lattice.physical_qubits, key=lambda qubit: len(lattice.neighbors(qubit)))
    nearest = np.argsort(lattice.distance_matrix[junction], kind="stable")[1:n_qubits].tolist()
    paths = sorted(list(lattice.shortest_undirected_path(junction, qubit)) for qubit in nearest)
    return list(lattice.reduce([junction, *(path[-1] for path in paths)]).get_edges())


def routed_count(circuit: QuantumCircuit, edges: list[tuple[int, int]]) -> int:
    """After Qiskit's routing, which may choose any layout."""
    coupling = CouplingMap(edges)
    coupling.make_symmetric()
    return transpile(
        circuit,
        coupling_map=coupling,
        basis_gates=["u", "cx"],
        optimization_level=1,
        seed_transpiler=0,
    ).num_nonlocal_gates()


def coupled() -> list[dict]:
    """Fitted to a coupling map, against the all-to-all circuit routed afterwards."""
    rows = []
    for features, copies in LIMITS:
        measurement, _ = problem(features, copies, DATA_SEEDS[0])
        free = synthesize_short(measurement, seed=0).circuit
        row = {"Features, copies": f"{features}, {copies}", "All-to-all": free.num_nonlocal_gates()}
        line = [(qubit, qubit + 1) for qubit in range(free.num_qubits - 1)]
        for name, edges in {"Line": line, "Heavy-hex": heavy_hex_patch(free.num_qubits)}.items():
            fitted = synthesize_short(measurement, seed=0, coupling=edges).circuit
            row[f"{name}, fitted"] = fitted.num_nonlocal_gates()
            row[f"{name}, routed"] = routed_count(free, edges)
        rows.append(row)
    return rows
