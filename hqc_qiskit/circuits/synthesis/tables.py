"""Tables from bit strings to classes, under which noise favours no class."""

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
