"""Trained gates for more qubits than dense matrices hold: blocks of copies, and one vote table.

Gates join qubits only inside a block, so each block is trained by itself, and a row's chance of a
bit string is a product over the blocks. The table reads all blocks together. That is what makes
more copies worth more than one block.
"""

import math
import warnings
from collections.abc import Iterator

import numpy as np
from qiskit import QuantumCircuit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ...maths.linalg import matmul, squared_moduli
from ...maths.memory import require_memory, row_blocks
from ...maths.states import register_qubits, row_kron, tensor_power
from ...progress import tracked
from ..ansatz import Edges
from ..budget import refit_table
from ..gates import evolve
from ..synthesis import CompiledMeasurement

# --------------------------------------------------------------------------------------------------
# Cutting the registers into blocks.

# Each qubit more doubles the time that a block takes to train.
WIDEST_BLOCK = 8
# The table, its mitigated form and their working copies.
_TABLE_COPIES = 6


def table_bytes(width: int, n_classes: int) -> int:
    return 8 * _TABLE_COPIES * n_classes * 2**width


def require_table(width: int, n_classes: int) -> None:
    require_memory(
        table_bytes(width, n_classes),
        f"The vote table of {width:,} qubits",
        "Use fewer copies or features.",
    )


def plan_blocks(
    n_copies: int, register: int, widest: int, n_gates: int, edges: Edges
) -> Iterator[tuple[int, int, Edges]]:
    """Each block's copies, its share of the gates, and its couplings numbered from 0."""
    n_blocks = math.ceil(n_copies / max(1, widest // register))
    for copies in np.array_split(np.arange(n_copies), n_blocks):
        first, stop = int(copies[0]), int(copies[-1]) + 1
        low, high = first * register, stop * register
        inside = [[q - low for q in e] for e in edges or () if low <= min(e) and max(e) < high]
        share = n_gates * stop // n_copies - n_gates * first // n_copies
        yield stop - first, share, None if edges is None else inside


def side_by_side(blocks: list[CompiledMeasurement]) -> QuantumCircuit:
    circuit, start = QuantumCircuit(sum(each.circuit.num_qubits for each in blocks)), 0
    for each in blocks:
        circuit.compose(each.circuit, range(start, start + each.circuit.num_qubits), inplace=True)
        start += each.circuit.num_qubits
    return circuit


# --------------------------------------------------------------------------------------------------
# Noiseless outcomes, as two factors that are far smaller than a row's whole distribution.


def _outcomes(circuit: QuantumCircuit, vectors: np.ndarray) -> np.ndarray:
    """Each row's chances of the bit strings, when copies of its state fill the circuit."""
    register = register_qubits(vectors.shape[1])
    states = tensor_power(vectors, circuit.num_qubits // register, 2**register)
    return squared_moduli(evolve(circuit, states.T)).T


def _halves(
    circuit: QuantumCircuit, vectors: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Blocks of rows, and their outcomes above and below the middlemost cut that no gate spans."""
    width, register = circuit.num_qubits, register_qubits(vectors.shape[1])
    gates = [(item.operation, [circuit.find_bit(q).index for q in item.qubits]) for item in circuit]
    spanned = {cut for _, qubits in gates for cut in range(min(qubits) + 1, max(qubits) + 1)}
    cut = min(set(range(0, width, register)) - spanned, key=lambda at: abs(2 * at - width))
    high, low = QuantumCircuit(width - cut), QuantumCircuit(cut)
    for operation, qubits in gates:
        half, start = (low, 0) if qubits[0] < cut else (high, cut)
        half.append(operation, [qubit - start for qubit in qubits])
    blocks = row_blocks(len(vectors), 2 ** max(cut, width - cut))
    for rows in tracked("Running the gates without noise", blocks, len(vectors)):
        yield rows, _outcomes(high, vectors[rows]), _outcomes(low, vectors[rows])


def noiseless_chances(gates: CompiledMeasurement, vectors: np.ndarray) -> np.ndarray:
    """The chance of each vote on copies of these states, shape (rows, classes)."""
    chances = np.empty((len(vectors), gates.n_classes))
    for rows, high, low in _halves(gates.circuit, vectors):
        partial = matmul(high, gates.class_weights.reshape(high.shape[1], -1))
        chances[rows] = np.einsum("rsc,rs->rc", partial.reshape(*low.shape, -1), low)
    return chances


# --------------------------------------------------------------------------------------------------
# The table for the best single shot.


def centroid_table(circuit: QuantumCircuit, vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each string votes for its likelier class. More than two share it by their chances.

    A likeliest class of several would leave some no string, and a majority never names those.
    """
    joint = np.zeros((2**circuit.num_qubits, targets.shape[1]))
    for rows, high, low in _halves(circuit, vectors):
        weighted = row_kron([low, targets[rows]], len(low))
        joint += matmul(high.T, weighted).reshape(joint.shape)
    if targets.shape[1] == 2:
        joint = 1.0 * (joint == joint.max(axis=1, keepdims=True))
    joint += np.finfo(float).tiny
    return joint / joint.sum(axis=1, keepdims=True)


# --------------------------------------------------------------------------------------------------
# The table for a majority of many shots.
#
# No affordable number of shots sees each of a million strings. So each block's strings are put
# into a few groups that tell about the same of the row. A *cell* is one group of every block, and
# its strings vote alike.

# Four times as many cells were no more accurate, and left smaller leads.
_MOST_CELLS = 256
# Strings are compared on so many rows, and the block's own votes count so much beside them.
_PROFILE_ROWS, _VOTE_WEIGHT = 512, 3


def _groups(block: CompiledMeasurement, outcomes: np.ndarray, n_groups: int) -> np.ndarray:
    """Strings belong together if the same rows give them, and the block votes alike on them."""
    profiles = outcomes[:: math.ceil(len(outcomes) / _PROFILE_ROWS)].T
    masses = profiles.sum(axis=1) + np.finfo(float).tiny
    points = np.hstack([np.sqrt(profiles / masses[:, None]), _VOTE_WEIGHT * block.class_weights])
    means = KMeans(min(n_groups, len(points)), n_init=2, random_state=0)
    # Where few strings differ, fewer groups are just as good.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return means.fit(points, sample_weight=masses).labels_


def margin_cells(
    blocks: list[CompiledMeasurement], vectors: np.ndarray, targets: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each string's cell, and the cells' table for the margin measurement without noise."""
    n_groups = max(2, int(_MOST_CELLS ** (1 / len(blocks))))
    cells, factors = np.zeros(1, dtype=np.intp), []
    for block in reversed(blocks):
        outcomes = _outcomes(block.circuit, vectors)
        groups = _groups(block, outcomes, n_groups)
        factors.append(matmul(outcomes, np.eye(groups.max() + 1)[groups]))
        cells = np.add.outer(cells * (groups.max() + 1), groups).ravel()
    even = np.full((cells.max() + 1, targets.shape[1]), 1 / targets.shape[1])
    return cells, refit_table(row_kron(factors, len(vectors)), targets, margin, even)
