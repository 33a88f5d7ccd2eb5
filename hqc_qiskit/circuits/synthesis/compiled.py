"""A compiled measurement: its circuit, its table of votes, and the check that both are right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit

from ...maths.bases import ProductBasis
from ...maths.linalg import matmul, real_if_close
from ...maths.measurements.measurement import Measurement
from ..gates import evolve


@dataclass(frozen=True)
class CompiledMeasurement:
    """A circuit after which every qubit is read, and what each bit string means.

    Attributes
    ----------
    circuit : QuantumCircuit
        Standard gates only, on the registers' qubits and then any ancillas, which start in |0⟩.
    class_weights : ndarray of shape (2**num_qubits, n_classes)
        Each bit string's share of each class. Qubit 0 is the lowest bit of the row index.
    method : str
        The construction that gave the circuit.
    """

    circuit: QuantumCircuit
    class_weights: np.ndarray
    method: str

    @property
    def n_classes(self) -> int:
        """The columns of `class_weights`."""
        return self.class_weights.shape[1]

    def achieved(self, basis: ProductBasis) -> Measurement:
        """The measurement that these gates and this table really make on the registers."""
        amplitudes = real_if_close(evolve(self.circuit, np.eye(basis.size)))
        strings, labels = np.nonzero(self.class_weights)
        vectors = amplitudes[strings].conj().T * np.sqrt(self.class_weights[strings, labels])
        return Measurement(basis, vectors, labels, np.full(self.n_classes, 1 / self.n_classes))


# --------------------------------------------------------------------------------------------------
# Tables from bit strings to classes, under which noise favours no class.


def balanced(used: np.ndarray, n_strings: int) -> np.ndarray:
    """Append rows to `used` for the strings that only noise reaches, to level the classes."""
    n_free = n_strings - len(used)
    if not n_free:
        return used
    totals = used.sum(axis=0)
    level = np.min((np.cumsum(np.sort(totals)) + n_free) / np.arange(1, len(totals) + 1))
    shortfall = np.maximum(level - totals, 0)
    return np.vstack([used, np.tile(shortfall / shortfall.sum(), (n_free, 1))])


def table(groups: list[np.ndarray], shares: np.ndarray, n_strings: int) -> np.ndarray:
    """Give each group's strings its row of `shares`. All other strings level the classes."""
    used = np.concatenate(groups)
    rows = np.repeat(shares, [len(group) for group in groups], axis=0)
    order = np.concatenate([used, np.setdiff1d(np.arange(n_strings), used)])
    return balanced(rows, n_strings)[np.argsort(order)]


def deal_by_parity(strings: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Positions in `strings` for each group, the even strings first.

    Parity depends on every qubit, so none of an ansatz's last gates goes to waste.
    """
    order = np.argsort(np.bitwise_count(strings) % 2, kind="stable")
    return np.split(order, np.cumsum(sizes)[:-1])


def placed_strings(strings: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """The strings with bit i moved to `qubits[i]`."""
    return ((strings[:, None] >> np.arange(len(qubits))) & 1) @ (1 << np.array(qubits))


# --------------------------------------------------------------------------------------------------
# Checking a finished circuit before it is used.

TOLERANCE = 1e-9
MAX_PROBES = 64


def _probes(dimension: int) -> np.ndarray:
    """A whole basis, or for a large space random vectors that keep Frobenius norms on average."""
    if dimension <= MAX_PROBES:
        return np.eye(dimension)
    return np.random.default_rng(0).standard_normal((dimension, MAX_PROBES)) / np.sqrt(MAX_PROBES)


def realises_unitary(circuit: QuantumCircuit, unitary: np.ndarray, tolerance: float) -> bool:
    """Whether the two agree in the Frobenius norm, up to a global phase."""
    probes = _probes(len(unitary))
    actual, expected = evolve(circuit, probes), matmul(unitary, probes)
    phase = np.exp(1j * np.angle(np.vdot(expected, actual)))
    return bool(np.linalg.norm(actual - phase * expected) < tolerance)


def realises_effects(
    circuit: QuantumCircuit, class_weights: np.ndarray, subspace: np.ndarray, effects: np.ndarray
) -> bool:
    """Whether the circuit has the given effects between the columns of `subspace`.

    The Frobenius norm of the difference bounds the error of a probability on any state there.
    """
    probes = _probes(subspace.shape[1])
    outputs = evolve(circuit, matmul(subspace, probes))
    for weights, effect in zip(class_weights.T, effects, strict=True):
        actual = matmul(outputs.conj().T * weights, outputs)
        if not np.linalg.norm(actual - matmul(probes.T, matmul(effect, probes))) < TOLERANCE:
            return False
    return True
