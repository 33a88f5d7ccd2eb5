"""The best measurement that a given number of two-qubit gates can make on a device's edges.

Each fit trains the angles of an `Ansatz` and a table of votes by L-BFGS: on the centroids for the
best single shot, or on the rows for a majority of many shots.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ..maths.linalg import eigh, lower_outer_sum, real_if_close, squared_moduli
from ..maths.measurements.margin import cross_entropy, effective_rows
from ..maths.memory import format_count, require_memory
from ..progress import Progress, step
from .ansatz import (
    Ansatz,
    Edges,
    disjoint_layers,
    fewest_gates,
    product,
    repeated,
    round_robin,
    sorted_edges,
)
from .gates import GateList
from .synthesis import CompiledMeasurement

# --------------------------------------------------------------------------------------------------
# What the fits share: the circuit, the table's parameters, and the optimiser.

# Arrays of the outputs' size that a step holds, besides one for each layer.
_WORKING_ARRAYS = 8
# L-BFGS keeps 25 vectors, and each string has a parameter in them for each class.
_OPTIMISER_VECTORS = 40
_TRAINING = "Steps on the angles"


def useful_gates(n_qubits: int, n_gates: int) -> int:
    """The budget, cut to the gates whose angles are enough to choose any basis."""
    if n_gates < 0:
        raise ValueError(f"The number of gates must be 0 or more, not {n_gates}.")
    return min(n_gates, fewest_gates(2**n_qubits * (2**n_qubits - 1) // 2, n_qubits))


def _ansatz_for(
    vectors: np.ndarray, n_classes: int, n_qubits: int, n_gates: int, edges: Edges
) -> tuple[Ansatz, np.ndarray]:
    """The circuit to train, and the vectors in double precision and real if they can be.

    Layers of disjoint edges take turns until `n_gates` are spent.
    """
    n_gates = useful_gates(n_qubits, n_gates)
    n_vectors, size = vectors.shape
    if size > 2**n_qubits:
        raise ValueError(f"{n_qubits} qubits cannot hold {size} amplitudes.")
    # At worst each gate has its own layer. Many vectors are followed through a basis per class.
    per_layer = min(n_vectors, n_classes * size) + _WORKING_ARRAYS
    n_arrays = (n_gates + 1) * per_layer + _WORKING_ARRAYS * n_vectors
    require_memory(
        (16 if np.iscomplexobj(vectors) else 8)
        * (n_arrays + _OPTIMISER_VECTORS * n_classes)
        * 2**n_qubits,
        f"Fitting {format_count(n_gates)} gates on {n_qubits} qubits to {n_vectors:,} vectors",
        "Use fewer gates, rows, copies or features.",
    )
    if not (np.isfinite(vectors).all() and vectors.any()):
        raise ValueError("The states must be finite, and not all zero.")
    vectors = real_if_close(np.asarray(vectors, dtype=np.result_type(vectors, float)))
    pattern = (
        round_robin(n_qubits) if edges is None else disjoint_layers(sorted_edges(edges, n_qubits))
    )
    return Ansatz(
        n_qubits, repeated(pattern, n_gates), is_complex=np.iscomplexobj(vectors)
    ), vectors


def _compiled(ansatz: Ansatz, angles: np.ndarray, table: np.ndarray) -> CompiledMeasurement:
    circuit = GateList(ansatz.n_qubits, tuple(ansatz.gates(angles))).circuit()
    return CompiledMeasurement(circuit, table, "budget")


def _shares(roots: np.ndarray) -> np.ndarray:
    """A table from square roots of any size, shape (classes, strings). It is always valid."""
    squares = roots**2
    return squares / squares.sum(axis=0)


def _by_root(roots: np.ndarray, shares: np.ndarray, by_share: np.ndarray) -> np.ndarray:
    """A gradient by the `_shares`, as a flat one by their roots."""
    centred = by_share - (shares * by_share).sum(axis=0)
    return (2 * roots / (roots**2).sum(axis=0) * centred).ravel()


def _minimise(
    objective: Callable[..., tuple[float, np.ndarray]],
    start: np.ndarray,
    steps: int,
    progress: Progress,
    *args: float,
) -> OptimizeResult:
    """At most `steps` steps of L-BFGS on a function that returns its value and gradient."""
    options = {"maxiter": steps, "ftol": 1e-11, "gtol": 1e-9}
    return minimize(
        objective,
        start,
        args,
        jac=True,
        method="L-BFGS-B",
        options=options,
        callback=lambda _: progress.advance(progress.done + 1),
    )


# --------------------------------------------------------------------------------------------------
# Training on the centroids, for the best chance of success in one shot.

# Starts far apart race for a few steps, and the best goes on. More of them gained under 1%.
_STARTS, _RACE_SPREAD = 4, 1.0
_RACE_STEPS, _FINAL_STEPS = 20, 80
# The maximum over classes is smoothed over these shares of a mean string's probability.
_RACE_SOFTNESS, _FINAL_SOFTNESS = 0.1, 0.01
# Classes whose chances of giving a bit string differ by less than this share it.
_TIE = 1e-13
# For three or more classes. A penalty from 5 to 30 changed neither accuracy nor success much.
_MANY_RACE_STEPS, _MANY_FINAL_STEPS, _PENALTY = 30, 200, 10.0
# The table starts nearly even. At this length its parameters move about as fast as the angles.
_TABLE_LENGTH, _TABLE_SPREAD = 2.0, 0.1


class _Centroids:
    """The weighted centroids B B† on their way through the circuit."""

    def __init__(
        self, factors: Sequence[np.ndarray], n_qubits: int, n_gates: int, edges: Edges
    ) -> None:
        n_classes = len(factors)
        self.ansatz, vectors = _ansatz_for(
            np.hstack(factors).T, n_classes, n_qubits, n_gates, edges
        )
        self._inputs = self.ansatz.folded(vectors)
        self._members = np.repeat(np.eye(n_classes), [each.shape[1] for each in factors], axis=1)
        self.priors = product(self._members, squared_moduli(vectors)).sum(axis=1, keepdims=True)

    def run(self, angles: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """p_c P(s | c), shape (classes, strings), and the map from its gradient to the angles'."""
        outputs, to_angles = self.ansatz.run(angles, self._inputs)
        joint = product(self._members, squared_moduli(outputs))
        return joint, lambda gradient: to_angles(outputs * product(self._members.T, 2 * gradient))


def fit_to_centroids(
    factors: Sequence[np.ndarray], n_qubits: int, n_gates: int, edges: Edges, seed: int
) -> CompiledMeasurement:
    """The measurement with at most `n_gates` two-qubit gates that is most often right in one shot.

    Each bit string s votes for its likeliest class, so the angles maximise Σₛ max_c p_c P(s | c).

    Parameters
    ----------
    factors : list of ndarray of shape (2**register_qubits, rank)
        For each class a real or complex B with B B† = p ρ. Further qubits start in |0⟩.
    edges : list of pairs, or None
        The qubits that a gate may join. None allows every pair.
    """
    centroids = _Centroids(factors, n_qubits, n_gates, edges)

    def objective(angles: np.ndarray, softness: float) -> tuple[float, np.ndarray]:
        joint, to_angles = centroids.run(angles)
        width, best = softness / 2**n_qubits, joint.max(axis=0)
        odds = np.exp((joint - best) / width)
        totals = odds.sum(axis=0)
        return -(best + width * np.log(totals)).sum(), -to_angles(odds / totals)

    rng = np.random.default_rng(seed)
    starts = [centroids.ansatz.start(rng, _RACE_SPREAD) for _ in range(_STARTS)]
    with step(_TRAINING, _STARTS * _RACE_STEPS + _FINAL_STEPS) as progress:
        runs = [_minimise(objective, x, _RACE_STEPS, progress, _RACE_SOFTNESS) for x in starts]
        leader = min(runs, key=lambda run: run.fun).x
        angles = _minimise(objective, leader, _FINAL_STEPS, progress, _FINAL_SOFTNESS).x
    joint = centroids.run(angles)[0].T
    wins = joint >= joint.max(axis=1, keepdims=True) - _TIE
    return _compiled(centroids.ansatz, angles, wins / wins.sum(axis=1, keepdims=True))


def fit_to_many_centroids(
    factors: Sequence[np.ndarray],
    confusion: np.ndarray,
    n_qubits: int,
    n_gates: int,
    edges: Edges,
    seed: int,
) -> CompiledMeasurement:
    """As `fit_to_centroids`, for three or more classes of which none may be given up.

    The measurement that is most often right in one shot can leave a class no bit string at all, and
    a majority of shots then never names it. So a penalty keeps each centroid's own class ahead of
    every other by as much as the exact measurement does, whose chance of outcome k for class c is
    `confusion[c, k]`.
    """
    centroids = _Centroids(factors, n_qubits, n_gates, edges)
    n_classes, priors = len(factors), centroids.priors
    wanted = priors * (confusion.diagonal()[:, None] - confusion)
    stiffness = np.divide(_PENALTY, priors, out=np.zeros_like(priors), where=priors > 0)
    n_shares = n_classes * 2**n_qubits

    def parts(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The angles, and the table as square roots of any size and as shares."""
        roots = parameters[-n_shares:].reshape(n_classes, -1)
        return parameters[:-n_shares], roots, _shares(roots)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        angles, roots, shares = parts(parameters)
        joint, to_angles = centroids.run(angles)
        votes = product(joint, shares.T)
        shortfall = np.maximum(wanted - (votes.diagonal()[:, None] - votes), 0)
        pull = 2 * stiffness * shortfall
        by_vote = pull - np.diag(1 + pull.sum(axis=1))
        by_root = _by_root(roots, shares, product(by_vote.T, joint))
        by_angle = to_angles(product(by_vote, shares))
        loss = (stiffness * shortfall**2).sum() - votes.trace()
        return loss, np.concatenate([by_angle, by_root])

    def start() -> np.ndarray:
        roots = rng.normal(1, _TABLE_SPREAD, n_shares) * _TABLE_LENGTH / np.sqrt(n_shares)
        return np.concatenate([centroids.ansatz.start(rng, _RACE_SPREAD), roots])

    rng = np.random.default_rng(seed)
    with step(_TRAINING, _STARTS * _MANY_RACE_STEPS + _MANY_FINAL_STEPS) as progress:
        runs = [_minimise(objective, start(), _MANY_RACE_STEPS, progress) for _ in range(_STARTS)]
        leader = min(runs, key=lambda run: run.fun).x
        angles, _, shares = parts(_minimise(objective, leader, _MANY_FINAL_STEPS, progress).x)
    return _compiled(centroids.ansatz, angles, shares.T)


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


class _TableLoss:
    """The margin measurement's `cross_entropy`, plus ridge · Σ (shares − even)².

    That sum is the effects' squared distance from a blind guess, whatever the circuit. The
    parameters are the roots that `_shares` takes. An earlier table may be the `centre` instead.
    """

    def __init__(self, targets: np.ndarray, margin: float, n_strings: int) -> None:
        if not 0 < margin < np.inf:
            raise ValueError(f"margin must be a positive number, not {margin}.")
        if not (np.isfinite(targets).all() and (targets >= 0).all() and targets.any()):
            raise ValueError("The targets must be finite, not negative, and not all zero.")
        self._targets = np.ascontiguousarray(targets.T / targets.sum(), dtype=float)
        self._weights, self._margin = self._targets.sum(axis=0), margin
        self._shape = (targets.shape[1], n_strings)
        n_rows = effective_rows(self._weights)
        self.ridge = (_RIDGE_ROWS / (n_rows + _EXTRA_ROWS)) ** 2 / (1 + margin)
        self.centre: np.ndarray | float = 1 / targets.shape[1]

    def parameters(self, table: np.ndarray) -> np.ndarray:
        """A start near `table`."""
        thawed = (1 - _THAW) * table + _THAW / table.shape[1]
        return _PARAMETER_SCALE * np.sqrt(thawed / len(table)).T.ravel()

    def contrasts(self, parameters: np.ndarray) -> np.ndarray:
        """Each later class's shares less the first's, shape (classes − 1, strings)."""
        shares = _shares(parameters.reshape(self._shape))
        return shares[1:] - shares[0]

    def table(self, parameters: np.ndarray) -> np.ndarray:
        """The table, stretched away from even shares as far as it stays valid.

        That changes no exact label, and wins back the lead over shot noise that the ridge took.
        """
        shares = _shares(parameters.reshape(self._shape)).T
        even, least = 1 / shares.shape[1], shares.min()
        if even - least < _FLAT:
            return np.full_like(shares, even)
        return (shares - least) / (shares - least).sum(axis=1, keepdims=True)

    def entropy(self, decision_values: np.ndarray) -> tuple[float, np.ndarray]:
        """The first term, and its gradient by the decision values."""
        return cross_entropy(decision_values, self._targets, self._weights, self._margin)[:2]

    def penalised(
        self, parameters: np.ndarray, entropy: float, by_contrast: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The loss and its gradient by the parameters, from the first term and its gradient."""
        shares = _shares(roots := parameters.reshape(self._shape))
        uneven = shares - self.centre
        by_share = 2 * self.ridge * uneven
        by_share[1:] += by_contrast
        by_share[0] -= by_contrast.sum(axis=0)
        return entropy + self.ridge * (uneven**2).sum(), _by_root(roots, shares, by_share)


def refit_table(
    outcomes: np.ndarray,
    targets: np.ndarray,
    margin: float,
    start: np.ndarray,
    trust: float | None = None,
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
    trust : float, optional
        A ridge that pulls toward `start`, in place of the usual one toward even shares.
    """
    if outcomes.shape != (len(targets), len(start)) or start.shape[1] != targets.shape[1]:
        raise ValueError(
            f"Outcomes of shape {outcomes.shape} do not fit targets of shape {targets.shape} "
            f"and a table of shape {start.shape}."
        )
    if not np.allclose(outcomes.sum(axis=1), 1, atol=1e-4):
        raise ValueError("Each row's outcomes must be probabilities or frequencies that sum to 1.")
    loss, outcomes = _TableLoss(targets, margin, len(start)), np.ascontiguousarray(outcomes, float)
    if trust is not None:
        loss.centre, loss.ridge = start.T, trust

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        entropy, by_value = loss.entropy(product(loss.contrasts(parameters), outcomes.T))
        return loss.penalised(parameters, entropy, product(by_value, outcomes))

    with step("Steps on the vote table", _REFIT_STEPS) as progress:
        return loss.table(_minimise(objective, loss.parameters(start), _REFIT_STEPS, progress).x)


# --------------------------------------------------------------------------------------------------
# Decision values: each state's probability for each later class, less that for the first.
#
# They are the mean of the table's contrasts over a state's bit strings. Both ways to compute them
# give the shape (classes − 1, vectors), and the map from their gradient to those of the circuit's
# outputs and of the contrasts.

_Decisions = tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]

# A direction with less than this share of the largest one's weight is rounding error.
_NEGLIGIBLE = 1e-13


def _by_outcomes(
    coordinates: np.ndarray | None, outputs: np.ndarray, contrasts: np.ndarray
) -> _Decisions:
    """Through each vector's bit strings. Without `coordinates`, the outputs are their own."""
    amplitudes = outputs if coordinates is None else product(coordinates.T, outputs)
    outcomes = squared_moduli(amplitudes)

    def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_output = amplitudes * product(gradient.T, 2 * contrasts)
        if coordinates is not None:
            by_output = product(coordinates.conj(), by_output)
        return by_output, product(gradient, outcomes)

    return product(contrasts, outcomes.T), pullback


def _by_observables(
    coordinates: np.ndarray, outputs: np.ndarray, contrasts: np.ndarray
) -> _Decisions:
    """Through one small matrix per class, so that no vector is ever written out in bit strings."""
    bras, conjugates = coordinates.conj(), outputs.conj()
    decision_values = [
        np.einsum("ji,ji->i", coordinates, product(product(outputs * row, conjugates.T), bras)).real
        for row in contrasts
    ]

    def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pulled = np.array(
            [product(product(bras * row, coordinates.T), outputs) for row in gradient]
        )
        by_output = np.einsum("cjs,cs->js", pulled, 2 * contrasts)
        return by_output, np.einsum("cjs,js->cs", pulled, conjugates).real

    return np.array(decision_values), pullback


def _span(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the given ones."""
    used = np.flatnonzero(vectors.any(axis=0))
    weights, directions = eigh(lower_outer_sum(vectors[:, used]))
    kept = weights > _NEGLIGIBLE * weights[-1]
    basis = np.zeros((kept.sum(), vectors.shape[1]), dtype=vectors.dtype)
    basis[:, used] = directions[:, kept].T
    return basis


def _cheapest_inputs(
    vectors: np.ndarray, n_strings: int, n_classes: int
) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], _Decisions]]:
    """What to send through the circuit, and the function from outputs to decision values.

    Copies of a state span few dimensions, so a basis is often far smaller than the vectors.
    """
    if 2 * len(vectors) <= vectors.shape[1] or 2 * len(basis := _span(vectors)) > len(vectors):
        return vectors, partial(_by_outcomes, None)
    way = _by_observables if (n_classes - 1) * len(basis) <= n_strings else _by_outcomes
    return basis, partial(way, product(basis.conj(), vectors.T))


# --------------------------------------------------------------------------------------------------
# Training gates and vote table together on the rows, for a majority of many shots.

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
        n_classes = targets.shape[1]
        self.ansatz, vectors = _ansatz_for(vectors, n_classes, n_qubits, n_gates, edges)
        self.loss = _TableLoss(targets, margin, 2**n_qubits)
        inputs, self._decision_values = _cheapest_inputs(vectors, 2**n_qubits, n_classes)
        self._inputs = self.ansatz.folded(inputs)
        self._owners, self._n_rows = owners, len(targets)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        angles, parameters = x[: self.ansatz.n_angles], x[self.ansatz.n_angles :]
        outputs, to_angles = self.ansatz.run(angles, self._inputs)
        decision_values, pullback = self._decision_values(outputs, self.loss.contrasts(parameters))
        decision_values = np.array(
            [np.bincount(self._owners, row, self._n_rows) for row in decision_values]
        )
        entropy, by_value = self.loss.entropy(decision_values)
        by_output, by_contrast = pullback(by_value.take(self._owners, axis=1))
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
    ansatz, loss = objective.ansatz, objective.loss
    angles = ansatz.start(np.random.default_rng(seed), _SPREAD)
    even = loss.parameters(np.full((2**n_qubits, targets.shape[1]), 1 / targets.shape[1]))
    with step(_TRAINING, steps) as progress:
        best = _minimise(objective, np.concatenate([angles, even]), steps, progress).x
    angles, parameters = np.split(best, [ansatz.n_angles])
    return _compiled(ansatz, angles, loss.table(parameters))
