"""Accuracy over shots, copies and noise, from one simulation of each circuit."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..circuits.devices.device import as_device, depolarizing_noise
from ..estimators.simulated import AerHelstromClassifier
from ..estimators.validation import COUNT, check_parameter, distinct_values, draw_seed
from ..maths.memory import row_blocks
from ..maths.statistics.shots import expected_accuracy, flip_probability, shots_needed
from .parallel import run_tasks
from .twins import accuracy, class_indices, exact_twin

DEFAULT_SHOTS = tuple(4**power for power in range(8))


def _resample(
    chances: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
) -> np.ndarray:
    """The winning class of each repeat and row."""
    if chances.shape[1] > 2:
        return rng.multinomial(shots, chances, size=(repeats, len(chances))).argmax(axis=2)
    # With a row's repeats side by side, NumPy sets up its distribution only once.
    return (rng.binomial(shots, chances[:, 1:], size=(len(chances), repeats)) > shots // 2).T


def _study(
    data: tuple[Any, Any, Any, Any],
    shot_counts: list[int],
    repeats: int,
    agreement: float,
    task: tuple[int, AerHelstromClassifier, float, int],
) -> tuple[int, pd.DataFrame]:
    X, y, X_test, y_test = data
    position, model, noise, seed = task
    chances = model.fit(X, y).vote_probabilities(X_test)
    exact = exact_twin(model).fit(X, y).predict_proba(X_test).argmax(axis=1)
    truth = class_indices(model.classes_, y_test, len(chances))
    rng = np.random.default_rng([seed, position])
    two_classes = chances.shape[1] == 2
    scores, forecasts = [], []
    for shots in shot_counts:
        for block in row_blocks(repeats, chances.size):
            labels = _resample(chances, shots, block.stop - block.start, rng)
            plain, balanced = (accuracy(labels, truth, balanced=b) for b in (False, True))
            scores.append([plain, balanced, (labels == exact).mean(axis=1)])
        if two_classes:
            flips = flip_probability(chances, shots, labels=exact).mean()
            forecasts.append([*expected_accuracy(chances, truth, shots, balanced=True), 1 - flips])
    simulated = np.hstack(scores)
    expected = np.repeat(forecasts or np.full((len(shot_counts), 3), np.nan), repeats, axis=0).T
    needed = shots_needed(chances, agreement, labels=exact) if two_classes else np.nan
    columns = {
        "n_copies": model.n_copies,
        "noise": noise,
        "shots": np.repeat(shot_counts, repeats),
        "repeat": np.tile(np.arange(repeats), len(shot_counts)),
        "accuracy": simulated[0],
        "balanced_accuracy": simulated[1],
        "agreement": simulated[2],
        "expected_balanced_accuracy": expected[0],
        "expected_balanced_accuracy_std": expected[1],
        "expected_agreement": expected[2],
        "exact_balanced_accuracy": float(accuracy(exact, truth, balanced=True)),
        "shots_needed": np.inf if needed is None else float(needed),
    }
    return position, pd.DataFrame(columns)


def shot_sweep(
    estimator: AerHelstromClassifier,
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike,
    y_test: ArrayLike,
    *,
    shots: Iterable[int] = DEFAULT_SHOTS,
    n_copies: Iterable[int] | None = None,
    noise: Iterable[float] | None = None,
    noise_model: Callable[[float], Any] = depolarizing_noise,
    repeats: int = 100,
    agreement: float = 0.99,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Score a simulated classifier over shots, copies, noise strengths and repeats.

    Each circuit runs once in Aer, and the shots are drawn from its outcome probabilities. The
    estimator's `random_state` seeds them, and its `shots` and `confidence` play no part.

    Parameters
    ----------
    n_copies, noise : iterable, optional
        By default the estimator's own copies and device. A strength s runs on the device
        `noise_model(s)`, by default `depolarizing_noise(s)`.
    agreement : float, default=0.99
        The share of rows that should get the exact label, for `shots_needed`.
    n_jobs, scheduler : optional
        Processes, or the address of a Dask scheduler. The results do not depend on them.
    progress : callable, optional
        Is called with the settings done and their number.

    Returns
    -------
    DataFrame
        One row for each `n_copies`, `noise`, `shots` and `repeat`, with `accuracy`,
        `balanced_accuracy`, `agreement` with exact HQC and `exact_balanced_accuracy`. The closed
        forms `expected_*` and `shots_needed` are NaN for more than two classes, and the latter
        is infinite where no number is enough. `noise` is NaN for the estimator's own device.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = AerHelstromClassifier(random_state=0)
    >>> len(shot_sweep(model, X, y, X, y, shots=[1, 100], n_copies=[1, 2], repeats=5))
    20
    """
    exact_twin(estimator)
    shot_counts = distinct_values("shots", shots)
    copies = distinct_values("n_copies", estimator.n_copies if n_copies is None else n_copies)
    for name, values in [("shots", shot_counts), ("n_copies", copies), ("repeats", [repeats])]:
        for value in values:
            check_parameter(name, value, COUNT)
    if not 0 < agreement < 1:
        raise ValueError(f"agreement must lie between 0 and 1, not {agreement!r}.")
    own = as_device(estimator.device)
    if own and own.is_sampler:
        raise ValueError("shot_sweep needs exact probabilities: pass a backend, not a sampler.")
    if own and noise is not None:
        raise ValueError("Give the estimator a device or sweep over noise, but not both.")
    devices = {np.nan if own else 0.0: own}
    if noise is not None:
        devices = {float(s): noise_model(s) for s in distinct_values("noise", noise)}
    seed = draw_seed(estimator.random_state)
    # A generator would be shared by the tasks, and make them depend on their order.
    state = estimator.random_state if isinstance(estimator.random_state, Integral) else seed
    tasks = [
        (
            at,
            clone(estimator).set_params(n_copies=n, device=device, random_state=state),
            strength,
            seed,
        )
        for at, (n, (strength, device)) in enumerate(product(copies, devices.items()))
    ]
    study = partial(_study, (X, y, X_test, y_test), shot_counts, repeats, agreement)
    tables = {}
    for position, table in run_tasks(study, tasks, n_jobs=n_jobs, scheduler=scheduler):
        tables[position] = table
        if progress:
            progress(len(tables), len(tasks))
    return pd.concat([tables[position] for position in sorted(tables)], ignore_index=True)
