"""The minimum-error measurement, beside toqito's semidefinite program in its own environment."""

from collections.abc import Callable

import numpy as np

from hqc_qiskit.maths.measurements.discrimination import minimum_error

from .common import best_time, peer_environment, ratio, seconds

REQUIREMENTS = ["toqito==1.1.8"]
# The number of states, their dimension, their rank and their kind of numbers.
CASES = [
    (3, 4, 4, "complex"),
    (4, 16, 1, "complex"),
    (4, 16, 4, "complex"),
    (4, 16, 16, "real"),
    (4, 16, 16, "complex"),
    (4, 24, 24, "complex"),
]
AGREEMENT = 1e-6


def _compare(n_states: int, dimension: int, rank: int, kind: str, ask: Callable[..., dict]) -> dict:
    real, imaginary = np.random.default_rng(0).normal(size=(2, n_states, dimension, rank))
    roots = real if kind == "real" else real + 1j * imaginary
    roots /= np.linalg.norm(roots, axis=(1, 2), keepdims=True)
    states = roots @ roots.conj().mT
    peer = ask(states=states)
    ours = best_time(lambda: minimum_error(states / n_states))
    result = minimum_error(states / n_states)
    difference = abs(result.success - peer["success"])
    assert difference <= AGREEMENT, f"the chances of success disagree at dimension {dimension}"
    return {
        "random states": f"{n_states} {kind}, of rank {rank}",
        "dimension": dimension,
        "toqito": seconds(float(peer["seconds"])),
        "hqc_qiskit": seconds(ours),
        "speed-up": ratio(peer["seconds"] / ours),
        "difference in success": f"{difference:.0e}",
        "certified gap": f"{result.gap:.0e}",
    }


def run() -> list[dict]:
    with peer_environment(REQUIREMENTS, "minimum_error_worker.py") as ask:
        return [_compare(*case, ask) for case in CASES]
