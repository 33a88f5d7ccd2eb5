"""Tables from bit strings to classes, under which noise favours no class."""

from collections.abc import Sequence

import numpy as np


def balanced(used: np.ndarray, n_strings: int) -> np.ndarray:
    """Append rows to `used` for the strings that only noise reaches, to level the classes."""
    n_free = n_strings - len(used)
    if not n_free:
        return used
    totals = used.sum(axis=0)
    level = np.min((np.cumsum(np.sort(totals)) + n_free) / np.arange(1, len(totals) + 1))
    shortfall = np.maximum(level - totals, 0)
    return np.vstack([used, np.tile(shortfall / shortfall.sum(), (n_free, 1))])


def table(groups: list[np.ndarray], shares: np.ndarray, n_strings: int) -> np.ndarray:
    """Give each group's strings its row of `shares`. All other strings level the classes."""
    used = np.concatenate(groups)
    rows = np.repeat(shares, [len(group) for group in groups], axis=0)
    order = np.concatenate([used, np.setdiff1d(np.arange(n_strings), used)])
    return balanced(rows, n_strings)[np.argsort(order)]


def deal_by_parity(strings: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Positions in `strings` for each group, the even strings first.

    Parity depends on every qubit, so none of an ansatz's last gates goes to waste.
    """
    order = np.argsort(np.bitwise_count(strings) % 2, kind="stable")
    return np.split(order, np.cumsum(sizes)[:-1])


def placed_strings(strings: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """The strings with bit i moved to `qubits[i]`."""
    return ((strings[:, None] >> np.arange(len(qubits))) & 1) @ (1 << np.array(qubits))
