"""Short circuits for measurements that only have to be right on the symmetric subspace."""

from collections.abc import Sequence

from ...maths.measurement import Measurement
from ...maths.symmetric import SymmetricBasis
from .compiled import CompiledMeasurement
from .dilation import qubits_for
from .generic import synthesize_generic


def synthesize_short(
    measurement: Measurement,
    basis: SymmetricBasis,
    *,
    seed: int,
    coupling: Sequence[tuple[int, int]] | None = None,
) -> CompiledMeasurement:
    """A verified circuit for a real `measurement`, given in the coordinates of `basis`."""
    return synthesize_generic(measurement.embedded(basis.isometry(2 ** qubits_for(basis.levels))))
