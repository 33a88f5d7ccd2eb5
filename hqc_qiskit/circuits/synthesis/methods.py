"""The values of the `synthesis` parameter: the ways in which a measurement becomes exact gates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...maths.bases import ProductBasis, SymmetricBasis
from ...maths.measurements.ridge import AnyMeasurement
from ...maths.states import register_qubits
from ..gates import Pair
from .compiled import CompiledMeasurement
from .generic import require_generic, synthesize_generic
from .short import require_short, synthesize_short


class Synthesis(NamedTuple):
    """One way. Each function takes the registers as their symmetric basis.

    Attributes
    ----------
    covers : callable
        Gives the space on which the circuit is exact, so that a measurement can be fitted to it.
    require : callable
        Refuses a size that is past its limits.
    compile : callable
        Takes the measurement, the registers, a seed and the couplings.
    """

    covers: Callable[[SymmetricBasis], SymmetricBasis | ProductBasis]
    require: Callable[[SymmetricBasis], None]
    compile: Callable[
        [AnyMeasurement, SymmetricBasis, int, Sequence[Pair] | None], CompiledMeasurement
    ]


def _short(
    measurement: AnyMeasurement, basis: SymmetricBasis, seed: int, coupling: Sequence[Pair] | None
) -> CompiledMeasurement:
    require_short(basis)
    return synthesize_short(measurement.within(basis), seed=seed, coupling=coupling)


def _all_qubits(basis: SymmetricBasis) -> ProductBasis:
    return ProductBasis.of_qubits(basis.levels, basis.n_copies)


def _require_generic(basis: SymmetricBasis) -> None:
    require_generic(register_qubits(basis.levels) * basis.n_copies)


def _generic(
    measurement: AnyMeasurement, basis: SymmetricBasis, seed: int, coupling: Sequence[Pair] | None
) -> CompiledMeasurement:
    _require_generic(basis)
    return synthesize_generic(measurement.within(_all_qubits(basis)))


_SHORT = Synthesis(lambda basis: basis, require_short, _short)
SYNTHESES = {
    "auto": _SHORT,
    "short": _SHORT,
    "generic": Synthesis(_all_qubits, _require_generic, _generic),
    "generic, symmetric": Synthesis(lambda basis: basis, _require_generic, _generic),
}


def synthesis_for(wanted: str, *, is_real: bool, is_mixed: bool) -> str:
    """The row of `SYNTHESES` that serves. Short circuits need real, pure states."""
    if is_mixed or wanted == "generic":
        return "generic"
    return wanted if is_real else "generic, symmetric"
