"""Fit plus `predict_proba`, beside the `hqc` package in an environment of its own."""

from collections.abc import Callable

import numpy as np

import hqc_qiskit as hq
from hqc_qiskit.maths.bases import symmetric_dimension

from .common import best_time, peer_environment, ratio, seconds, split

# Its fit raises on later NumPy releases. These pins have wheels up to Python 3.11.
REQUIREMENTS = ["hqc==0.1.4", "numpy==1.23.5", "scikit-learn<1.4", "scipy<1.12"]
CASES = [
    ("banana", 1),
    ("banana", 4),
    ("banana", 5),
    ("appendicitis", 3),
    ("lupus", 1),
    ("haberman", 2),
    ("sonar", 1),
    ("Hill_Valley_with_noise", 1),
    ("phoneme", 2),
]


def _compare(name: str, n_copies: int, ask: Callable[..., dict]) -> dict:
    X, X_test, y, _ = split(name)
    # The peer does not scale, so both get rows that are scaled already.
    mean, spread = X.mean(axis=0), 2 * np.sqrt(X.shape[1]) * X.std(axis=0)
    X, X_test = (X - mean) / spread, (X_test - mean) / spread
    peer = ask(X=X, y=y, X_test=X_test, n_copies=n_copies)
    model = hq.HelstromClassifier(n_copies, standardize=False)
    ours = best_time(lambda: model.fit(X, y).predict_proba(X_test))
    gap = np.abs(model.predict_proba(X_test) - peer["proba"]).max(axis=1)
    # The peer shares out the null space by rounding noise, so rows with weight w in it may
    # differ by w/2.
    positive = hq.HelstromClassifier(n_copies, standardize=False, null_space="positive").fit(X, y)
    leeway = np.abs(positive.predict_proba(X_test) - model.predict_proba(X_test))[:, 1]
    assert (gap <= leeway + 1e-8).all(), f"the probabilities disagree on {name}"
    full = len(X) >= symmetric_dimension(X.shape[1] + 1, n_copies)
    return {
        "data": name,
        "copies": n_copies,
        "hqc": seconds(float(peer["seconds"])),
        "hqc_qiskit": seconds(ours),
        "speed-up": ratio(peer["seconds"] / ours),
        "probability difference": f"{gap.max():.0e}" if full else "null space only",
    }


def run() -> list[dict]:
    with peer_environment(REQUIREMENTS, "peer_worker.py") as ask:
        return [_compare(data, n_copies, ask) for data, n_copies in CASES]
