"""Stopping a row's shots once its label is settled, in a few planned looks.

At each look a sign test compares the leading class with the runner-up. For two classes its level
is calibrated on the exact distribution, so that over all looks together an evenly split row stops
on a given class with probability at most 1 − confidence. A row that favours the other class does
so less often still. For more classes the level is divided among the looks and the rivals.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.signal import convolve
from scipy.stats import binom

_FIRST_LOOK = 12
_GROWTH = 1.75
_MOST_LOOKS = 10
# Beyond this many shots the exact distribution is too long to be worth its small gain.
_LONGEST_CALIBRATION = 2**15


def plan_looks(cap: int) -> tuple[int, ...]:
    """The total shots after each round, growing geometrically up to `cap`."""
    if cap <= _FIRST_LOOK:
        return (cap,)
    steps = min(int(np.ceil(np.log(cap / _FIRST_LOOK) / np.log(_GROWTH))), _MOST_LOOKS - 1)
    return (*np.geomspace(_FIRST_LOOK, cap, steps + 1)[:-1].round().astype(int).tolist(), cap)


def top_two(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's counts of the leading class and of the runner-up, which is 0 for a lone class."""
    ranked = np.sort(np.pad(counts, [(0, 0), (1, 0)]), axis=1)
    return ranked[:, -1], ranked[:, -2]


def _tail(leader: np.ndarray, pair: np.ndarray | int) -> np.ndarray:
    return binom.sf(leader - 1, pair, 0.5)


def wrong_stop_chance(looks: tuple[int, ...], level: float) -> float:
    """The chance that an evenly split row stops early on one given class of two."""
    running, stopped = np.ones(1), 0.0
    for total in looks[:-1]:
        added = total - len(running) + 1
        running = convolve(running, binom.pmf(np.arange(added + 1), added, 0.5))
        settled = _tail(np.arange(total + 1), total) <= level
        stopped += running[settled].sum()
        running[settled | settled[::-1]] = 0
    return stopped


def _even_level(looks: tuple[int, ...], confidence: float, n_classes: int) -> float:
    """A level that is safe wherever the looks fall."""
    return (1 - confidence) / max(1, (len(looks) - 1) * (n_classes - 1))


@lru_cache(maxsize=64)
def stopping_level(looks: tuple[int, ...], confidence: float, n_classes: int) -> float:
    """The level of the sign test at each look."""
    risk, safe = 1 - confidence, _even_level(looks, confidence, n_classes)
    if n_classes > 2 or looks[-1] > _LONGEST_CALIBRATION:
        return safe
    bold = min(2 * risk, 0.49)
    for _ in range(10):
        level = np.sqrt(safe * bold)
        safe, bold = (level, bold) if wrong_stop_chance(looks, level) <= risk else (safe, level)
    return float(safe)


def sample_until_settled(
    draw: Callable[[np.ndarray, int, int], np.ndarray],
    n_rows: int,
    looks: tuple[int, ...],
    confidence: float | None,
) -> np.ndarray:
    """Counts per row and class, from one call of `draw(rows, shots, spent)` per round.

    A draw may return more shots than were asked for. Looks that it passes are left out.
    """
    active, as_planned = np.arange(n_rows), True
    counts = draw(active, looks[0], 0)
    for planned, total in pairwise(looks):
        assert confidence is not None
        spent = int(counts[active[0]].sum())
        as_planned &= spent == planned
        if spent >= total:
            continue
        first, second = top_two(counts[active])
        level = (stopping_level if as_planned else _even_level)(looks, confidence, counts.shape[1])
        active = active[_tail(first, first + second) > level]
        if not len(active):
            break
        counts[active] += draw(active, total - spent, spent)
    return counts
