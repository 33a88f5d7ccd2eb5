"""What early stopping, symmetric tomography and resampling save."""

from functools import reduce
from itertools import product

import numpy as np
from sklearn.datasets import make_moons
from sklearn.metrics import balanced_accuracy_score

import hqc_qiskit as hq
from hqc_qiskit.maths.centroids.tomography import nearest_density_matrix

from .common import best_time, ratio, seconds, split

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def plain_pauli_tomography(rho: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """Linear inversion from equal shots in all Pauli settings, made a density matrix."""
    width = len(rho).bit_length() - 1
    bases = np.linalg.eigh(PAULIS)[1]
    # Each qubit's inverse map, 3P − 1, turns frequencies into weights of the basis's projectors.
    inverse = reduce(np.kron, [3 * np.eye(2) - 1] * width)
    estimate = np.zeros_like(rho, dtype=complex)
    for setting in product(bases, repeat=width):
        basis = reduce(np.kron, setting)
        chances = np.maximum((basis.conj() * (rho @ basis)).sum(axis=0).real, 0)
        counts = rng.multinomial(shots // 3**width, chances / chances.sum())
        estimate += basis * (inverse @ counts / counts.sum()) @ basis.conj().T
    return nearest_density_matrix(estimate / 3**width)


def early_stopping() -> list[dict]:
    rows = []
    for name in ("banana", "prnn_synth", "haberman"):
        X, X_test, y, _ = split(name)
        X_test = np.tile(X_test, (400_000 // len(X_test), 1))
        exact = hq.HelstromClassifier(3).fit(X, y).predict(X_test)
        fixed, early = (
            hq.AerHelstromClassifier(3, confidence=level).fit(X, y).sample(X_test, random_state=0)
            for level in (None, 0.99)
        )
        rows.append(
            {
                "data": name,
                "mean shots": f"{early.shots.mean():.0f}",
                "saving": ratio(1024 / early.shots.mean()),
                "disagreement with exact": f"{(early.labels != exact).mean():.4f}",
                "the same with 1,024 shots": f"{(fixed.labels != exact).mean():.4f}",
            }
        )
    return rows


def tomography() -> list[dict]:
    X, _, y, _ = split("haberman")
    rng, rows = np.random.default_rng(0), []
    for n, shots in product((1, 2, 3), (72_900, 7_290_000)):
        truth = hq.HelstromClassifier(n).fit(X, y).centroids(padded=True)
        ours = [
            hq.AerHelstromClassifier(n, fit_shots=shots, random_state=seed).fit(X, y).centroids()
            for seed in range(10)
        ]
        plain = [[plain_pauli_tomography(rho, shots, rng) for rho in truth] for _ in range(10)]
        errors = [
            np.square(np.abs(np.array(e) - truth)).sum(axis=(2, 3)).mean() for e in (ours, plain)
        ]
        rows.append(
            {
                "copies": n,
                "shots a class": f"{shots:,}",
                "error": f"{errors[0] ** 0.5:.2g}",
                "plain Pauli": f"{errors[1] ** 0.5:.2g}",
                "fewer shots for equal error": ratio(errors[1] / errors[0]),
            }
        )
    return rows


def sweep() -> list[dict]:
    X, y = make_moons(1200, noise=0.2, random_state=5)
    model = hq.AerHelstromClassifier(3, random_state=0)
    once = best_time(lambda: model.fit(X[:200], y[:200]).predict(X[200:]))
    whole = best_time(
        lambda: hq.shot_sweep(
            model, X[:200], y[:200], X[200:], y[200:], shots=4 ** np.arange(10), repeats=100
        )
    )
    return [
        {
            "one fit and predict": seconds(once),
            "shot_sweep": seconds(whole),
            "cost": ratio(whole / once),
        }
    ]


def under_noise() -> list[dict]:
    noise = hq.depolarizing_noise(0.01, one_qubit=0)
    settings = {"ideal": {}, "short": {"device": noise}}
    settings["generic"] = {"device": noise, "synthesis": "generic"}
    rows = []
    for (name, sizes), n in product([("balanced", 1200), ("unbalanced", (960, 240))], (2, 3)):
        X, y = make_moons(sizes, noise=0.25, random_state=8)
        row = {"classes": name, "copies": n}
        for setting, params in settings.items():
            model = hq.AerHelstromClassifier(n, random_state=0, **params).fit(X[:200], y[:200])
            row[setting] = f"{balanced_accuracy_score(y[200:], model.predict(X[200:])):.3f}"
        rows.append(row)
    return rows
