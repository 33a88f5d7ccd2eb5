"""Where the two-qubit gates go."""

from collections.abc import Iterable, Sequence

from ..synthesis.ansatz import Layer, disjoint_layers, fewest_gates, repeated, round_robin
from ..synthesis.gates import Pair

Edges = Iterable[Sequence[int]] | None


def sorted_edges(edges: Iterable[Sequence[int]], n_qubits: int) -> tuple[Pair, ...]:
    """Each undirected edge once, with its lower qubit first."""
    pairs = sorted({(int(min(edge)), int(max(edge))) for edge in edges})
    for first, second in pairs:
        if not 0 <= first < second < n_qubits:
            raise ValueError(f"The edge {first, second} does not join two of {n_qubits} qubits.")
    return tuple(pairs)


def useful_gates(n_qubits: int, n_gates: int) -> int:
    """The budget, cut to the gates whose angles are enough to choose any basis."""
    if n_gates < 0:
        raise ValueError(f"The number of gates must be 0 or more, not {n_gates}.")
    return min(n_gates, fewest_gates(2**n_qubits * (2**n_qubits - 1) // 2, n_qubits))


def gate_layers(n_qubits: int, n_gates: int, edges: Edges) -> list[Layer]:
    """Layers of disjoint edges, which take turns until `n_gates` are spent."""
    if edges is None:
        return repeated(round_robin(n_qubits), n_gates)
    return repeated(disjoint_layers(sorted_edges(edges, n_qubits)), n_gates)
