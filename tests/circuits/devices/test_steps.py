import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import CXGate, ECRGate, RYGate, RZGate, SXGate
from qiskit.quantum_info import SuperOp, random_quantum_channel

from hqc_qiskit.circuits.aer import Template
from hqc_qiskit.circuits.steps import Step, channel, merged
from tests.circuits.devices.parts import evolved

[ANGLE] = ParameterVector("angle", 1)


def random_steps(rng, noisy):
    for _ in range(40):
        qubits = tuple(rng.permutation(3)[: rng.choice([1, 1, 2])].tolist())
        one = [SXGate(), RZGate(rng.uniform(0, 6)), RYGate(ANGLE)]
        gates = one if len(qubits) == 1 else [CXGate(), ECRGate()]
        steps = [Step(gates[rng.integers(len(gates))], qubits)]
        if noisy:
            size = 2 ** len(qubits)
            # Weak, so that early steps still show at the end.
            error = SuperOp(random_quantum_channel(size, seed=rng)).data
            steps.append(Step(channel(0.95 * np.eye(size**2) + 0.05 * error), qubits))
        yield from steps[:: rng.choice([1, -1])]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_merged_steps_give_the_same_state(seed, noisy):
    steps = list(random_steps(np.random.default_rng(seed), noisy))
    assert len(list(merged(steps))) < len(steps) * (0.6 if noisy else 1)
    template = Template(steps, 3)
    template.circuit.save_density_matrix()
    method = "density_matrix" if noisy else "statevector"
    [data] = template.run(np.array([[0.7]]), method=method)
    bound = [(RYGate(0.7) if op.is_parameterized() else op, qubits) for op, qubits in steps]
    assert_allclose(data.density_matrix.data, evolved(bound, 3).data, rtol=0, atol=1e-12)
