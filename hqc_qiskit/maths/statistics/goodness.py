"""Whether counts fit their probabilities, at an exactly known false-alarm rate."""

import numpy as np
from scipy.stats import binom, chi2, norm


def _normal_scores(
    counts: np.ndarray, trials: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Binomial counts as exactly standard normal values: a random point in each one's step."""
    share = rng.random(len(counts)) * binom.pmf(counts, trials, chances)
    below = binom.cdf(counts - 1, trials, chances) + share
    return np.clip(norm.ppf(np.clip(below, 0, 1)), -40, 40)


def counts_p_value(counts: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> float:
    """A p-value for each row of `counts` being an independent multinomial draw from `chances`.

    It joins, by Bonferroni's rule, tests for too much or too little scatter, for one stray row,
    and for each class a bias toward it and a loss or gain of contrast.
    """
    trials, left = counts.sum(axis=1), np.ones(len(counts))
    scores, biases = [], []
    for label in range(counts.shape[1] - 1):
        # Given the earlier classes' counts, the next one's is binomial.
        chance = np.clip(chances[:, label] / np.maximum(left, 1e-300), 1e-15, 1 - 1e-15)
        z = _normal_scores(counts[:, label], trials, chance, rng)
        side = np.where(chance > 1 / (counts.shape[1] - label), 1, -1)
        biases += [z.sum() / np.sqrt(len(z)), (z * side).sum() / np.sqrt(len(z))]
        scores.append(z)
        trials, left = trials - counts[:, label], left - chances[:, label]
    z = np.concatenate(scores)
    scatter = np.square(z).sum()
    p_values = [
        2 * min(chi2.sf(scatter, len(z)), chi2.cdf(scatter, len(z))),
        2 * len(z) * norm.sf(np.abs(z).max()),
        *(2 * norm.sf(np.abs(biases))),
    ]
    return float(min(1.0, len(p_values) * min(p_values)))


def repeats_p_value(
    counts: np.ndarray, rows: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> float:
    """The same where each row of `counts` is a draw from `chances[rows]`, and rows may recur.

    A stray row shows best in its draws added up, and wrong scatter in each by itself.
    """
    apart = counts_p_value(counts, chances[rows], rng)
    distinct, index = np.unique(rows, return_inverse=True)
    if len(distinct) == len(rows):
        return apart
    totals = np.zeros((len(distinct), counts.shape[1]), dtype=counts.dtype)
    np.add.at(totals, index, counts)
    return min(1.0, 2 * apart, 2 * counts_p_value(totals, chances[distinct], rng))
