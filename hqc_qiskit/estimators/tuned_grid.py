"""Which parameters the search tries."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.model_selection import ParameterGrid

from ..maths.dense import register_qubits
from ..maths.linalg import distinct_rows
from ..maths.solvers import TrainingSet
from ..maths.symmetric import symmetric_dimension
from .leave_one_out import PARAMETERS
from .validation import check_parameter

Params = dict[str, Any]
Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

COPIES = (1, 2, 4, 8, 16, 32)
RESCALES = (0.25, 0.5, 1.0, 1.5)
# The final fit takes time in proportion to rows · rank².
MOST_WORK = 2e11


def default_candidates(data: TrainingSet) -> list[Params]:
    """The default grid, less the copies whose final fit on these rows would take too long."""
    n_rows, n_features = distinct_rows(data.X)[0].shape
    copies = [
        n
        for n in COPIES
        if n == 1 or n_rows * min(n_rows, symmetric_dimension(n_features + 1, n)) ** 2 <= MOST_WORK
    ]
    return list(ParameterGrid({"n_copies": copies, "rescale": RESCALES}))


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


def count_qubits(params: Params, n_features: int) -> int:
    """The qubits of a candidate's registers."""
    return int(params.get("n_copies", 1)) * register_qubits(n_features + 1)


def within_budget(
    candidates: list[Params], n_features: int, max_qubits: int | None
) -> list[Params]:
    """The candidates whose registers take at most `max_qubits`."""
    needs = [count_qubits(params, n_features) for params in candidates]
    if max_qubits is not None and min(needs) > max_qubits:
        raise ValueError(
            f"max_qubits={max_qubits} is too few: on {n_features} features the smallest candidate "
            f"needs {min(needs)} qubits. Raise it, or reduce the features first, as with PCA."
        )
    budget = max_qubits or max(needs)
    return [params for params, need in zip(candidates, needs, strict=True) if need <= budget]
