"""What early stopping, one budget for all rows, symmetric tomography and resampling save."""

from functools import reduce
from itertools import product

import numpy as np
from sklearn.datasets import make_moons
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

import hqc_qiskit as hq
from hqc_qiskit.maths.tomography import nearest_density_matrix
from hqc_qiskit.studies.datasets import load_dataset

from .common import best_time, ratio, seconds, split
from .pages import fill, markdown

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


def total_shots() -> list[dict]:
    """Every row is a test row once in five folds, and each fold is one call with its own budget."""
    rows = []
    for name in ("banana", "prnn_synth", "haberman"):
        data, folds = load_dataset(name), []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(data.X, data.y):
            X, y, X_test = data.X[train], data.y[train], data.X[test]
            exact, model = hq.HelstromClassifier(3).fit(X, y), hq.AerHelstromClassifier(3).fit(X, y)
            labels, proba = exact.predict(X_test), exact.predict_proba(X_test)
            figures = []
            for seed in range(max(20, 10_000 // len(test))):
                samples = model.sample(X_test, total_shots=100 * len(test), random_state=seed)
                low, high = samples.interval(0.95)
                covered = (low <= proba) & (proba <= high)
                figures.append(
                    [samples.shots.mean(), (samples.labels != labels).mean(), covered.mean()]
                )
            even = [hq.flip_probability(proba, shots).mean() for shots in (100, 500)]
            folds.append([*np.mean(figures, axis=0), *even])
        spent, wrong, coverage, few, many = np.mean(folds, axis=0)
        rows.append(
            {
                "Data": name,
                "Mean shots": f"{spent:.0f}",
                "Disagreement": f"{wrong:.4f}",
                "Even split, 100 shots": f"{few:.4f}",
                "Even split, 500 shots": f"{many:.4f}",
                "Coverage of 95% intervals": f"{coverage:.3f}",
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


if __name__ == "__main__":
    fill("hardware.md", {"shot_noise.total_shots": markdown(total_shots())})
