"""Gates and vote table trained together on the rows, for a majority of many shots."""

import numpy as np
from scipy.special import entr

from ..synthesis.gates import CompiledMeasurement
from .centroids import cheapest_leads
from .network import (
    METHOD,
    Edges,
    Network,
    checked_vectors,
    descend,
    gate_layers,
    product,
    useful_gates,
)

# --------------------------------------------------------------------------------------------------
# The vote table: each bit string's share of each class, chosen for a majority of many shots.

# The ridge is (20 / (rows + 50))². Held-out rows of small sets liked more than the usual 1 / rows,
# and those of large sets less. The extra rows keep a handful from being outweighed.
_RIDGE_ROWS, _EXTRA_ROWS = 20, 50
# A string's parameters have length 3/√strings. One string holds little of a row, so its shares
# must move further than an angle does in the same step.
_PARAMETER_SCALE = 3.0
# A share of exactly zero has no gradient, so a start gives up this much to even shares.
_THAW = 0.1
_REFIT_STEPS = 100
# A table that differs from even shares by less than this holds only rounding error.
_FLAT = 1e-9


class MarginLoss:
    """margin · Σᵢ cross-entropy(softmax(pᵢ / margin), targetsᵢ) + ridge · Σ (shares − even)².

    The second sum is the effects' squared distance from a blind guess, whatever the circuit. The
    table's parameters are square roots of unnormalised shares, so any values make a valid table.
    """

    def __init__(self, targets: np.ndarray, margin: float, n_strings: int) -> None:
        if not 0 < margin < np.inf:
            raise ValueError(f"margin must be a positive number, not {margin}.")
        if not (np.isfinite(targets).all() and (targets >= 0).all() and targets.any()):
            raise ValueError("The targets must be finite, not negative, and not all zero.")
        # Classes come first, as NumPy is slow along a short last axis.
        self._targets = np.ascontiguousarray(targets.T / targets.sum(), dtype=float)
        self._weights, self._margin = self._targets.sum(axis=0), margin
        self._shape = (targets.shape[1], n_strings)
        # The perplexity of the weights is the number of rows, if all weigh the same.
        n_rows = np.exp(entr(self._weights).sum())
        self.ridge = (_RIDGE_ROWS / (n_rows + _EXTRA_ROWS)) ** 2 / (1 + margin)

    def parameters(self, table: np.ndarray) -> np.ndarray:
        """A start near `table`."""
        thawed = (1 - _THAW) * table + _THAW / table.shape[1]
        return _PARAMETER_SCALE * np.sqrt(thawed / len(table)).T.ravel()

    def _shares(self, parameters: np.ndarray) -> np.ndarray:
        squares = parameters.reshape(self._shape) ** 2
        return squares / squares.sum(axis=0)

    def contrasts(self, parameters: np.ndarray) -> np.ndarray:
        """Each later class's shares less the first's, shape (classes − 1, strings)."""
        shares = self._shares(parameters)
        return shares[1:] - shares[0]

    def table(self, parameters: np.ndarray) -> np.ndarray:
        """The table, stretched away from even shares as far as it stays valid.

        That changes no exact label, and wins back the lead over shot noise that the ridge took.
        """
        shares = self._shares(parameters).T
        even, least = 1 / shares.shape[1], shares.min()
        if even - least < _FLAT:
            return np.full_like(shares, even)
        return (shares - least) / (shares - least).sum(axis=1, keepdims=True)

    def entropy(self, decision_values: np.ndarray) -> tuple[float, np.ndarray]:
        """The first term and its gradient, for each row's leads over the first class."""
        scores = np.zeros(self._targets.shape)
        np.divide(decision_values, self._margin, out=scores[1:])
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        value = (self._weights * np.log(totals)).sum() - (self._targets * scores).sum()
        return self._margin * value, odds[1:] * (self._weights / totals) - self._targets[1:]

    def penalised(
        self, parameters: np.ndarray, entropy: float, by_contrast: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The loss and its gradient by the parameters, from the first term and its gradient."""
        roots, shares = parameters.reshape(self._shape), self._shares(parameters)
        uneven = shares - 1 / len(shares)
        by_share = 2 * self.ridge * uneven
        by_share[1:] += by_contrast
        by_share[0] -= by_contrast.sum(axis=0)
        by_share -= (shares * by_share).sum(axis=0)
        by_root = 2 * roots / (roots**2).sum(axis=0) * by_share
        return entropy + self.ridge * (uneven**2).sum(), by_root.ravel()


def refit_table(
    outcomes: np.ndarray, targets: np.ndarray, margin: float, start: np.ndarray
) -> np.ndarray:
    """The best vote table for the bit strings that the rows really give.

    Noise mostly hurts by shifting the boundary, which this undoes. The problem is convex.

    Parameters
    ----------
    outcomes : ndarray of shape (rows, strings)
        Each row's probabilities or frequencies.
    targets : ndarray of shape (rows, classes)
        Each row's weight in each class.
    start : ndarray of shape (strings, classes)
        The table to start from.
    """
    if outcomes.shape != (len(targets), len(start)) or start.shape[1] != targets.shape[1]:
        raise ValueError(
            f"Outcomes of shape {outcomes.shape} do not fit targets of shape {targets.shape} "
            f"and a table of shape {start.shape}."
        )
    if not np.allclose(outcomes.sum(axis=1), 1, atol=1e-4):
        raise ValueError("Each row's outcomes must be probabilities or frequencies that sum to 1.")
    loss, outcomes = MarginLoss(targets, margin, len(start)), np.ascontiguousarray(outcomes, float)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        entropy, by_lead = loss.entropy(product(loss.contrasts(parameters), outcomes.T))
        return loss.penalised(parameters, entropy, product(by_lead, outcomes))

    return loss.table(descend(objective, loss.parameters(start), _REFIT_STEPS).x)


# --------------------------------------------------------------------------------------------------
# Gates and vote table trained together on the rows, for a majority of many shots.

# Held-out accuracy stops rising here. Several shorter runs did no better than this one.
STEPS = 100
# The deviation of the starting angles, in radians: enough to break the start's symmetries.
_SPREAD = 0.3


class RowObjective:
    """The margin loss as a function of the circuit's angles followed by the table's parameters."""

    def __init__(
        self,
        vectors: np.ndarray,
        owners: np.ndarray,
        targets: np.ndarray,
        margin: float,
        n_qubits: int,
        n_gates: int,
        edges: Edges,
    ) -> None:
        n_gates = useful_gates(n_qubits, n_gates)
        vectors = checked_vectors(vectors, n_qubits, n_gates, targets.shape[1])
        self.loss = MarginLoss(targets, margin, 2**n_qubits)
        inputs, self._decision_values = cheapest_leads(vectors, 2**n_qubits, targets.shape[1])
        self.network = Network(n_qubits, gate_layers(n_qubits, n_gates, edges), inputs)
        self._owners, self._n_rows = owners, len(targets)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        angles, parameters = x[: self.network.n_angles], x[self.network.n_angles :]
        outputs, to_angles = self.network.run(angles)
        decision_values, pullback = self._decision_values(outputs, self.loss.contrasts(parameters))
        decision_values = np.array(
            [np.bincount(self._owners, lead, self._n_rows) for lead in decision_values]
        )
        entropy, by_lead = self.loss.entropy(decision_values)
        by_output, by_contrast = pullback(by_lead.take(self._owners, axis=1))
        value, by_parameter = self.loss.penalised(parameters, entropy, by_contrast)
        return value, np.concatenate([to_angles(by_output), by_parameter])


def fit_to_rows(
    vectors: np.ndarray,
    targets: np.ndarray,
    margin: float,
    n_qubits: int,
    n_gates: int,
    edges: Edges,
    seed: int,
    owners: np.ndarray | None = None,
    *,
    steps: int = STEPS,
) -> CompiledMeasurement:
    """The margin measurement with at most `n_gates` two-qubit gates.

    Parameters
    ----------
    vectors : ndarray of shape (rows, 2**register_qubits)
        Real or complex states. Qubits past the registers' start in |0⟩.
    targets : ndarray of shape (rows, classes)
        Each row's weight in each class. The columns sum to the priors.
    edges : list of pairs, or None
        The qubits that a gate may join. None allows every pair.
    owners : ndarray of int, optional
        For mixed states: row i is the sum of |v⟩⟨v| over the vectors whose owner is i.
    steps : int
        The optimiser's steps. A search can rank candidates with fewer.
    """
    if owners is None and len(vectors) != len(targets):
        raise ValueError(f"There are {len(vectors)} vectors, but {len(targets)} rows of targets.")
    owners = np.arange(len(vectors)) if owners is None else np.asarray(owners)
    if len(owners) != len(vectors) or not np.isin(owners, np.arange(len(targets))).all():
        raise ValueError("Each vector needs one owner, which is a row of the targets.")
    objective = RowObjective(vectors, owners, targets, margin, n_qubits, n_gates, edges)
    network, loss = objective.network, objective.loss
    angles = network.start(np.random.default_rng(seed), _SPREAD)
    even = loss.parameters(np.full((2**n_qubits, targets.shape[1]), 1 / targets.shape[1]))
    best = descend(objective, np.concatenate([angles, even]), steps).x
    angles, parameters = np.split(best, [network.n_angles])
    return CompiledMeasurement(network.circuit(angles), loss.table(parameters), METHOD)
