"""Today's code beside release 0.2.0, and wide inputs beside the library that does that one step."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import Statevector
from sklearn.decomposition import PCA

import hqc_qiskit as hq

from .common import best_time, gaussian_classes, ratio, seconds

RELEASE = "e2561f7"
ROOT = Path(__file__).parent.parent


def _times(folder: Path | str) -> dict[str, float]:
    worker = [sys.executable, Path(__file__).with_name("release_worker.py")]
    return json.loads(subprocess.check_output(worker, env=os.environ | {"PYTHONPATH": str(folder)}))


def _row(job: str, name: str, theirs: float, ours: float) -> dict:
    return {
        "job": job,
        name: seconds(theirs),
        "hqc_qiskit": seconds(ours),
        "speed-up": ratio(theirs / ours),
    }


def run() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "hqc_qiskit"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        before = _times(folder)
    return [_row(job, "release 0.2.0", before[job], now) for job, now in _times(ROOT).items()]


def wide() -> list[dict]:
    rows = []
    for shape in [(100, 8000), (100, 20_000), (1000, 8000)]:
        X, y = gaussian_classes(*shape)
        for params, peer in [({"n_components": 7}, PCA(7)), ({"standardize": "whiten"}, PCA())]:
            [(name, value)] = params.items()
            job = f"fit with `{name}={value!r}`, {shape[0]:,} × {shape[1]:,}, against `{peer}`"
            ours = best_time(partial(hq.HelstromClassifier(**params).fit, X, y))
            rows.append(_row(job, "the peer", best_time(partial(peer.fit, X)), ours))
    ansatz, rng = efficient_su2(20, reps=1), np.random.default_rng(0)
    circuits = [ansatz.assign_parameters(rng.normal(size=ansatz.num_parameters)) for _ in range(4)]
    model = hq.HelstromClassifier(encoding="precomputed")
    ours = best_time(partial(model.fit, circuits, [0, 1, 0, 1]))
    theirs = best_time(lambda: list(map(Statevector, circuits)))
    return [
        *rows,
        _row("fit on 4 circuits of 20 qubits, against `Statevector`", "the peer", theirs, ours),
    ]
