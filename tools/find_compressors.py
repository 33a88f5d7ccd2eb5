"""Finds the angles in `synthesis/compressors.py`: `python tools/find_compressors.py`.

Each layout is fitted from seeded random starts until one clears its qubit on the whole symmetric
subspace. Many sets of angles do that, so those printed need not be the stored ones. The layouts
for qutrits continue the stored compressors for four levels, and may need to change with them.
"""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from hqc_qiskit.circuits.gates import Gate
from hqc_qiskit.circuits.synthesis.blocks import transform
from hqc_qiskit.circuits.synthesis.compressors import ALL_TO_ALL, ON_A_LINE, ansatz_of
from hqc_qiskit.circuits.synthesis.fitting import fit, stay_in_groups
from hqc_qiskit.maths.bases import SymmetricBasis
from hqc_qiskit.maths.states import register_qubits

MOST_STARTS = 5000


class Search(NamedTuple):
    """After the gates `before`, CZ gates on the pairs of `layout` must leave `cleared` in |0⟩."""

    basis: SymmetricBasis
    layout: str
    cleared: int
    before: tuple[Gate, ...] = ()


SEARCHES = {
    "three qubits": Search(SymmetricBasis(2, 3), "02 01 12 02 02", 2),
    "three qubits on a line": Search(SymmetricBasis(2, 3), "12 01 01 12 01 12", 2),
    "two qutrits": Search(SymmetricBasis(3, 2), "02 13 12 13 12 01 23 13 23", 3),
    "three qutrits": Search(
        SymmetricBasis(3, 3), "13 13 34 03 13 02 04 34 34 04 34", 4, tuple(ALL_TO_ALL[4, 3][0][0])
    ),
    "three qutrits on a line": Search(
        SymmetricBasis(3, 3),
        "01 34 12 23 34 01 12 23 12 23 12 23 12 01 01",
        0,
        tuple(ON_A_LINE[4, 3][0][0]),
    ),
}


def find(search: Search) -> list[Gate] | None:
    basis, ansatz = search.basis, ansatz_of(search.layout)
    width = register_qubits(basis.levels)
    inputs = transform(search.before, width * basis.n_copies, basis.isometry(2**width))
    strings = np.arange(2**ansatz.n_qubits)
    groups = [strings[(strings >> search.cleared) & 1 == bit] for bit in (0, 1)]
    goal = stay_in_groups(np.array([basis.size]), groups)
    return fit(repeat(ansatz, MOST_STARTS), inputs[strings], goal, np.random.default_rng(0))


if __name__ == "__main__":
    for name, search in SEARCHES.items():
        gates = find(search)
        angles = [repr(angle) for gate in gates or () for angle in gate.angles]
        print(f"{name}, {search.layout}:\n{' '.join(angles) or 'no start converged'}\n", flush=True)
