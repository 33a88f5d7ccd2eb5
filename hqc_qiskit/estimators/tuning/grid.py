"""Which parameters the search tries."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from sklearn.model_selection import ParameterGrid

from ...maths.bases.symmetric import symmetric_dimension
from ...maths.centroids.training_set import TrainingSet
from ...maths.linalg import distinct_rows
from ...maths.measurements.kinds import circuit_qubits
from ...maths.memory import memory_limit
from ..exact import HelstromClassifier
from ..validation import check_parameter
from .scales import feature_scales
from .splits import sample_rows, take_rows

Params = dict[str, Any]
Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

PARAMETERS = tuple(HelstromClassifier().get_params())
COPIES = (1, 2, 4, 8, 32)
RESCALES = (0.5, 1.0)
# The final fit takes time in proportion to rows · rank².
_MOST_WORK = 3e10
_MOST_WHITENED_FEATURES = 500
_MOST_SCALE_ROWS = 1000


def _most_copies(data: TrainingSet) -> int:
    """The most copies whose fit on all rows stays within bounds of time and memory."""
    n_rows, n_features = distinct_rows(data.X)[0].shape
    for n_copies in range(COPIES[-1], 1, -1):
        rank = min(n_rows, symmetric_dimension(n_features + 1, n_copies))
        n_bytes = 8 * (4 * data.n_classes + 3) * rank**2
        if n_rows * rank**2 <= _MOST_WORK and n_bytes <= memory_limit():
            return n_copies
    return 1


def _scalings(data: TrainingSet) -> list[Params]:
    """The ways to scale the features, plainest first."""
    n_features = data.X.shape[1]
    kinds: list[bool | str] = [True, "compress"]
    if 1 < n_features <= _MOST_WHITENED_FEATURES:
        kinds.append("whiten")
    scalings: list[Params] = [{"standardize": k, "rescale": r} for k in kinds for r in RESCALES]
    if n_features > 1:
        scales = feature_scales(take_rows(data, sample_rows(data, _MOST_SCALE_ROWS)))
        for rescale in RESCALES:
            rounded = tuple(float(f"{scale:.3g}") for scale in rescale * scales)
            scalings.append({"standardize": True, "rescale": rounded})
    return scalings


def default_candidates(data: TrainingSet, max_qubits: int | None) -> list[Params]:
    """The default grid. Where a limit cuts its copies short, the most that fit are tried too."""
    measurements = ["pretty-good"]
    if max_qubits is not None and data.n_classes == 2:
        # On a circuit the Helstrom measurement needs no ancilla.
        measurements.append("helstrom")
    affordable, sizes = _most_copies(data), []
    for measurement in measurements:
        every = [{"n_copies": n, "measurement": measurement} for n in range(1, affordable + 1)]
        fit = [size for size in every if count_qubits(size, data) <= (max_qubits or math.inf)]
        sizes += [size for size in fit if size["n_copies"] in (*COPIES, len(fit))] or every[:1]
    sizes.sort(key=itemgetter("n_copies"))
    return [size | scaling for scaling in _scalings(data) for size in sizes]


def handicap(params: Params) -> float:
    """What a default candidate's margin score is docked: learned scales saw the held-out rows."""
    return 0.01 if isinstance(params["rescale"], tuple) else 0.0


def custom_candidates(grid: Grid) -> list[Params]:
    """Every point of a user's grid, checked before any is tried."""
    candidates = list(ParameterGrid(grid))
    if not candidates:
        raise ValueError("param_grid is empty. Leave it out to search the default grid.")
    for params in candidates:
        for name, value in params.items():
            if name not in PARAMETERS:
                raise ValueError(
                    f"param_grid names {name!r}, which is no parameter of HelstromClassifier. "
                    f"Those are {', '.join(PARAMETERS)}."
                )
            check_parameter(name, value)
    return candidates


def count_qubits(params: Params, data: TrainingSet) -> int:
    """The most qubits that a candidate's circuit needs."""
    n_copies, measurement = int(params.get("n_copies", 1)), params.get("measurement", "auto")
    levels = (params.get("n_components") or data.X.shape[1]) + 1
    return circuit_qubits(levels, n_copies, data.n_classes, measurement)


def within_budget(
    candidates: list[Params], data: TrainingSet, max_qubits: int | None
) -> list[Params]:
    """The candidates whose circuits take at most `max_qubits`."""
    needs = [count_qubits(params, data) for params in candidates]
    if max_qubits is not None and min(needs) > max_qubits:
        raise ValueError(
            f"max_qubits={max_qubits} is too few: with {data.X.shape[1]} features and "
            f"{data.n_classes} classes the smallest candidate needs {min(needs)} qubits. Raise it, "
            "or reduce the features first, as with PCA."
        )
    budget = max_qubits or max(needs)
    return [params for params, need in zip(candidates, needs, strict=True) if need <= budget]
