"""What a user's pass manager couples, found by handing it a small circuit."""

from collections.abc import Collection

from qiskit import QuantumCircuit
from qiskit.passmanager import BasePassManager
from qiskit.transpiler import CouplingMap, TranspilerError

from .program import Placed


def probe_coupling(
    manager: BasePassManager, width: int, wanted: Collection[tuple[int, int]]
) -> set[tuple[int, int]] | None:
    """The pairs of logical qubits that `manager` couples when asked for the `wanted` ones.

    A manager that is free to choose finds just those. One with a fixed layout routes, and so shows
    the pairs that it has. None means that it couples all pairs, or that nothing was learned.
    """
    probe = QuantumCircuit(width)
    for pair in sorted(wanted):
        probe.cx(*pair)
    try:
        result = manager.run(probe)
    except TranspilerError:
        return None  # It may still take the whole circuit, which reports its own failure.
    if result.layout is None:
        return None
    start = result.layout.initial_index_layout(filter_ancillas=True)
    logical = {physical: position for position, physical in enumerate(start)}
    pairs = [
        sorted(logical[qubit] for qubit in step.qubits)
        for step in Placed.of(result, width).steps()
        if len(step.qubits) == 2 and set(step.qubits) <= set(logical)
    ]
    graph = CouplingMap(pairs)
    return {(a, b) for a, b in pairs} if graph.size() == width and graph.is_connected() else None
