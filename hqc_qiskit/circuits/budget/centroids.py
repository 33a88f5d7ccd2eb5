"""Gates trained on the centroids, for the best chance of success in one shot."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...maths.linalg import eigh, lower_outer_sum, squared_moduli
from ..synthesis.gates import CompiledMeasurement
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
# Gates trained on the centroids, for the best chance of success in one shot.

# Starts far apart race for a few steps, and the best goes on. More of them gained under 1%.
_STARTS, _SPREAD = 4, 1.0
_RACE_STEPS, _FINAL_STEPS = 20, 80
# The maximum over classes is smoothed over these shares of a mean string's probability.
_RACE_SOFTNESS, _FINAL_SOFTNESS = 0.1, 0.01
# Classes whose chances of giving a bit string differ by less than this share it.
_TIE = 1e-13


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
    n_gates = useful_gates(n_qubits, n_gates)
    vectors = checked_vectors(np.hstack(factors).T, n_qubits, n_gates, len(factors))
    network = Network(n_qubits, gate_layers(n_qubits, n_gates, edges), vectors)
    members = np.repeat(np.eye(len(factors)), [factor.shape[1] for factor in factors], axis=1)

    def objective(angles: np.ndarray, softness: float) -> tuple[float, np.ndarray]:
        outputs, to_angles = network.run(angles)
        joint = product(members, squared_moduli(outputs))
        width, best = softness / 2**n_qubits, joint.max(axis=0)
        odds = np.exp((joint - best) / width)
        totals = odds.sum(axis=0)
        gradient = to_angles(outputs * product(members.T, 2 * odds / totals))
        return -(best + width * np.log(totals)).sum(), -gradient

    rng = np.random.default_rng(seed)
    starts = [network.start(rng, _SPREAD) for _ in range(_STARTS)]
    runs = [descend(objective, start, _RACE_STEPS, _RACE_SOFTNESS) for start in starts]
    leader = min(runs, key=lambda run: run.fun).x
    angles = descend(objective, leader, _FINAL_STEPS, _FINAL_SOFTNESS).x
    joint = product(members, squared_moduli(network.run(angles)[0])).T
    wins = joint >= joint.max(axis=1, keepdims=True) - _TIE
    table = wins / wins.sum(axis=1, keepdims=True)
    return CompiledMeasurement(network.circuit(angles), table, METHOD)


# --------------------------------------------------------------------------------------------------
# Each state's lead for each class over the first, as a function of the circuit's outputs.
#
# A class's contrasts are its column of the vote table less the first, and a state's lead is their
# mean over its bit strings. Both ways to compute it return the leads, shape (classes − 1, vectors),
# and the map from their gradient to those of the outputs and the contrasts.

Leads = tuple[np.ndarray, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]

# A direction with less than this share of the largest one's weight is rounding error.
_NEGLIGIBLE = 1e-13


def by_outcomes(
    coordinates: np.ndarray | None, outputs: np.ndarray, contrasts: np.ndarray
) -> Leads:
    """Through each vector's bit strings. Without `coordinates`, the outputs are their own."""
    amplitudes = outputs if coordinates is None else product(coordinates.T, outputs)
    outcomes = squared_moduli(amplitudes)

    def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_output = amplitudes * product(gradient.T, 2 * contrasts)
        if coordinates is not None:
            by_output = product(coordinates.conj(), by_output)
        return by_output, product(gradient, outcomes)

    return product(contrasts, outcomes.T), pullback


def by_observables(coordinates: np.ndarray, outputs: np.ndarray, contrasts: np.ndarray) -> Leads:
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


def cheapest_leads(
    vectors: np.ndarray, n_strings: int, n_classes: int
) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], Leads]]:
    """The inputs to send through the circuit, and the function that makes leads of their outputs.

    Copies of a state span few dimensions, so a basis is often far smaller than the vectors.
    """
    if 2 * len(vectors) <= vectors.shape[1] or 2 * len(basis := _span(vectors)) > len(vectors):
        return vectors, partial(by_outcomes, None)
    way = by_observables if (n_classes - 1) * len(basis) <= n_strings else by_outcomes
    return basis, partial(way, product(basis.conj(), vectors.T))


# --------------------------------------------------------------------------------------------------
# Gates trained on three or more centroids, of which none may be given up.
#
# The measurement that is most often right in one shot can leave a class no bit string at all, and a
# majority of shots then never names it. So success is maximised under a penalty, which keeps each
# centroid's own class ahead of every other by as much as the exact measurement does.

# From 5 to 30, neither accuracy nor success changed much on real data.
_PENALTY = 10.0
# Starts far apart race for a few steps, and the best goes on.
_MANY_STARTS, _MANY_SPREAD = 4, 1.0
_MANY_RACE_STEPS, _MANY_FINAL_STEPS = 30, 200
# The table starts nearly even. At this length its parameters move about as fast as the angles.
_TABLE_LENGTH, _TABLE_SPREAD = 2.0, 0.1


def fit_keeping_leads(
    factors: Sequence[np.ndarray],
    confusion: np.ndarray,
    n_qubits: int,
    n_gates: int,
    edges: Edges,
    seed: int,
) -> CompiledMeasurement:
    """As `fit_to_centroids`. `confusion[c, k]` is the exact chance of outcome k for class c."""
    n_classes, n_gates = len(factors), useful_gates(n_qubits, n_gates)
    vectors = checked_vectors(np.hstack(factors).T, n_qubits, n_gates, n_classes)
    network = Network(n_qubits, gate_layers(n_qubits, n_gates, edges), vectors)
    members = np.repeat(np.eye(n_classes), [factor.shape[1] for factor in factors], axis=1)
    priors = product(members, squared_moduli(vectors)).sum(axis=1, keepdims=True)
    wanted = priors * (confusion.diagonal()[:, None] - confusion)
    stiffness = np.divide(_PENALTY, priors, out=np.zeros_like(priors), where=priors > 0)
    n_shares = n_classes * 2**n_qubits

    def parts(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The angles, and the table as square roots of any size and as shares."""
        roots = parameters[-n_shares:].reshape(n_classes, -1)
        return parameters[:-n_shares], roots, roots**2 / (roots**2).sum(axis=0)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        angles, roots, shares = parts(parameters)
        outputs, to_angles = network.run(angles)
        strings = product(members, squared_moduli(outputs))
        votes = product(strings, shares.T)
        shortfall = np.maximum(wanted - (votes.diagonal()[:, None] - votes), 0)
        pull = 2 * stiffness * shortfall
        by_vote = pull - np.diag(1 + pull.sum(axis=1))
        by_share = product(by_vote.T, strings)
        by_root = 2 * roots * (by_share - (by_share * shares).sum(axis=0)) / (roots**2).sum(axis=0)
        by_angle = to_angles(outputs * product(members.T, 2 * product(by_vote, shares)))
        loss = (stiffness * shortfall**2).sum() - votes.trace()
        return loss, np.concatenate([by_angle, by_root.ravel()])

    def start() -> np.ndarray:
        roots = rng.normal(1, _TABLE_SPREAD, n_shares) * _TABLE_LENGTH / np.sqrt(n_shares)
        return np.concatenate([network.start(rng, _MANY_SPREAD), roots])

    rng = np.random.default_rng(seed)
    runs = [descend(objective, start(), _MANY_RACE_STEPS) for _ in range(_MANY_STARTS)]
    leader = min(runs, key=lambda run: run.fun).x
    angles, _, shares = parts(descend(objective, leader, _MANY_FINAL_STEPS).x)
    return CompiledMeasurement(network.circuit(angles), shares.T, METHOD)
