"""A feature map, beside qiskit-machine-learning's `QSVC` and `VQC` in their own environment."""

from collections.abc import Callable
from functools import partial

from qiskit.circuit.library import zz_feature_map

import hqc_qiskit as hq

from .common import best_time, peer_environment, ratio, seconds

REQUIREMENTS = ["qiskit-machine-learning==0.9.1", "qiskit-aer"]
ROWS, TEST_ROWS, SHOTS = 160, 40, 1024
# Each peer's title, and the circuits that it runs for a predicted row.
PEERS = {
    "statevector": ("`QSVC`, statevector kernel", "-"),
    "sampled": ("`QSVC`, sampled kernel on Aer", ROWS),
    "variational": ("`VQC` on Aer, 100 steps", 1),
}
# Ours, with the peer that each is timed against.
OURS = [
    ("exact", hq.HelstromClassifier, "statevector", "-"),
    ("exact, margin", partial(hq.HelstromClassifier, measurement="margin"), "statevector", "-"),
    ("on Aer", partial(hq.AerHelstromClassifier, random_state=0), "sampled", 1),
    (
        "on Aer, whole circuits",
        partial(hq.AerHelstromClassifier, execution="joint", synthesis="generic", random_state=0),
        "sampled",
        1,
    ),
]


def _case(n_features: int, peers: list[str], ask: Callable[..., dict]) -> list[dict]:
    found = ask(features=n_features, rows=ROWS, test=TEST_ROWS, shots=SHOTS, models=peers)

    def row(title: str, took: float, accuracy: float, circuits: object, gain: str = "") -> dict:
        return {
            "features": n_features,
            "classifier": title,
            "accuracy": f"{accuracy:.2f}",
            "fit and predict": seconds(took),
            "speed-up over its `QSVC`": gain,
            "circuits a predicted row": circuits,
        }

    rows = [row(PEERS[name][0], *found[name], PEERS[name][1]) for name in peers]
    for title, make, rival, circuits in OURS:
        if rival in peers:
            model = make(encoding=zz_feature_map(n_features))
            took = best_time(lambda m=model: m.fit(found["X"], found["y"]).predict(found["X_test"]))
            accuracy = model.score(found["X_test"], found["y_test"])
            rows.append(
                row(f"HQC, {title}", took, accuracy, circuits, ratio(found[rival][0] / took))
            )
    return rows


def run() -> list[dict]:
    with peer_environment(REQUIREMENTS, "qml_worker.py") as ask:
        return _case(2, list(PEERS), ask) + _case(3, ["statevector"], ask)
