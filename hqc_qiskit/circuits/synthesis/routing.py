"""Compressors on a coupling map, leaving the active qubits next to each other."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import SabreSwap

from ...maths.bases.symmetric import SymmetricBasis
from .compressors import Compressor, cheapest_by_width, compressors, known
from .gates import Gate, Pair, count_cz, cz, move, placed, ry, swap, to_circuit, transform
from .known_compressors import ON_A_LINE
from .orthogonal import rotation_gates

_ROUTING_SEEDS = 4


def _coupling_map(edges: tuple[Pair, ...], n_qubits: int) -> CouplingMap:
    """The undirected map, which must connect exactly the qubits 0 to `n_qubits` − 1."""
    coupling = CouplingMap([*edges, *((second, first) for first, second in edges)])
    if coupling.size() != n_qubits or not coupling.is_connected():
        raise ValueError(
            f"coupling must connect the registers' qubits 0 to {n_qubits - 1} and no others, "
            f"but it is {list(edges)}."
        )
    return coupling


def _shortened(gates: list[Gate]) -> list[Gate]:
    """A run of gates on one pair needs at most two CZs, or three if it has an odd number."""
    n_cz = count_cz(gates)
    if n_cz <= 3:
        return gates
    pair = next(gate.qubits for gate in gates if len(gate.qubits) == 2)
    local = [Gate(tuple(map(pair.index, gate.qubits)), gate.angle) for gate in gates]
    odd = [cz(0, 1)] * (n_cz % 2)
    return placed(rotation_gates(transform(local + odd, 2, np.eye(4))) + odd, pair)


def _merged(gates: list[Gate]) -> list[Gate]:
    """Merge each swap with the gates next to it on the same pair."""
    runs: list[list[Gate]] = []
    latest: dict[int, int] = {}
    for gate in gates:
        at = latest.get(gate.qubits[0])
        if at is None or at != latest.get(gate.qubits[-1]):
            at = len(runs)
            runs.append([])
            latest.update(dict.fromkeys(gate.qubits, at))
        runs[at].append(gate)
    return [gate for run in runs for gate in _shortened(run)]


def _brought_together(
    active: list[int], centre: int, coupling: CouplingMap
) -> tuple[list[Gate], list[int]]:
    """Move the active qubits towards `centre` until they are connected, and say where they end."""
    gates, ends = [], {centre: centre}
    for qubit in sorted(active, key=lambda qubit: coupling.distance(qubit, centre))[1:]:
        _, *path = coupling.shortest_undirected_path(qubit, centre)
        here = qubit
        for there in path:
            if there in ends.values():
                break
            gates += move(here, there)
            here = there
        ends[qubit] = here
    return gates, [ends[qubit] for qubit in active]


def _swapped(
    compressor: Compressor, coupling: CouplingMap, seed: int
) -> tuple[list[Gate], list[int]]:
    """The gates with swaps between them, and where each active qubit ends."""
    circuit = SabreSwap(coupling, "decay", seed=seed, trials=1)(
        to_circuit(compressor.gates, compressor.n_qubits)
    )
    gates, active = [], compressor.active
    for instruction in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        if instruction.name == "swap":
            a, b = qubits
            gates += swap(a, b)
            active = [{a: b, b: a}.get(qubit, qubit) for qubit in active]
        else:
            gates.append(cz(*qubits) if len(qubits) == 2 else ry(qubits[0], *instruction.params))
    return gates, active


def _routed(compressor: Compressor, coupling: CouplingMap) -> Compressor:
    """The shortest of a few routings of `compressor`."""
    if not compressor.gates:
        return replace(compressor, mirrored=False)
    candidates = []
    for seed in range(_ROUTING_SEEDS):
        gates, active = _swapped(compressor, coupling, seed)
        options = (_brought_together(active, centre, coupling) for centre in active)
        moves, active = min(options, key=lambda option: len(option[0]))
        distances = coupling.distance_matrix[active].min(axis=0)
        nearest = np.argsort(distances, kind="stable")[len(active) :].tolist()
        gates = _merged(gates + moves)
        candidates.append(Compressor(compressor.basis, gates, active, cleared=nearest))
    return min(candidates, key=lambda candidate: candidate.cost)


@lru_cache(maxsize=64)
def routed_compressors(basis: SymmetricBasis, edges: tuple[Pair, ...]) -> list[Compressor]:
    """The choices before a measurement, with gates only on `edges`."""
    choices = compressors(basis) + known(ON_A_LINE, basis)
    coupling = _coupling_map(edges, choices[0].n_qubits)
    return cheapest_by_width([_routed(choice, coupling) for choice in choices])
