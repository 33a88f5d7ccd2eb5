"""Timing and data, shared by the benchmarks. `HQC_QISKIT_DATA` names the PMLB cache."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from hqc_qiskit.studies.datasets import load_dataset


def best_time(work: Callable[[], Any], budget: float = 1.0, most: int = 25) -> float:
    """The fastest of as many runs as start within `budget` seconds, and at least one."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def peer_environment(
    requirements: list[str], worker: str
) -> Iterator[Callable[..., dict[str, np.ndarray]]]:
    """Install a peer in an environment of its own, and give a function that runs `worker` there.

    The worker script gets two paths: it reads the function's keywords from the first, and saves
    its results to the second.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
        python = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)

        def ask(**case: Any) -> dict[str, np.ndarray]:
            files = folder / "case.npz", folder / "result.npz"
            np.savez(files[0], **case)
            # Peers warn at every call, and printing that would count as their time.
            script = Path(__file__).with_name(worker)
            subprocess.run([python, "-W", "ignore", script, *files], check=True)
            with np.load(files[1]) as result:
                return dict(result)

        yield ask


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 20 else f"{value:.2g}x"


def split(name: str) -> list[np.ndarray]:
    """X_train, X_test, y_train and y_test of a stratified 80/20 split."""
    data = load_dataset(name)
    return train_test_split(data.X, data.y, test_size=0.2, stratify=data.y, random_state=0)


def gaussian_classes(n_rows: int, n_features: int, seed: int = 7) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    return rng.normal(size=(n_rows, n_features)) + y[:, None] / np.sqrt(n_features), y
