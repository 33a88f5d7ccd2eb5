"""Which preparation suits which inputs."""

from collections.abc import Sequence

import numpy as np

from .feature_map import FeatureMap
from .planning import plan_preparation
from .purified import Purified
from .row_circuits import CircuitRows, CircuitShape
from .tree import Preparation

# Each has `levels`, `n_qubits`, `is_real`, `is_mixed`, `template(n_copies)` and `angles(inputs)`.
AnyPreparation = Preparation | Purified | FeatureMap | CircuitShape


def preparations_for(
    inputs: np.ndarray,
    edges: Sequence[tuple[int, int]] | None,
    preferred: AnyPreparation | None = None,
) -> list[tuple[np.ndarray, AnyPreparation]]:
    """The rows that share a preparation, and that preparation: `preferred` wherever it serves."""
    every, is_complex = np.arange(len(inputs)), np.iscomplexobj(inputs)
    if isinstance(preferred, FeatureMap):
        return [(every, preferred)]
    if isinstance(inputs, CircuitRows):
        return list(inputs.by_shape())
    if (
        isinstance(preferred, Preparation | Purified)
        and (preferred.is_mixed or inputs.ndim == 2)
        and not (is_complex and preferred.is_real)
    ):
        return [(every, preferred)]
    levels = inputs.shape[1]
    if inputs.ndim == 2:
        return [(every, plan_preparation(levels, edges, complex_amplitudes=is_complex))]
    tree = plan_preparation(Purified.tree_levels(levels), complex_amplitudes=is_complex)
    return [(every, Purified(levels, tree))]
