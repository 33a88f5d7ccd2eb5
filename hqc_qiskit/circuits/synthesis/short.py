"""Short circuits for measurements that only have to be right on the symmetric subspace."""

from collections.abc import Iterator, Sequence

import numpy as np
from qiskit import QuantumCircuit
from threadpoolctl import ThreadpoolController

from ...maths.bases.product import ProductBasis
from ...maths.bases.symmetric import SymmetricBasis
from ...maths.measurements.measurement import Measurement
from ...maths.memory import require_memory
from ...progress import step
from .compiled import CompiledMeasurement
from .compressors import compressors
from .cosine_sine import MAX_GATES
from .dilation import qubits_for
from .gates import Pair
from .generic import synthesize_generic
from .plans import Plan, exact_plans, mirrored_fits, plain_fits
from .routing import routed_compressors
from .target import Target
from .verification import realises_effects

MAX_QUBITS = 16
MAX_DIMENSION = 1024
_SMALLER = "Use fewer copies or features."
_SMALLER_OR_TRAINED = "Use fewer copies or features, or set max_gates."
_FITTED_PLANS = 2
# Larger generic circuits never have enough accidental structure to win, and are slow to build.
_MAX_QUBITS_COMPARED = 5
_THREAD_POOLS = ThreadpoolController()


def _too_large(
    basis: SymmetricBasis, problem: str, remedy: str = _SMALLER_OR_TRAINED
) -> ValueError:
    return ValueError(
        f"A short circuit for {basis.n_copies} copies of {basis.levels} levels would need "
        f"{problem}. {remedy}"
    )


def require_short(basis: SymmetricBasis) -> None:
    """Refuse a size that is past the limits whatever the measurement is."""
    n_qubits = qubits_for(basis.levels) * basis.n_copies
    if n_qubits > MAX_QUBITS:
        # Trained gates need dense matrices on all qubits, which take more memory still.
        raise _too_large(basis, f"{n_qubits} qubits, and the limit is {MAX_QUBITS}", _SMALLER)
    if basis.size > MAX_DIMENSION:
        raise _too_large(basis, f"{basis.size:,} dimensions, and the limit is {MAX_DIMENSION:,}")
    require_memory(64 * basis.size * 2**n_qubits, f"A short circuit on {n_qubits} qubits", _SMALLER)


def _plans(
    targets: list[Target], basis: SymmetricBasis, edges: tuple[Pair, ...] | None
) -> Iterator[Plan]:
    """The cheapest fits, then the cheapest exact construction."""
    fits = [
        plan
        for compressor in (
            compressors(basis) if edges is None else routed_compressors(basis, edges)
        )
        for target in targets
        for plan in (*plain_fits(target, compressor, edges), *mirrored_fits(target, compressor))
    ]
    yield from sorted(fits, key=lambda plan: plan.cost)[:_FITTED_PLANS]
    narrowest = compressors(basis)[0]
    exact = (plan for target in targets for plan in exact_plans(target, narrowest))
    cheapest = min(exact, key=lambda plan: plan.cost, default=None)
    if cheapest is None or cheapest.cost > MAX_GATES:
        raise _too_large(
            basis, f"over {MAX_GATES:,} two-qubit gates on {narrowest.n_qubits} qubits"
        )
    yield cheapest


def _constant(shares: np.ndarray, n_qubits: int) -> CompiledMeasurement:
    class_weights = np.tile(shares, (2**n_qubits, 1))
    return CompiledMeasurement(QuantumCircuit(n_qubits), class_weights, "constant")


def _shortest(
    targets: list[Target], basis: SymmetricBasis, seed: int, edges: tuple[Pair, ...] | None
) -> CompiledMeasurement:
    isometry = basis.isometry(2 ** qubits_for(basis.levels))
    rng, effects = np.random.default_rng(seed), targets[0].class_effects()
    for plan in _plans(targets, basis, edges):
        with step(f"Building about {plan.cost:,} two-qubit gates", forecast=plan.seconds):
            found = plan.carry_out(rng)
        if found and realises_effects(found.circuit, found.class_weights, isometry, effects):
            return found
    raise RuntimeError(f"No short circuit for {basis} passed its verification.")


def synthesize_short(
    measurement: Measurement,
    *,
    seed: int,
    coupling: Sequence[tuple[int, int]] | None = None,
) -> CompiledMeasurement:
    """A verified circuit that realises `measurement` on every ψ^⊗n, with few two-qubit gates.

    Outside the symmetric subspace it is some other measurement, whose table gives the classes
    equal shares of the bit strings as far as their ranks allow.

    Parameters
    ----------
    measurement : Measurement
        Real, and in a `SymmetricBasis`.
    seed : int
        Fixes the fits' starting points, and with them the circuit.
    coupling : sequence of pairs, optional
        Undirected edges that connect the registers' qubits. A fitted circuit uses only these.
        The other constructions ignore them.

    Raises
    ------
    ValueError
        If the size is past `MAX_QUBITS`, `MAX_DIMENSION` or `MAX_GATES`.
    """
    basis = measurement.basis
    if not isinstance(basis, SymmetricBasis) or np.iscomplexobj(measurement.vectors):
        raise ValueError("The measurement must be real, and on the symmetric subspace.")
    require_short(basis)
    n_qubits = qubits_for(basis.levels) * basis.n_copies
    edges = None
    if coupling is not None and n_qubits > 1:
        edges = tuple(sorted({(int(min(edge)), int(max(edge))) for edge in coupling}))
    # The matrices are small: more threads only wait for each other, and change the rounding.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        targets = Target.variants(measurement)
        for target in targets:
            if np.count_nonzero(target.ranks) == 1:
                return _constant(target.shares[target.ranks.argmax()], n_qubits)
        found = _shortest(targets, basis, seed, edges)
        if edges is None and found.circuit.num_qubits <= _MAX_QUBITS_COMPARED:
            qubits = ProductBasis.of_qubits(basis.levels, basis.n_copies)
            generic = synthesize_generic(measurement.within(qubits))
            return min(found, generic, key=lambda each: each.circuit.num_nonlocal_gates())
    return found
