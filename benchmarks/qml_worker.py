"""Runs qiskit-machine-learning's classifiers on `ad_hoc_data`, in that package's environment."""

import sys
import time

import numpy as np
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from qiskit_machine_learning.utils import algorithm_globals

case = np.load(sys.argv[1])
n_features, n_rows, n_test, shots = (int(case[k]) for k in ("features", "rows", "test", "shots"))
algorithm_globals.random_seed = 0
X, y, X_test, y_test = ad_hoc_data(n_rows // 2, n_test // 2, n_features, gap=0.3, one_hot=False)
feature_map = zz_feature_map(n_features)


def sampler() -> SamplerV2:
    return SamplerV2(default_shots=shots, seed=0)


def sampled_kernel() -> QSVC:
    fidelity = ComputeUncompute(sampler())
    return QSVC(quantum_kernel=FidelityQuantumKernel(feature_map=feature_map, fidelity=fidelity))


def variational() -> VQC:
    return VQC(
        feature_map=feature_map,
        ansatz=real_amplitudes(n_features),
        optimizer=COBYLA(maxiter=100),
        sampler=sampler(),
        pass_manager=generate_preset_pass_manager(1, AerSimulator()),
    )


MODELS = {
    "statevector": lambda: QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=feature_map)),
    "sampled": sampled_kernel,
    "variational": variational,
}
results = {"X": X, "y": y, "X_test": X_test, "y_test": y_test}
for name in case["models"].tolist():
    times = []
    while not times or (sum(times) < 2 and len(times) < 10):
        start = time.perf_counter()
        labels = MODELS[name]().fit(X, y).predict(X_test)
        times.append(time.perf_counter() - start)
    results[name] = np.array([min(times), (np.ravel(labels) == y_test).mean()])
np.savez(sys.argv[2], **results)
