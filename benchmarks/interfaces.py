"""Every public method, function, command and notebook, on a usual input and on ten times that."""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
from nbclient import NotebookClient
from qiskit.circuit.library import zz_feature_map
from qiskit_aer.primitives import SamplerV2
from scipy.sparse import csr_array
from sklearn.base import clone

import hqc_qiskit as hq

from .common import best_time, gaussian_classes, ratio, seconds

USUAL_ROWS = 500


def _command(*arguments, folder):
    command = [sys.executable, "-m", "hqc_qiskit", *map(str, arguments)]
    return lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)


def _drawn(make):
    def draw():
        make().figure_.canvas.draw()
        plt.close("all")

    return draw


def _jobs(n_rows: int, folder: Path) -> dict:
    X, y = gaussian_classes(n_rows, 2, seed=23)
    table = folder / "table.csv"
    pd.DataFrame(X, columns=["a", "b"]).assign(target=y).to_csv(table, index=False)
    # Matrices grow with the square of their side, so this is ten times the numbers.
    side = round(64 * (n_rows / USUAL_ROWS) ** 0.5)
    states = [np.cov(gaussian_classes(2 * side, side, seed)[0].T) for seed in (0, 1)]
    states = [state / np.trace(state) for state in states]
    exact, nearest = (
        hq.HelstromClassifier(3).fit(X, y),
        hq.QuantumNearestMeanClassifier(3).fit(X, y),
    )

    def aer(**params):
        return hq.AerHelstromClassifier(3, random_state=0, **params)

    ideal, proba = aer().fit(X, y), exact.predict_proba(X)
    report, sweep = hq.cross_check(aer(), X, y), hq.shot_sweep(aer(), X, y, X, y)
    noise, backend = hq.depolarizing_noise(0.01), hq.fake_backend("guadalupe")
    early_noise = hq.Device(noise, noisy_stages=["training", "preparation"])
    margin, sparse = hq.HelstromClassifier(3, measurement="margin"), csr_array(X)
    mapped = hq.HelstromClassifier(3, encoding=zz_feature_map(2))
    given, vectors = hq.HelstromClassifier(3, encoding="precomputed"), mapped.fit(X, y).encode(X)
    mixed = 0.9 * np.einsum("ri,rj->rij", vectors, vectors.conj()) + 0.1 * np.eye(4) / 4
    circuits = [mapped.encoding.assign_parameters(x) for x in X]
    many = np.argsort(np.argsort(np.arctan2(*X.T))) * 100 // n_rows
    ten = hq.HelstromClassifier(3).fit(X, many // 10).predict_proba(X)
    exported = aer(max_gates=4).fit(X, y)
    result = SamplerV2(seed=0).run([exported.pub(X, shots=64)]).result()
    return {
        "exact `fit`": lambda: exact.fit(X, y),
        "exact `predict`, `predict_proba`, `decision_function`": lambda: (
            exact.predict(X),
            exact.predict_proba(X),
            exact.decision_function(X),
        ),
        "exact dense matrices": lambda: (exact.observable(), exact.projectors(), exact.effects()),
        "nearest mean `fit`, `predict`": lambda: nearest.fit(X, y).predict(X),
        "`leave_one_out_decision`": lambda: hq.leave_one_out_decision(exact, X, y),
        "`HelstromClassifierCV`": lambda: hq.HelstromClassifierCV().fit(X, y).predict(X),
        "Aer `fit`": lambda: ideal.fit(X, y),
        "Aer `predict`": lambda: ideal.predict(X),
        "Aer `sample`, `interval`": lambda: ideal.sample(X).interval(),
        "Aer dense matrices": lambda: (ideal.observable(), ideal.projectors(), ideal.effects()),
        "Aer `fit`, `circuit`, `resources`": lambda: (
            ideal.fit(X, y).circuit(X[0]),
            ideal.resources(),
        ),
        "Aer with `confidence`": lambda: aer(confidence=0.99).fit(X, y).predict(X),
        "Aer with `fit_shots`": lambda: aer(fit_shots=20 * n_rows).fit(X, y).predict(X),
        "Aer with a noise model": lambda: aer(device=noise).fit(X, y).predict(X),
        "Aer with a fake device": lambda: aer(device=backend).fit(X, y).predict(X),
        "exact, margin measurement": lambda: margin.fit(X, y).predict(X),
        "exact, sparse rows": lambda: hq.HelstromClassifier(3).fit(sparse, y).predict(sparse),
        "exact, feature map": lambda: mapped.fit(X, y).predict(X),
        "exact, complex vectors": lambda: given.fit(vectors, y).predict(vectors),
        "exact, density matrices": lambda: given.fit(mixed, y).predict(mixed),
        "exact, 100 classes": lambda: hq.HelstromClassifier(3).fit(X, many).predict(X),
        "`helstrom_bound_`, 10 classes": lambda: (
            hq.HelstromClassifier(3).fit(X, many // 10).helstrom_bound_
        ),
        "`HelstromClassifierCV`, 100 classes": lambda: hq.HelstromClassifierCV().fit(X, many),
        "`HelstromClassifierCV` with a fake device": lambda: (
            hq.HelstromClassifierCV(device=backend, shots=1024).fit(X, y).predict(X)
        ),
        "Aer, 12 copies": lambda: aer().set_params(n_copies=12).fit(X, y).predict(X),
        "Aer, 12 noisy copies": lambda: (
            aer(device=early_noise).set_params(n_copies=12).fit(X, y).predict(X)
        ),
        "Aer with `max_gates`": lambda: aer(max_gates=12).fit(X, y).predict(X),
        "Aer, margin, `max_gates`, a fake device": lambda: (
            aer(max_gates=12, measurement="margin", device=backend).fit(X, y).predict(X)
        ),
        "Aer, feature map": lambda: aer(encoding=mapped.encoding).fit(X, y).predict(X),
        "Aer, density matrices": lambda: aer(encoding="precomputed").fit(mixed, y).predict(mixed),
        "Aer, rows that are circuits": lambda: (
            aer(encoding="precomputed").fit(circuits, y).predict(circuits)
        ),
        "Aer `sample(total_shots=)`": lambda: ideal.sample(X, total_shots=100 * n_rows),
        "`pub`, `read`": lambda: (exported.pub(X, shots=64), exported.read(result)),
        "closed forms, 10 classes": lambda: (
            hq.expected_accuracy(ten, many // 10, 1024),
            hq.shots_needed(ten, 0.9),
        ),
        "`minimum_error_measurement`": lambda: hq.minimum_error_measurement(states),
        "`GateBudgetDisplay`": _drawn(
            lambda: hq.GateBudgetDisplay.from_estimator(aer(device=noise), X, y, X, y)
        ),
        "`cross_check`": lambda: hq.cross_check(aer(), X, y),
        "`shot_sweep`": lambda: hq.shot_sweep(aer(), X, y, X, y),
        "closed forms": lambda: (hq.expected_accuracy(proba, y, 1024), hq.shots_needed(proba)),
        "density-matrix functions": lambda: (
            hq.helstrom_bound(*states),
            hq.helstrom_measurement(*states),
            hq.pretty_good_measurement(states),
            hq.trace_distance(*states),
        ),
        "`save_model`, `load_model`": lambda: (
            hq.save_model(ideal, folder / "model"),
            hq.load_model(folder / "model"),
        ),
        "exact, ridge measurement": lambda: clone(exact).set_params(measurement="ridge").fit(X, y),
        "`check_run`": lambda: hq.check_run(exported, result, X, y),
        "`recalibrate`": lambda: exported.recalibrate(result, y),
        "`PauliFeatures`, vectors": lambda: hq.PauliFeatures().fit_transform(vectors),
        "`load_dataset`": lambda: hq.load_dataset(table),
        "`ShotSweepDisplay`": _drawn(lambda: hq.ShotSweepDisplay.from_sweep(sweep)),
        "`ProbabilityDisplay`": _drawn(lambda: hq.ProbabilityDisplay.from_report(report)),
        "`DecisionRegionDisplay`": _drawn(
            lambda: hq.DecisionRegionDisplay.from_estimator(ideal, X, y)
        ),
        "`CentroidDisplay`": _drawn(lambda: hq.CentroidDisplay.from_estimator(ideal)),
        "`BoundDisplay`": _drawn(lambda: hq.BoundDisplay.from_estimator(exact, X, y)),
        "`hqc-qiskit compare`": _command("compare", table, folder=folder),
        "`hqc-qiskit shots`": _command("shots", table, folder=folder),
        "`hqc-qiskit benchmark --splits 1`": _command(
            "benchmark",
            "--datasets",
            table,
            "--splits",
            1,
            "--results",
            f"{n_rows}.jsonl",
            folder=folder,
        ),
    }


def by_size() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            {name: best_time(job, 0.5) for name, job in _jobs(n_rows, Path(folder)).items()}
            for n_rows in (USUAL_ROWS, 10 * USUAL_ROWS)
        )
    return [
        {
            "interface": name,
            f"{USUAL_ROWS} rows": seconds(small[name]),
            f"{10 * USUAL_ROWS:,} rows": seconds(large[name]),
            "growth": ratio(large[name] / small[name]),
        }
        for name in small
    ]


def whole_runs() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        commands = [
            "--help",
            "compare",
            "compare banana --copies 1 2 3 4",
            "compare Hill_Valley_with_noise --copies 1 2 3 4",
            "compare appendicitis --copies 4",
            "compare --device torino",
            "shots",
            "benchmark --quick",
            "benchmark --protocol paper --classifiers HQC1 HQC2 HQC3 HQC4 --jobs 2",
        ]
        jobs = {f"`hqc-qiskit {c}`": _command(*c.split(), folder=folder) for c in commands}
        for path in sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb")):
            client = NotebookClient(
                nbformat.read(path, 4), resources={"metadata": {"path": folder}}
            )
            jobs[f"`{path.name}`"] = client.execute
        return [{"run": name, "time": seconds(best_time(job))} for name, job in jobs.items()]
