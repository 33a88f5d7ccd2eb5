"""Gates trained on the centroids, for the best chance of success in one shot."""

from collections.abc import Sequence

import numpy as np

from ...maths.linalg import squared_moduli
from ..synthesis.compiled import CompiledMeasurement
from .fitting import METHOD, checked_vectors, descend
from .layers import Edges, gate_layers, useful_gates
from .network import Network, product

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
