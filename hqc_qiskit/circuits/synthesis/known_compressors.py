"""Compressors whose layouts are much shorter than counting their conditions would suggest.

Each is an `Ansatz` with one CZ a layer. Its angles come from `fit`, started at random.
"""

import numpy as np

from .ansatz import Ansatz
from .gates import Gate, Pair, cx, placed


def _gates(pairs: list[Pair], angles: str) -> list[Gate]:
    ansatz = Ansatz(1 + max(map(max, pairs)), [[pair] for pair in pairs])
    return ansatz.gates(np.array(angles.split(), dtype=float))


# Three copies of a qubit, onto two qubits. The third reads 1 on exactly the states that are not
# symmetric.
_THREE_QUBITS = _gates(
    [(0, 2), (0, 1), (1, 2), (0, 2), (0, 2)],
    """
    2.6721068514189925 -0.4694858021707997 1.101310524624096 1.5707963267948966
    -1.5707963267948966 0.7853981633974483 1.5707963267948966 -1.6591593537978095
    -0.9644132268939174 -0.6230939394893933 -0.9553166181245092 -0.15922423811492292
    -1.424893463375172
    """,
)

# In a symmetric state, the registers' low bits are symmetric exactly if their high bits are.
_THREE_QUQUARTS = [*placed(_THREE_QUBITS, [0, 2, 4]), *placed(_THREE_QUBITS, [1, 3, 5]), *cx(4, 5)]

_THREE_QUTRITS = _THREE_QUQUARTS + _gates(
    [(1, 3), (1, 3), (3, 4), (0, 3), (1, 3), (0, 2), (0, 4), (3, 4), (3, 4), (0, 4), (3, 4)],
    """
    0.2633193950095327 0.2633193950095327 2.7604698784219064 1.1896735516270098 0.0
    -1.5707963267948966 1.5707963267948966 1.5707963267948966 2.617993877991495 1.0471975511965983
    -3.141592653589793 1.5707963267948966 -3.141592653589793 0.5195552578839715 0.7853981633974483
    1.0471975511965983 1.169432908347762 2.094395102393195 0.0 -2.356194490192344
    2.526112944919406 -3.141592653589793 2.526112944919406 0.5259762622412785 -2.526112944919406
    1.5694495269757862 -0.6154797086703869
    """,
)

_TWO_QUTRITS = _gates(
    [(0, 2), (1, 3), (1, 2), (1, 3), (1, 2), (0, 1), (2, 3), (1, 3), (2, 3)],
    """
    1.5707963267948966 -3.141592653589793 0.0 -1.5707963267948966 -1.5707963267948968
    -1.5707963267948966 2.356194490192344 1.5707963267948966 -1.5707963267948966
    0.9553166181245096 2.356194490192345 2.356194490192345 0.0 0.9553166181245096
    -0.7989690464233079 -1.0471975511965974 0.0 -0.7853981633974483 -1.5401625626755422
    2.356194490192345 -0.6325524526202742 2.356194490192345
    """,
)

# By levels and copies: how many of the lowest qubits keep the state, and the gates.
KNOWN_COMPRESSORS: dict[tuple[int, int], list[tuple[int, list[Gate]]]] = {
    (2, 3): [(2, _THREE_QUBITS)],
    (3, 2): [(3, _TWO_QUTRITS)],
    (3, 3): [(4, _THREE_QUTRITS), (5, _THREE_QUQUARTS)],
    (4, 3): [(5, _THREE_QUQUARTS)],
}
