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
from sklearn.pipeline import Pipeline

from ..circuits.devices.device import as_device, depolarizing_noise
from ..estimators.exact import HelstromClassifier
from ..estimators.simulated import AerHelstromClassifier
from ..estimators.validation import (
    COUNT,
    check_parameter,
    class_indices,
    distinct_values,
    draw_seed,
)
from ..maths.memory import row_blocks
from ..maths.shots import expected_accuracy, flip_probability, shots_needed
from ..progress import counted, shown, step
from .parallel import run_tasks
from .twins import LEAST_CONTRAST, accuracy, contrast, exact_twin, split_pipeline

Classifier = HelstromClassifier | AerHelstromClassifier

DEFAULT_SHOTS = tuple(4**power for power in range(8))


def _resample(
    chances: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
) -> np.ndarray:
    """The winning class of each repeat and row."""
    if chances.shape[1] > 2:
        return rng.multinomial(shots, chances, size=(repeats, len(chances))).argmax(axis=2)
    # With a row's repeats side by side, NumPy sets up its distribution only once.
    return (rng.binomial(shots, chances[:, 1:], size=(len(chances), repeats)) > shots // 2).T


def _chances_and_exact(
    model: Classifier, X: Any, y: Any, X_test: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each test row's chances of a vote, and its exact probabilities."""
    if isinstance(model, HelstromClassifier):
        return (chances := model.fit(X, y).predict_proba(X_test)), chances
    chances = model.fit(X, y).vote_probabilities(X_test)
    return chances, exact_twin(model).fit(X, y).predict_proba(X_test)


def _study(
    data: tuple[Any, Any, Any, Any],
    shot_counts: list[int],
    repeats: int,
    agreement: float,
    task: tuple[int, Classifier, float, int],
) -> tuple[int, pd.DataFrame]:
    X, y, X_test, y_test = data
    position, model, noise, seed = task
    chances, exact_proba = _chances_and_exact(model, X, y, X_test)
    exact = exact_proba.argmax(axis=1)
    truth = class_indices(model.classes_, y_test, len(chances))
    rng = np.random.default_rng([seed, position])
    scores, forecasts = [], []
    for shots in counted("Drawing shots", shot_counts):
        for block in row_blocks(repeats, chances.size):
            labels = _resample(chances, shots, block.stop - block.start, rng)
            plain, balanced = (accuracy(labels, truth, balanced=b) for b in (False, True))
            scores.append([plain, balanced, (labels == exact).mean(axis=1)])
        flips = flip_probability(chances, shots, labels=exact).mean()
        forecasts.append([*expected_accuracy(chances, truth, shots, balanced=True), 1 - flips])
    simulated, expected = np.hstack(scores), np.repeat(forecasts, repeats, axis=0).T
    with step("Finding the shots needed"):
        needed = shots_needed(chances, agreement, labels=exact)
    kept = contrast(chances, exact_proba)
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
        "no_signal": noise != 0 and kept is not None and kept < LEAST_CONTRAST,
    }
    return position, pd.DataFrame(columns)


def _noise_settings(
    estimator: Any, noise: Iterable[float] | None, noise_model: Callable[[float], Any]
) -> dict[float, dict[str, Any]]:
    """For each strength of noise, the parameters that put the estimator under it."""
    if not isinstance(estimator, Classifier):
        raise TypeError(
            "shot_sweep needs a HelstromClassifier or an AerHelstromClassifier, "
            f"not a {type(estimator).__name__}."
        )
    own = as_device(getattr(estimator, "device", None))
    if own and own.is_sampler:
        raise ValueError("shot_sweep needs exact probabilities: pass a backend, not a sampler.")
    if noise is None:
        return {np.nan if own else 0.0: {}}
    if own:
        raise ValueError("Give the estimator a device or sweep over noise, but not both.")
    if isinstance(estimator, HelstromClassifier):
        raise ValueError("Noise acts on gates, so a sweep over it needs an AerHelstromClassifier.")
    return {float(s): {"device": noise_model(s)} for s in distinct_values("noise", noise)}


def shot_sweep(
    estimator: Classifier | Pipeline,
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
    """Score a classifier over shots, copies, noise strengths and repeats.

    Each circuit runs once in Aer, and the shots are drawn from its outcome probabilities. The
    estimator's `random_state` seeds them, and its `shots` and `confidence` play no part.

    Parameters
    ----------
    estimator : AerHelstromClassifier, HelstromClassifier, or a Pipeline that ends in one
        The exact classifier gives its own probabilities, so nothing runs in Aer, and there is no
        `noise`. A pipeline's other steps are fitted once, on X.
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
        `balanced_accuracy`, `agreement` with exact HQC and `exact_balanced_accuracy`, and the
        closed forms `expected_*` and `shots_needed`. The latter is infinite where no number is
        enough. `no_signal` is as in the cross-check. `noise` is NaN for the estimator's own device.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = AerHelstromClassifier(random_state=0)
    >>> len(shot_sweep(model, X, y, X, y, shots=[1, 100], n_copies=[1, 2], repeats=5))
    20
    """
    estimator, X, X_test = split_pipeline(estimator, X, y, X_test)
    settings = _noise_settings(estimator, noise, noise_model)
    shot_counts = distinct_values("shots", shots)
    copies = distinct_values("n_copies", estimator.n_copies if n_copies is None else n_copies)
    for name, values in [("shots", shot_counts), ("n_copies", copies), ("repeats", [repeats])]:
        for value in values:
            check_parameter(name, value, COUNT)
    if not 0 < agreement < 1:
        raise ValueError(f"agreement must lie between 0 and 1, not {agreement!r}.")
    seed = draw_seed(estimator.random_state)
    # A generator would be shared by the tasks, and make them depend on their order.
    state = estimator.random_state if isinstance(estimator.random_state, Integral) else seed
    tasks = [
        (at, clone(estimator).set_params(n_copies=n, random_state=state, **own), strength, seed)
        for at, (n, (strength, own)) in enumerate(product(copies, settings.items()))
    ]
    # The largest first, so that one too large is refused before any other work.
    tasks.sort(key=lambda task: -task[1].n_copies)
    study = partial(_study, (X, y, X_test, y_test), shot_counts, repeats, agreement)
    tables = {}
    with shown(estimator.verbose), step("Sweeping", len(tasks)) as sweeping:
        for position, table in run_tasks(study, tasks, n_jobs=n_jobs, scheduler=scheduler):
            tables[position] = table
            sweeping.advance(len(tables))
            if progress:
                progress(len(tables), len(tasks))
    return pd.concat([tables[position] for position in sorted(tables)], ignore_index=True)
