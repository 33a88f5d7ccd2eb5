"""What copies and wide registers cost in simulation, and the gates that prepare a state."""

import time
from functools import partial
from itertools import pairwise

import numpy as np
from sklearn.datasets import make_moons

import hqc_qiskit as hq
from hqc_qiskit.circuits.preparation import plan_preparation
from hqc_qiskit.maths.states import register_qubits

from .common import best_time, gaussian_classes, ratio, seconds, split

MOST_ROWS = 500
COPIES = {"Hill_Valley_with_noise": 4, "breast_cancer": 4, "digits": 4, "appendicitis": 4}
COPIES |= {"wine": 4, "bupa": 4, "saheart": 4, "sonar": 32}


def _copies(name: str, n_copies: int) -> dict:
    X, X_test, y, _ = split(name)
    X, y, X_test = X[: MOST_ROWS * 4 // 5], y[: MOST_ROWS * 4 // 5], X_test[: MOST_ROWS // 5]
    models = [hq.AerHelstromClassifier(n, random_state=0) for n in (1, n_copies)]
    one, many = (best_time(lambda m=model: m.fit(X, y).predict(X_test)) for model in models)
    exact = hq.HelstromClassifier(n_copies).fit(X, y).predict_proba(X_test)
    difference = np.abs(models[1].vote_probabilities(X_test) - exact).max()
    return {
        "data": name,
        "copies": n_copies,
        "qubits": models[1].n_qubits_,
        "one copy": seconds(one),
        "all copies": seconds(many),
        "cost": ratio(many / one),
        "probability difference": f"{difference:.0e}",
    }


def copies() -> list[dict]:
    return [_copies(*case) for case in COPIES.items()]


def wide() -> list[dict]:
    rows = []
    for n_features in (30, 63, 100, 784):
        X, y = gaussian_classes(100, n_features)
        model = hq.AerHelstromClassifier(random_state=0)
        fit, predict = best_time(partial(model.fit, X, y)), best_time(partial(model.predict, X))
        rows.append(
            {
                "features": n_features,
                "trained by": model.training_.partition(" on ")[0],
                "fit, a row": seconds(fit / len(X)),
                "predict, a row": seconds(predict / len(X)),
                "fit over predict": ratio(fit / predict),
            }
        )
    return rows


def _noisy_copies(n_copies: int, measurement: str) -> dict:
    X, y = make_moons(220, noise=0.2, random_state=0)
    device = hq.depolarizing_noise(0.01, readout=0.01)
    model = hq.AerHelstromClassifier(
        n_copies,
        measurement=measurement,
        shots=256,
        device=device,
        max_gates=3 * n_copies,
        random_state=0,
    )
    start = time.perf_counter()
    model.fit(X[:200], y[:200])
    fitted = time.perf_counter()
    accuracy = model.score(X[200:], y[200:])
    return {
        "qubits": model.n_qubits_,
        "measurement": model.measurement_,
        "fit": seconds(fitted - start),
        "predict, a row": seconds((time.perf_counter() - fitted) / 20),
        "accuracy": f"{accuracy:.2f}",
    }


def trajectories() -> list[dict]:
    return [
        _noisy_copies(*case) for case in [(4, "auto"), (7, "auto"), (10, "auto"), (10, "margin")]
    ]


def _count_cx(n_features: int, on_line: bool) -> int:
    line = list(pairwise(range(register_qubits(n_features + 1)))) if on_line else None
    return int((plan_preparation(n_features + 1, line).gates[:, 0] >= 0).sum())


def preparation() -> list[dict]:
    """A few widths, and last the one up to 63 features at which a line costs most."""
    worst = max(range(2, 64), key=lambda d: _count_cx(d, True) / _count_cx(d, False))
    counts = [(d, _count_cx(d, False), _count_cx(d, True)) for d in (7, 15, 30, 63, worst)]
    return [
        {"features": d, "all pairs coupled": free, "on a line": line, "cost": ratio(line / free)}
        for d, free, line in counts
    ]
