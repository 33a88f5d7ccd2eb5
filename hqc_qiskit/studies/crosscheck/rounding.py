"""How far rounding errors in the centroids can move a row's probabilities."""

import math
from typing import NamedTuple

import numpy as np

from ...estimators.exact import HelstromClassifier
from ...maths.linalg import eigh
from ...maths.measurements.kinds import KINDS
from ...maths.measurements.measurement import NULL_TOLERANCE
from .spaces import MixedSpace, Space, solver_space
from .trial import Trial

# On thousands of ill-conditioned random problems, rows moved by up to 1.4 times the first order.
_SAFETY = 5


class Conditioning(NamedTuple):
    """For each row: its weight in the null space, and the change that rounding can explain."""

    null_weight: np.ndarray
    allowance: np.ndarray


def conditioning(
    kind: str, space: Space, values: np.ndarray, vectors: np.ndarray, states: np.ndarray
) -> Conditioning:
    """From the eigenvalues and eigenvectors of A, in `space`.

    To first order an error δ turns an eigenvector by δ/|λ|. A row with the weights w on the
    eigenvectors and w₀ in the null space therefore moves by at most Σ wδ/|λ| + 2√(w₀ Σ w(δ/λ)²).
    Effects that are no projectors mix the eigenvectors, so for them 1 takes the place of w₀.
    An eigenvalue within δ of the null tolerance may fall on either side, so it counts in full.
    """
    distances = np.abs(values) - NULL_TOLERANCE
    turns = np.where(distances < -space.error, 0, space.error / np.maximum(distances, space.error))
    spectra = [np.ones_like(values), distances > 0, distances > space.error, turns, turns**2]
    inside, kept, sure, first, second = space.spectral_means(states, vectors, np.array(spectra)).T
    reached = np.maximum(1 - sure, 0) if KINDS[kind].two_projectors else 1
    allowance = _SAFETY * (first + 2 * np.sqrt(reached * second))
    if not space.complete:
        allowance += np.abs(1 - inside)
    return Conditioning(np.where(1 - kept > 1e-12, 1 - kept, 0), allowance)


def success_rounding(exact: HelstromClassifier) -> float:
    """The Gram solver takes two states for one if their overlap rounds to 1."""
    closest = math.sqrt((4 + exact.n_copies) * np.finfo(float).eps)
    return closest if exact.solver_ == "gram" else 0.0


def exact_space(trial: Trial, *, mixed: bool) -> Space:
    """The space of the exact model's measurement, or one that holds `mixed` states too."""
    if mixed:
        return MixedSpace(trial.states.shape[1], trial.n_copies)
    return solver_space(trial.exact._model.measurement.basis)


def exact_conditioning(trial: Trial, rows: np.ndarray | slice = slice(None)) -> Conditioning:
    """That of test rows in the exact model. A is Λ, or for other kinds the mean centroid."""
    space, exact = exact_space(trial, mixed=trial.has_mixed_rows), trial.exact
    signs = np.array([-1, 1]) if KINDS[exact.measurement_].two_projectors else 1
    weights = trial.shares @ (signs * exact.priors_)[:, None]
    values, vectors = eigh(space.mixtures(trial.states, weights)[0])
    return conditioning(exact.measurement_, space, values, vectors, trial.test_states[rows])
