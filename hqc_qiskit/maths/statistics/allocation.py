"""One budget of shots for all rows, spent in a few rounds on the least settled labels.

This is successive halving: the rounds get equal shares of the budget, and each gives twice the
shots to the less settled half of the rows. The sizes of the rounds do not depend on the counts,
and a row that is left out never returns. Each row therefore ends at one of a few fixed totals, and
an interval that divides its risk among them is valid, however the rows were chosen.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .sequential import top_two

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
