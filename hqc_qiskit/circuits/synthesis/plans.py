"""Ways to realise a target after a compressor. Each knows its cost before it is carried out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .ansatz import (
    Ansatz,
    Layer,
    disjoint_layers,
    fewest_gates,
    mirrored_layers,
    repeated,
    round_robin,
)
from .compiled import CompiledMeasurement
from .compressors import Compressor
from .cosine_sine import decompositions
from .dilation import qubits_for
from .fitting import fit, gate_counts
from .gates import Gate, Pair, cx, placed, ry, to_circuit, transform
from .objectives import match_effects, stay_in_groups
from .tables import deal_by_parity, placed_strings, table
from .target import Target

MAX_ANGLES = 1400
MAX_FITTED_QUBITS = 8
# For the forecast: a decomposition's time grows with its gates, and a fit's with their cube.
_SECONDS_PER_GATE, _SECONDS_PER_CUBED_GATE = 5e-4, 2e-8

# Gates on the active qubits and any ancillas, and the strings of each of the target's groups.
_Solution = tuple[list[Gate], list[np.ndarray]]


@dataclass(frozen=True)
class Plan:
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
    def seconds(self) -> float:
        """Roughly how long `carry_out` takes."""
        if self.method == "fitted":
            return _SECONDS_PER_CUBED_GATE * self.n_gates**3
        return _SECONDS_PER_GATE * self.n_gates

    def carry_out(self, rng: np.random.Generator) -> CompiledMeasurement | None:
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
) -> Iterator[Plan]:
    """A fit on the active qubits, and on as many more as the outcomes need."""
    width = max(len(compressor.active), qubits_for(target.n_outcomes))
    if (n_angles := _angles_needed(target, 2**width, width)) is None:
        return
    fewest, pattern = fewest_gates(n_angles, width), _pattern(compressor, width, edges)

    def solve(rng: np.random.Generator) -> _Solution | None:
        counts = gate_counts(fewest, projective=target.is_projective)
        attempts = (Ansatz(width, repeated(pattern, n)) for n in counts)
        return _fit_groups(target, compressor.outputs, attempts, np.arange(2**width), [], rng)

    yield Plan("fitted", target, compressor, width, fewest, solve)


def mirrored_fits(target: Target, compressor: Compressor) -> Iterator[Plan]:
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

    yield Plan("fitted", target, compressor, width, fewest + half, solve)


def exact_plans(target: Target, compressor: Compressor) -> Iterator[Plan]:
    for found in decompositions(target, compressor.outputs):
        yield Plan("cosine-sine", target, compressor, found.n_qubits, found.cost, found.solve)
