"""Which physical qubits to use: a line of low error rates, wherever the device has one."""

import math
from collections import defaultdict

from qiskit.transpiler import Target

_BEAM_WIDTH = 300
# A coupling carries several gates in each shot, and a qubit is read once.
_GATES_PER_EDGE = 5
# Leaving the line costs about a SWAP on a poor coupling, and at equal cost never wins.
_BRANCH_COST = 0.2


def _costs(target: Target) -> tuple[dict[int, float], dict[int, dict[int, float]]]:
    """Minus the log of the contrast that each qubit, and each coupling, leaves."""
    qubits: dict[int, float] = defaultdict(float)
    edges: dict[int, dict[int, float]] = defaultdict(dict)
    for name, places in target.items():
        for place, details in places.items():
            error = (details and details.error) or 0.0
            loss = -math.log(max(1e-9, 1 - (2 * error if name == "measure" else error)))
            if place is not None and len(place) == 1:
                qubits[place[0]] += loss
            elif place is not None and len(place) == 2:
                for a, b in (place, place[::-1]):
                    edges[a][b] = min(_GATES_PER_EDGE * loss, edges[a].get(b, math.inf))
    return qubits, edges


def choose_qubits(target: Target, n_register_qubits: int, width: int) -> list[int]:
    """Connected qubits, by a beam search. Ancillas come last, and do not move the registers."""
    qubits, edges = _costs(target)
    beam = [(qubits[q], [q]) for q in range(target.num_qubits)]
    if not edges:
        return sorted(path[0] for _, path in sorted(beam)[:width])
    for size in range(1, width):
        if size == n_register_qubits:
            beam = [min(beam)]
        grown = {
            (cost + edge + qubits[new] + _BRANCH_COST * (old != path[-1]), (*path, new))
            for cost, path in beam
            for old in path
            for new, edge in edges[old].items()
            if new not in path
        }
        if not grown:
            raise ValueError(f"The circuit needs {width} connected qubits, which the device lacks.")
        beam = [(cost, list(path)) for cost, path in sorted(grown)[:_BEAM_WIDTH]]
    return min(beam)[1]
