"""HQC on literal complex tensor powers of density matrices. It shares no code with the package."""

from functools import reduce

import numpy as np


def matrices(states):
    states = [np.asarray(state) for state in states]
    return np.array([np.outer(s, s.conj()) if s.ndim == 1 else s for s in states])


def powers(states, n_copies):
    return np.array([reduce(np.kron, [rho] * n_copies) for rho in matrices(states)])


class QuantumOracle:
    def __init__(self, states, y, n_copies, measurement="auto"):
        self.n_copies, classes = n_copies, np.unique(y)
        self.centroids = np.array([powers(states, n_copies)[y == c].mean(axis=0) for c in classes])
        weighted, identity = self.centroids / len(classes), np.eye(self.centroids.shape[1])
        if len(classes) == 2 and measurement == "auto":
            values, vectors = np.linalg.eigh(weighted[1] - weighted[0])
            sign = vectors * (np.sign(values) * (np.abs(values) > 1e-14)) @ vectors.conj().T
            self.effects = np.array([identity - sign, identity + sign]) / 2
        else:
            values, vectors = np.linalg.eigh(weighted.sum(axis=0))
            support = vectors[:, values > 1e-14]
            root = support / np.sqrt(values[values > 1e-14]) @ support.conj().T
            null = identity - support @ support.conj().T
            self.effects = root @ weighted @ root + null / len(classes)
        self.success = np.einsum("cij,cji->", self.effects, weighted).real

    def proba(self, states):
        return np.einsum("cij,rji->rc", self.effects, powers(states, self.n_copies)).real

    def distances(self, states):
        gaps = powers(states, self.n_copies)[:, None] - self.centroids
        return np.abs(np.linalg.eigvalsh(gaps)).sum(axis=-1) / 2


def random_states(n_rows, levels, n_classes=2, *, rank=None, real=False, seed=0):
    """Vectors, or matrices of that rank, around one centre a class; and five more to predict."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=(*shape, 2)) @ ([1, 0] if real else [1, 1j])

    y = np.arange(n_rows + 5) % n_classes
    roots = normal(n_rows + 5, levels, rank or 1) + normal(n_classes, levels, 1)[y]
    roots /= np.linalg.norm(roots, axis=(1, 2), keepdims=True)
    states = roots[:, :, 0] if rank is None else roots @ roots.conj().swapaxes(1, 2)
    return states[:n_rows], y[:n_rows], states[n_rows:]
