"""From bit strings to votes for classes, with readout error applied or undone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .linalg import apply_per_axis

# A qubit that is misread more often is hardly better than a coin, or its calibration went wrong.
_MOST_MISREAD = 0.45


class VoteTable(NamedTuple):
    """The chance that each reading votes for each class, and the share of votes cast at random."""

    votes: np.ndarray
    dilution: float


def through_readout(table: np.ndarray, confusions: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of `table`'s rows over the readings of each true bit string. Qubit 0 comes first."""
    tensor = table.reshape((2,) * len(confusions) + (-1,))
    return apply_per_axis(confusions[::-1], tensor).reshape(table.shape)


def _shares_of_ones(outcomes: np.ndarray, n_bits: int) -> np.ndarray:
    return ((outcomes.reshape(-1, 1) >> np.arange(n_bits)) & 1).astype(bool).mean(axis=0)


def require_readable(outcomes: np.ndarray, bit: int, qubits: Sequence[int]) -> None:
    """Refuse the bit strings of a calibration that had all `qubits` in `bit`, if they deny it."""
    misread = np.abs(_shares_of_ones(outcomes, len(qubits)) - bit)
    if misread.max() > _MOST_MISREAD:
        raise ValueError(
            f"In the readout calibration, qubit {qubits[misread.argmax()]} misread {bit} in "
            f"{misread.max():.0%} of its shots, so readout cannot be mitigated. Choose other "
            "qubits, or set mitigate_readout=False."
        )


def measured_confusions(outcomes: np.ndarray, n_bits: int) -> list[np.ndarray]:
    """Each bit's confusion matrix, from a row of bit strings for all 0 and one for all 1."""
    read_one = np.transpose([_shares_of_ones(row, n_bits) for row in outcomes])
    return [np.column_stack([1 - chance, chance]) for chance in read_one]


def inverse_confusions(confusions: Sequence[np.ndarray]) -> list[np.ndarray]:
    if min(abs(matrix[0, 0] - matrix[1, 0]) for matrix in confusions) < 1e-6:
        raise ValueError("A qubit reads the same for 0 and 1, so readout cannot be mitigated.")
    return [np.linalg.inv(matrix) for matrix in confusions]


def vote_table(
    class_weights: np.ndarray, confusions: Sequence[np.ndarray] | None = None
) -> VoteTable:
    """The votes that undo `confusions` on average.

    Inverting the confusions gives weights below zero. Mixing in just enough random votes makes
    them chances again, so that counts stay multinomial and no class is favoured.
    """
    if confusions is None:
        return VoteTable(class_weights, 0.0)
    weights = through_readout(class_weights, inverse_confusions(confusions))
    deficit = max(0.0, -weights.min())
    lifted = np.maximum(weights + deficit, 0)
    total = 1 + deficit * weights.shape[1]
    return VoteTable(lifted / lifted.sum(axis=1, keepdims=True), 1 - 1 / total)


def undilute(shares: np.ndarray, dilution: float, n_classes: int) -> np.ndarray:
    """Shares of votes as class probabilities: the random votes are taken out."""
    return np.clip((shares - dilution / n_classes) / (1 - dilution), 0, 1)


def count_votes(seen: np.ndarray, votes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts per class from counts per bit string. A shared string draws each shot's vote."""
    rows, strings = np.nonzero(seen)
    counts = np.zeros((len(seen), votes.shape[1]), dtype=np.int64)
    np.add.at(counts, rows, rng.multinomial(seen[rows, strings], votes[strings]))
    return counts
