"""Short circuits for measurements that only have to be right on the symmetric subspace."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from threadpoolctl import ThreadpoolController

from ...maths.bases import ProductBasis, SymmetricBasis
from ...maths.measurements.measurement import Measurement
from ...maths.memory import require_memory
from ...progress import step
from ..ansatz import (
    Ansatz,
    Layer,
    disjoint_layers,
    fewest_gates,
    mirrored_layers,
    repeated,
    round_robin,
)
from ..gates import Gate, Pair
from .blocks import cx, placed, ry, to_circuit, transform
from .compiled import CompiledMeasurement, deal_by_parity, placed_strings, realises_effects, table
from .compressors import Compressor, compressors, routed_compressors
from .decompositions import MAX_GATES, decompositions
from .fitting import fit, gate_counts, match_effects, stay_in_groups
from .generic import qubits_for, synthesize_generic
from .target import Target

# --------------------------------------------------------------------------------------------------
# Ways to realise a target after a compressor. Each knows its cost before it is carried out.

MAX_ANGLES = 1400
MAX_FITTED_QUBITS = 8
# For the forecast: a fit's time grows with the cube of its gates.
_SECONDS_PER_CUBED_GATE = 2e-8

# Gates on the active qubits and any ancillas, and the strings of each of the target's groups.
_Solution = tuple[list[Gate], list[np.ndarray]]


@dataclass(frozen=True)
class Construction:
    """A compressor, then a circuit of about `n_gates` two-qubit gates on `width` qubits."""

    method: str
    target: Target
    compressor: Compressor
    width: int
    n_gates: int
    solve: Callable[[np.random.Generator], _Solution | None]

    @property
    def cost(self) -> int:
        return self.compressor.cost + self.n_gates

    @property
    def seconds(self) -> float | None:
        """Roughly how long `build` takes for a fit. A decomposition measures its own pace."""
        return _SECONDS_PER_CUBED_GATE * self.n_gates**3 if self.method == "fitted" else None

    def build(self, rng: np.random.Generator) -> CompiledMeasurement | None:
        """The circuit, not yet verified, or None if a fit did not converge."""
        if (solution := self.solve(rng)) is None:
            return None
        gates, groups = solution
        qubits = self.compressor.widened(self.width)
        n_qubits = max(self.compressor.n_qubits, self.width)
        circuit = to_circuit(self.compressor.gates + placed(gates, qubits), n_qubits)
        strings = [placed_strings(group, qubits) for group in groups]
        class_weights = table(strings, self.target.shares, 2**n_qubits)
        return CompiledMeasurement(circuit, class_weights, self.method)


def _fit_groups(
    target: Target,
    inputs: np.ndarray,
    attempts: Iterator[Ansatz],
    strings: np.ndarray,
    last_gates: list[Gate],
    rng: np.random.Generator,
) -> _Solution | None:
    """Fit an ansatz after which, and after `last_gates`, the inputs lie on `strings`."""
    width = qubits_for(strings.max() + 1)
    groups = deal_by_parity(strings, target.group_sizes(len(strings)))
    if target.is_projective:
        inputs, goal = inputs @ np.hstack(target.factors), stay_in_groups(target.ranks, groups)
    else:
        goal = match_effects(target.factors, groups)
    inputs = np.pad(inputs, ((0, 2**width - len(inputs)), (0, 0)))
    readout = transform(last_gates, width, np.eye(2**width))[strings].T
    gates = fit(attempts, inputs, goal, rng, readout)
    return None if gates is None else (gates + last_gates, [strings[at] for at in groups[:-1]])


def _angles_needed(target: Target, n_strings: int, width: int) -> int | None:
    """One angle for each condition, or None if that fit would take too long."""
    n_angles = target.n_conditions(target.group_sizes(n_strings))
    if not target.is_projective:
        # With none to spare, fits of general effects crawl, and each of their steps costs more.
        n_angles += n_angles // 12
    most = MAX_ANGLES if target.is_projective and width < MAX_FITTED_QUBITS else MAX_ANGLES // 2
    return n_angles if n_angles <= most and width <= MAX_FITTED_QUBITS else None


def _pattern(compressor: Compressor, width: int, edges: tuple[Pair, ...] | None) -> list[Layer]:
    """Layers of coupled pairs. Ancillas are taken to continue the line after the last register."""
    if edges is None:
        return round_robin(width)
    qubits = compressor.widened(width)
    chain = [(ancilla - 1, ancilla) for ancilla in range(compressor.n_qubits, width)]
    inside = [edge for edge in [*edges, *chain] if set(edge) <= set(qubits)]
    return disjoint_layers((qubits.index(a), qubits.index(b)) for a, b in inside)


def plain_fits(
    target: Target, compressor: Compressor, edges: tuple[Pair, ...] | None
) -> Iterator[Construction]:
    """A fit on the active qubits, and on as many more as the outcomes need."""
    width = max(len(compressor.active), qubits_for(target.n_outcomes))
    if (n_angles := _angles_needed(target, 2**width, width)) is None:
        return
    fewest, pattern = fewest_gates(n_angles, width), _pattern(compressor, width, edges)

    def solve(rng: np.random.Generator) -> _Solution | None:
        counts = gate_counts(fewest, projective=target.is_projective)
        attempts = (Ansatz(width, repeated(pattern, n)) for n in counts)
        return _fit_groups(target, compressor.outputs, attempts, np.arange(2**width), [], rng)

    yield Construction("fitted", target, compressor, width, fewest, solve)


def mirrored_fits(target: Target, compressor: Compressor) -> Iterator[Construction]:
    """A fit that treats both halves alike, so that states stay symmetric under their exchange.

    The halves are then read in the Bell basis. Strings with an odd number of singlets are
    antisymmetric: they need no conditions, and only noise reaches them.
    """
    width = len(compressor.active)
    half = width // 2
    low, high = np.divmod(np.arange(2**width), 2**half)
    strings = np.flatnonzero(np.bitwise_count(low & high) % 2 == 0)
    if not compressor.mirrored or target.n_outcomes > len(strings):
        return
    if (n_angles := _angles_needed(target, len(strings), width)) is None:
        return
    fewest, pattern = max(0, n_angles - half), mirrored_layers(half)
    bell = [g for q in range(half) for g in (*cx(q, q + half), ry(q, -math.pi / 2))]

    def solve(rng: np.random.Generator) -> _Solution | None:
        counts = gate_counts(fewest, projective=target.is_projective)
        attempts = (Ansatz(width, repeated(pattern, n, step=2), mirrored=True) for n in counts)
        return _fit_groups(target, compressor.outputs, attempts, strings, bell, rng)

    yield Construction("fitted", target, compressor, width, fewest + half, solve)


def exact_constructions(target: Target, compressor: Compressor) -> Iterator[Construction]:
    for found in decompositions(target, compressor.outputs):
        yield Construction(
            "cosine-sine", target, compressor, found.n_qubits, found.cost, found.solve
        )


# --------------------------------------------------------------------------------------------------
# The limits of size, and the choice of the shortest construction that passes its check.

MAX_QUBITS = 16
MAX_DIMENSION = 1024
_SMALLER = "Use fewer copies or features."
_SMALLER_OR_TRAINED = "Use fewer copies or features, or set max_gates."
_FITS_TRIED = 2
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
        # On a sampler, trained gates need dense matrices on all qubits, which are larger still.
        raise _too_large(basis, f"{n_qubits} qubits, and the limit is {MAX_QUBITS}", _SMALLER)
    if basis.size > MAX_DIMENSION:
        raise _too_large(basis, f"{basis.size:,} dimensions, and the limit is {MAX_DIMENSION:,}")
    require_memory(64 * basis.size * 2**n_qubits, f"A short circuit on {n_qubits} qubits", _SMALLER)


def _constructions(
    targets: list[Target], basis: SymmetricBasis, edges: tuple[Pair, ...] | None
) -> Iterator[Construction]:
    """The cheapest fits, then the cheapest exact construction."""
    fits = [
        each
        for compressor in (
            compressors(basis) if edges is None else routed_compressors(basis, edges)
        )
        for target in targets
        for each in (*plain_fits(target, compressor, edges), *mirrored_fits(target, compressor))
    ]
    yield from sorted(fits, key=lambda each: each.cost)[:_FITS_TRIED]
    narrowest = compressors(basis)[0]
    exact = (each for target in targets for each in exact_constructions(target, narrowest))
    cheapest = min(exact, key=lambda each: each.cost, default=None)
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
    for construction in _constructions(targets, basis, edges):
        cost = construction.cost
        with step(f"Building about {cost:,} two-qubit gates", forecast=construction.seconds):
            found = construction.build(rng)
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
