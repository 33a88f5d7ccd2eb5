"""A small chip, and a PUB run on Aer with none of the package's code."""

import numpy as np
from qiskit.primitives import BitArray, DataBin, PubResult
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from sklearn.datasets import make_moons

import hqc_qiskit as hq

X, Y = make_moons(300, noise=0.15, random_state=0)
TRAINED = {"measurement": "margin", "max_gates": 2, "random_state": 0}
EDGES = [[q, q + 1] for q in range(7)]
LINE = GenericBackendV2(8, coupling_map=EDGES, seed=1)


def chip(gate=0.01, misread=None):
    """Eight qubits in a line, with room for three pairs. `misread` turns a qubit's 0 into 1."""
    noise = NoiseModel(["cx", "rz", "sx", "x"])
    for a, b in EDGES:
        for pair in ([a, b], [b, a]):
            noise.add_quantum_error(depolarizing_error(gate * (1 + a / 4), 2), "cx", pair)
    for qubit in range(8):
        wrong = (misread or {}).get(qubit, 0.01 * (1 + qubit))
        noise.add_readout_error(ReadoutError([[1 - wrong, wrong], [0.02, 0.98]]), [qubit])
    return noise


def fitted(source=None, patches=3, y=Y, device=None, **params):
    device = hq.Device(source or chip(), qubits=[0, 1], patches=patches, **device or {})
    return hq.AerHelstromClassifier(device=device, **TRAINED | params).fit(X[:200], y[:200])


def sampler(noise, seed=0):
    options = {"noise_model": noise, "method": "density_matrix"}
    return SamplerV2(seed=seed, options={"backend_options": options})


def run(pub, noise, seed=0):
    return sampler(noise, seed).run([pub]).result()


def result_of(strings, pub):
    """A result for `pub` from bit strings of the shape (patches, rows, shots)."""
    data = {
        bits.name: BitArray(np.asarray(own, np.uint8)[..., None], len(bits))
        for bits, own in zip(pub.circuit.cregs, strings, strict=True)
    }
    return PubResult(DataBin(**data, shape=(len(strings[0]),)))


def strings_of(result):
    return np.array([bits.array[..., 0] for bits in result[0].data.values()])
