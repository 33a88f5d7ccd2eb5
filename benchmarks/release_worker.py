"""Times jobs with whichever `hqc_qiskit` is on the path, by its public names alone."""

import json
import sys
import time

import numpy as np

import hqc_qiskit as hq

NOISE = hq.depolarizing_noise(0.01)
NOISY_STATES = hq.Device(NOISE, noisy_stages=["training", "preparation"])
TRAINED = {"measurement": "margin", "max_gates": 12}


def simulated(n_copies=1, **params):
    return hq.AerHelstromClassifier(n_copies, random_state=0, **params)


# name: (the model, its rows, their features)
JOBS = {
    "ideal simulation, 8,000 × 2": (simulated(), 8000, 2),
    "ideal simulation, 4,000 × 3": (simulated(2), 4000, 3),
    "ideal simulation, 4,000 × 15": (simulated(), 4000, 15),
    "noisy preparation, 4,000 × 3": (simulated(2, device=NOISY_STATES), 4000, 3),
    "noisy preparation, 2,000 × 15": (simulated(device=NOISY_STATES), 2000, 15),
    "ideal simulation, 20 × 2": (simulated(2), 20, 2),
    "short circuit with noise, n = 3, 250 × 2": (simulated(3, device=NOISE), 250, 2),
    "12 trained gates with noise, 500 × 15": (simulated(device=NOISE, **TRAINED), 500, 15),
    "12 gates for centroids, n = 2, 500 × 7": (simulated(2, max_gates=12), 500, 7),
    "Torino, n = 2, 250 × 2": (simulated(2, device=hq.fake_backend("torino")), 250, 2),
    "exact, n = 3, 100,000 × 8": (hq.HelstromClassifier(3), 100_000, 8),
    "exact, n = 4, 1,000 × 30": (hq.HelstromClassifier(4), 1000, 30),
    "exact, n = 2, 100 × 4": (hq.HelstromClassifier(2), 100, 4),
    "exact margin, n = 2, 4,000 × 10": (hq.HelstromClassifier(2, measurement="margin"), 4000, 10),
}


def seconds(model, n_rows, n_features):
    """The fastest fit on half of the rows plus prediction of the others, in about two seconds."""
    y, half, times = np.arange(n_rows) % 2, n_rows // 2, []
    X = np.random.default_rng(7).normal(size=(n_rows, n_features)) + y[:, None] / n_features**0.5
    while len(times) < 2 or (sum(times) < 2 and len(times) < 25):
        start = time.perf_counter()
        model.fit(X[:half], y[:half]).predict(X[half:])
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    json.dump({name: seconds(*job) for name, job in JOBS.items()}, sys.stdout)
