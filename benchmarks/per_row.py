"""Fit plus predict, against one `StatePreparation` circuit per row."""

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import StatePreparation
from qiskit_aer import AerSimulator
from sklearn.datasets import make_moons

import hqc_qiskit as hq

from .common import best_time, ratio, seconds

SHOTS = 1024


def one_circuit_per_row(states, y, test_states, n_copies, noise_model):
    """HQC as a Qiskit user would write it: transpiled at level 1, and one job for each stage."""
    width = 2 * n_copies
    trainer = AerSimulator(method="density_matrix", noise_model=noise_model)
    predictor = AerSimulator(noise_model=noise_model, seed_simulator=0)
    basis = ["rz", "sx", "x", "cx"] if noise_model else ["u", "cx"]

    def prepared(rows):
        circuits = [QuantumCircuit(width) for _ in rows]
        for circuit, state in zip(circuits, rows, strict=True):
            for copy in range(n_copies):
                circuit.append(StatePreparation([*state, 0]), [2 * copy, 2 * copy + 1])
        return transpile(circuits, basis_gates=basis, optimization_level=1)

    circuits = prepared(states)
    for circuit in circuits:
        circuit.save_density_matrix()
    result = trainer.run(circuits, shots=1).result()
    matrices = np.array([result.data(row)["density_matrix"].data for row in range(len(y))])
    values, vectors = np.linalg.eigh(matrices[y == 1].mean(axis=0) - matrices[y == 0].mean(axis=0))
    measurement = QuantumCircuit(width)
    measurement.unitary(vectors.conj().T, range(width))
    # Without noise, Aer takes the measurement as one matrix, which is far quicker than its gates.
    if noise_model:
        measurement = transpile(measurement, basis_gates=basis, optimization_level=1)
    circuits = [circuit.compose(measurement) for circuit in prepared(test_states)]
    for circuit in circuits:
        circuit.measure_all()
    counts = predictor.run(circuits, shots=SHOTS).result().get_counts()
    hits = [sum(n for bits, n in row.items() if values[int(bits, 2)] > 0) for row in counts]
    return np.array(hits) / SHOTS


def _case(n_copies: int, noisy: bool, variants: list[dict]) -> list[dict]:
    X, y = make_moons(250, noise=0.2, random_state=11)
    states = hq.HelstromClassifier().fit(X[:200], y[:200]).encode(X)
    device = hq.depolarizing_noise(0.01) if noisy else None
    found = {}
    plain = best_time(
        lambda: found.update(
            plain=one_circuit_per_row(states[:200], y[:200], states[200:], n_copies, device)
        ),
        budget=3,
    )
    rows = []
    for params in variants:
        model = hq.AerHelstromClassifier(n_copies, device=device, random_state=0, **params)
        ours = best_time(lambda m=model: m.fit(X[:200], y[:200]).predict(X[200:]), budget=2)
        if not noisy:
            gap = np.abs(model.predict_proba(X[200:])[:, 1] - found["plain"]).max()
            assert gap < 5 / np.sqrt(2 * SHOTS), "the two disagree by more than shot noise"
        rows.append(
            {
                "copies": n_copies,
                "gates": "1% noise" if noisy else "ideal",
                "setting": ", ".join(f'`{k}="{v}"`' for k, v in params.items()) or "default",
                "one circuit per row": seconds(plain),
                "hqc_qiskit": seconds(ours),
                "speed-up": ratio(plain / ours),
            }
        )
    return rows


def run() -> list[dict]:
    ideal = [_case(n, False, [{}, {"execution": "joint"}]) for n in (1, 2, 3, 4)]
    noisy = [_case(n, True, [{}, {"synthesis": "generic"}]) for n in (2, 3)]
    return [row for rows in ideal + noisy for row in rows]
