"""The exact path beyond the peer's reach: against its floor, at scale, and approximated."""

import time
import tracemalloc
from itertools import product

import numpy as np
import scipy.linalg
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hqc_qiskit as hq
from hqc_qiskit.maths.bases import symmetric_dimension

from .common import best_time, gaussian_classes, ratio, seconds, split


def _time(model, X, y, budget: float = 1.0) -> float:
    """Fit on four fifths of the rows, and predict the rest."""
    cut = len(X) * 4 // 5
    return best_time(lambda: model.fit(X[:cut], y[:cut]).predict_proba(X[cut:]), budget)


def floor() -> list[dict]:
    rows = []
    shapes = [(500, 20, 4), (500, 60, 1000), (1000, 100, 4), (3000, 20, 8)]
    for measurement, (size, features, n) in product(["helstrom", "pretty-good"], shapes):
        model = hq.HelstromClassifier(n, solver="gram", measurement=measurement)
        ours = _time(model, *gaussian_classes(size * 5 // 4, features), 3)
        matrix = np.random.default_rng(0).normal(size=(size, size))
        eigh = best_time(lambda m=matrix: scipy.linalg.eigh(m, driver="evd"), 3)
        rows.append(
            {
                "measurement": measurement,
                "training rows": size,
                "features": features,
                "copies": n,
                "fit and predict": seconds(ours),
                "one eigh": seconds(eigh),
                "cost": ratio(ours / eigh),
            }
        )
    return rows


def auto() -> list[dict]:
    costs = {}
    for size, features, n in product((40, 300, 1500), (1, 2, 5, 12, 40), (1, 2, 3, 5, 10, 30)):
        if symmetric_dimension(features + 1, n) <= 2000:
            data = gaussian_classes(size, features)
            times = [
                _time(hq.HelstromClassifier(n, solver=solver), *data, 0.2)
                for solver in ("auto", "symmetric", "gram")
            ]
            costs[size, features, n] = times[0] / min(times[1:])
    worst = max(costs, key=costs.get)
    return [
        {
            "shapes": len(costs),
            "median cost": f"{np.median(list(costs.values())):.2f}x",
            "worst cost": f"{costs[worst]:.2f}x",
            "at (rows, features, copies)": str(worst),
        }
    ]


def reach() -> list[dict]:
    def measure(name, n, X, X_test, y, y_test):
        model = hq.HelstromClassifier(n)
        took = best_time(lambda: model.fit(X, y).predict(X_test))
        tracemalloc.start()
        labels = model.fit(X, y).predict(X_test)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return {
            "data": name,
            "copies": n,
            "fit and predict": seconds(took),
            "peak memory": f"{peak / 1e6:.0f} MB",
            "one more row": seconds(best_time(lambda: model.predict(X_test[:1]))),
            "balanced accuracy": f"{balanced_accuracy_score(y_test, labels):.3f}",
        }

    rows = []
    for size in (100_000, 1_000_000):
        X, y = gaussian_classes(size, 8)
        rows.append(measure(f"{size:,} × 8, Gaussian", 3, X, X, y, y))
    cases = [("Hill_Valley_without_noise", 4), ("banana", 100), ("sonar", 1000), ("digits", 4)]
    return rows + [measure(name, n, *split(name)) for name, n in cases]


def low_rank() -> list[dict]:
    X, X_test, y, y_test = split("magic")
    models = {"RBF `SVC`": make_pipeline(StandardScaler(), SVC(class_weight="balanced"))}
    for rank in (100, 500, 2000):
        models[f"`max_rank={rank}`"] = hq.HelstromClassifier(8, max_rank=rank, random_state=0)
    rows = []
    for name, model in models.items():
        start = time.perf_counter()
        labels = model.fit(X, y).predict(X_test)
        took = time.perf_counter() - start
        discarded = getattr(model, "discarded_weight_", None)
        rows.append(
            {
                "model": name,
                "fit and predict": seconds(took),
                "balanced accuracy": f"{balanced_accuracy_score(y_test, labels):.3f}",
                "weight left out": "-" if discarded is None else f"{discarded.mean():.3f}",
            }
        )
    return rows
