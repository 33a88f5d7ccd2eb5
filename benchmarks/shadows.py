"""`PauliFeatures`, beside PennyLane's `ClassicalShadow.expval` in an environment of its own."""

from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit

import hqc_qiskit as hq

from .common import best_time, peer_environment, ratio, seconds

REQUIREMENTS = ["pennylane==0.45.1"]
# Rows, qubits, snapshots, weight and couplings.
CASES = [
    (10, 10, 100, 2, "line"),
    (10, 25, 1000, 2, "line"),
    (3, 25, 1000, 2, "all"),
    (3, 30, 1000, 3, "line"),
    (2, 100, 1000, 2, "line"),
]
AGREEMENT = 1e-12


def _compare(case: tuple[int, int, int, int, str], ask: Callable[..., dict]) -> dict:
    n_rows, n_qubits, snapshots, weight, couplings = case
    rng = np.random.default_rng(0)
    bases, outcomes = (rng.integers(n, size=(n_rows, snapshots, n_qubits)) for n in (3, 2))
    features = hq.PauliFeatures(weight, couplings=couplings)

    def work() -> np.ndarray:
        return features.fit_transform(list(map(hq.Shadow, bases, outcomes)))

    ours, names = best_time(work), features.get_feature_names_out().astype(str)
    peer = ask(recipes=bases, bits=outcomes, names=names)
    difference = np.abs(work() * peer["matches"] - peer["values"]).max()
    assert difference <= AGREEMENT, f"the values disagree on {n_qubits} qubits"
    return {
        "rows": f"{n_rows} shadows",
        "qubits": n_qubits,
        "snapshots": f"{snapshots:,}",
        "strings": f"{len(names):,}, up to weight {weight}, {couplings}",
        "hqc_qiskit": seconds(ours),
        "PennyLane": seconds(float(peer["seconds"])),
        "speed-up": ratio(peer["seconds"] / ours),
    }


def _shallow(angles: np.ndarray) -> QuantumCircuit:
    circuit = QuantumCircuit(angles.shape[1])
    for first, layer in enumerate(angles):
        for qubit, angle in enumerate(layer):
            circuit.ry(angle, qubit)
        for qubit in range(first, len(layer) - 1, 2):
            circuit.cx(qubit, qubit + 1)
    return circuit


def _circuits(n_rows: int, noise: float) -> dict:
    rows = list(map(_shallow, np.random.default_rng(0).uniform(0, np.pi, (n_rows, 2, 40))))
    features = hq.PauliFeatures(shots=100, device=hq.depolarizing_noise(noise), random_state=0)
    time = best_time(lambda: features.fit_transform(rows))
    return {
        "rows": f"{n_rows} circuits" + f", {noise:.0%} noise" * bool(noise),
        "qubits": features.n_qubits_,
        "snapshots": features.shots,
        "strings": f"{len(features.get_feature_names_out())}, up to weight 2, line",
        "hqc_qiskit": seconds(time),
    }


def run() -> list[dict]:
    with peer_environment(REQUIREMENTS, "shadows_worker.py") as ask:
        return [*(_compare(case, ask) for case in CASES), _circuits(100, 0), _circuits(3, 0.01)]
