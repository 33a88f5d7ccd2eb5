"""Spending shots where they matter: until a label is settled, or from one budget for all rows."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.signal import convolve
from scipy.stats import binom

# --------------------------------------------------------------------------------------------------
# Stopping a row's shots once its label is settled, in a few planned looks.
#
# At each look a sign test compares the leading class with the runner-up. For two classes its level
# is calibrated on the exact distribution, so that over all looks together an evenly split row stops
# on a given class with probability at most 1 − confidence. A row that favours the other class does
# so less often still. For more classes the level is divided among the looks and the rivals.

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


# --------------------------------------------------------------------------------------------------
# One budget of shots for all rows, spent in a few rounds on the least settled labels.
#
# This is successive halving: the rounds get equal shares of the budget, and each gives twice the
# shots to the less settled half of the rows. The sizes of the rounds do not depend on the counts,
# and a row that is left out never returns. Each row therefore ends at one of a few fixed totals,
# and an interval that divides its risk among them is valid, however the rows were chosen.

# The first round gives every row this part of an even split, which settles the clear ones.
_FIRST_PART = 8
# Fewer shots than this are often unanimous by chance.
_FEWEST_FIRST = 8
# Each round is a job. With this many, the closest rows get eight times an even split.
_LATER_ROUNDS = 6


class Round(NamedTuple):
    n_rows: int
    shots: int


def first_shots(n_rows: int, total: int) -> int:
    """The shots that every row gets."""
    return max(total // n_rows // _FIRST_PART, min(_FEWEST_FIRST, total // n_rows), 1)


def later_rounds(n_rows: int, total: int, first: int) -> list[Round]:
    """What follows when every row has had `first` shots.

    All shots are multiples of those, so a sampler that rounds up to batches has nothing to add.
    """
    left, rounds = total // first - n_rows, []
    for done in range(_LATER_ROUNDS):
        size, to_come = 2**done, _LATER_ROUNDS - done
        n_rows = min(n_rows, -(-left // (size * to_come)), left // size)
        if n_rows <= 0:
            break
        if to_come == 1 or left - n_rows * size < 2 * size:
            size = left // n_rows
        rounds.append(Round(n_rows, size * first))
        left -= n_rows * size
    return rounds


def spend_budget(
    draw: Callable[[np.ndarray, int, int], np.ndarray],
    n_rows: int,
    total: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Counts per row and class from `draw(rows, shots, spent)`, and the number of rounds."""
    active = np.arange(n_rows)
    counts = draw(active, first_shots(n_rows, total), 0)
    spent = int(counts[0].sum())
    rounds = later_rounds(n_rows, total, spent)
    for n_more, shots in rounds:
        first, second = top_two(counts[active])
        # The lead in standard deviations of a tie. Equal leads are common, and chance orders them.
        lead = (first - second) / np.sqrt(first + second)
        active = np.sort(active[np.lexsort([rng.random(len(lead)), lead])[:n_more]])
        counts[active] += draw(active, shots, spent)
        spent += shots
    return counts, 1 + len(rounds)
