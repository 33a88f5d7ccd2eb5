"""Gates trained on three or more centroids, of which none may be given up.

The measurement that is most often right in one shot can leave a class no bit string at all, and a
majority of shots then never names it. So success is maximised under a penalty, which keeps each
centroid's own class ahead of every other by as much as the exact measurement does.
"""

from collections.abc import Sequence

import numpy as np

from ...maths.linalg import squared_moduli
from ..synthesis.compiled import CompiledMeasurement
from .fitting import METHOD, checked_vectors, descend
from .layers import Edges, gate_layers, useful_gates
from .network import Network, product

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
