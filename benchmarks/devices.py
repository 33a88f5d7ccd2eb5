"""Every fake backend, as a backend and as a noise model, against Qiskit's preset pass manager.

`python -m benchmarks.devices` writes the tables of docs/devices.md.
"""

import time
import warnings
from statistics import median

import numpy as np
from qiskit.providers import BackendV2
from qiskit.transpiler import TranspilerError, generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from hqc_qiskit import (
    AerHelstromClassifier,
    Device,
    HelstromClassifier,
    expected_accuracy,
    fake_backend,
)
from hqc_qiskit.circuits.devices.device import fake_backends
from hqc_qiskit.circuits.devices.hardware import stated_channel

from .accuracy import load
from .common import ratio, seconds
from .noisy_accuracy import GATES, GROUPS, MOST_ROWS, SHOTS
from .pages import fill, markdown

X, Y = make_moons(80, noise=0.2, random_state=0)
# (features, copies). One feature takes one qubit for each copy, and two take two.
SIZES = {"backend": [(1, 1), (2, 1), (2, 2), (2, 3)], "noise model": [(1, 1), (2, 1), (2, 2)]}
# Contrast is on a scale from 0 to 1. A gap below this is within what the choice of circuit moves.
CLEAR_GAP = 0.05
N_WORST = 5


def _lead(model: HelstromClassifier | AerHelstromClassifier, n_features: int) -> float:
    """How much more often a shot votes for class 1 on that class's rows than on the other's."""
    rows = X[:, :n_features]
    votes = model.fit(rows, Y).predict_proba(rows)[:, 1]
    return votes[Y == 1].mean() - votes[Y == 0].mean()


def contrast(device: Device, n_features: int, n_copies: int) -> float:
    """The share of the exact classifier's lead that is left on `device`."""
    model = AerHelstromClassifier(n_copies, device=device, shots=None, random_state=0)
    return _lead(model, n_features) / _lead(HelstromClassifier(n_copies), n_features)


def _preset_contrast(source: BackendV2 | NoiseModel, backend: BackendV2, *size: int) -> float:
    manager = generate_preset_pass_manager(backend=backend, seed_transpiler=0)
    try:
        return contrast(Device(source, pass_manager=manager), *size)
    except ValueError as error:
        if not isinstance(error.__cause__, TranspilerError):
            raise
        return np.nan


def cases(name: str) -> list[dict]:
    backend = fake_backend(name)
    sources = {"backend": backend, "noise model": NoiseModel.from_backend(backend)}
    return [
        {
            "Device": name,
            "Given as": kind,
            "Qubits": n_features * n_copies,
            "Ours": contrast(Device(source), n_features, n_copies),
            "Preset": _preset_contrast(source, backend, n_features, n_copies),
        }
        for kind, source in sources.items()
        for n_features, n_copies in SIZES[kind]
        if n_features * n_copies <= backend.num_qubits
    ]


def idle() -> list[dict]:
    return [
        {
            "Device": name,
            "Copies": n_copies,
            "Without idle decay": f"{contrast(Device(backend, idle_decay=False), 2, n_copies):.3f}",
            "With idle decay": f"{contrast(Device(backend), 2, n_copies):.3f}",
        }
        for name, backend in [(name, fake_backend(name)) for name in ("sherbrooke", "torino")]
        for n_copies in (1, 2, 3)
    ]


def three_qubit_model(device: Device, n_features: int) -> AerHelstromClassifier:
    """Seven components fill three qubits. Fewer than four features take two."""
    kept = 7 if n_features > 7 else None
    trained = {"measurement": "margin", "max_gates": GATES, "n_components": kept}
    return AerHelstromClassifier(**trained, shots=SHOTS, device=device, random_state=0)


def patch_splits() -> list[list[np.ndarray]]:
    """A split of each real set that has the features for three qubits."""
    sets = (load(name, MOST_ROWS) for name in " ".join(GROUPS.values()).split())
    return [
        train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
        for X, y in sets
        if X.shape[1] > 3
    ]


def patch_figures(model: AerHelstromClassifier, X: np.ndarray, y: np.ndarray) -> list[float]:
    """The patches, the device's seconds a row, and the balanced accuracy over all shot noise."""
    size, truth = model.resources(), np.searchsorted(model.classes_, y)
    score = expected_accuracy(model.vote_probabilities(X), truth, SHOTS, balanced=True).mean
    return [len(size.patches), size.seconds_per_row, score]


def patches() -> list[dict]:
    """One patch against "auto", as means over the sets."""
    table, splits = [], patch_splits()
    for name in ("Torino", "Fez"):
        backend, figures = fake_backend(name), []
        for X, X_test, y, y_test in splits:
            for count in (1, "auto"):
                model = three_qubit_model(Device(backend, patches=count), X.shape[1])
                stated_channel.cache_clear()  # A user's first fit has to build its channels.
                start = time.perf_counter()
                model.fit(X, y)
                figures.append([time.perf_counter() - start, *patch_figures(model, X_test, y_test)])
        one, auto = np.reshape(figures, (-1, 2, 4)).mean(axis=0)
        table.append(
            {
                "Device": name,
                "Sets": len(splits),
                "Patches": f"{auto[1]:.1f}",
                "Device time a row": f"{seconds(one[2])} → {seconds(auto[2])}",
                "Less by": f"{one[2] / auto[2]:.1f}x",
                "Balanced accuracy": f"{one[3]:.4f} → {auto[3]:.4f}",
                "Fit": f"{seconds(one[0])} → {seconds(auto[0])}",
                "Longer by": ratio(auto[0] / one[0]),
            }
        )
    return table


def summary(rows: list[dict]) -> list[dict]:
    table = []
    for kind, width in dict.fromkeys((row["Given as"], row["Qubits"]) for row in rows):
        own = [row for row in rows if (row["Given as"], row["Qubits"]) == (kind, width)]
        both = [row for row in own if not np.isnan(row["Preset"])]
        gaps = np.array([row["Ours"] - row["Preset"] for row in both])
        table.append(
            {
                "Given as": kind,
                "Qubits": width,
                "Devices": len(own),
                "Preset fails": len(own) - len(both),
                "Median, ours": f"{median(row['Ours'] for row in both):.3f}",
                "Median, preset": f"{median(row['Preset'] for row in both):.3f}",
                "Clearly more": int((gaps > CLEAR_GAP).sum()),
                "Clearly less": int((gaps < -CLEAR_GAP).sum()),
            }
        )
    return table


def worst(rows: list[dict]) -> list[dict]:
    both = [row for row in rows if not np.isnan(row["Preset"])]
    both.sort(key=lambda row: row["Ours"] - row["Preset"])
    return [row | {c: f"{row[c]:.3f}" for c in ("Ours", "Preset")} for row in both[:N_WORST]]


def main() -> None:
    rows = []
    for name in fake_backends():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some snapshots warn that their figures are made up.
            rows += (found := cases(name))
        print(name, *(f"{row['Ours']:.3f}/{row['Preset']:.3f}" for row in found), flush=True)
    tables = {
        "devices.summary": summary(rows),
        "devices.worst": worst(rows),
        "devices.idle": idle(),
    }
    fill("devices.md", {name: markdown(table) for name, table in tables.items()})


if __name__ == "__main__":
    main()
