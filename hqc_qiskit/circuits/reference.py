"""What the cross-check holds circuits against: Qiskit's own states, and gates without noise."""

from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, Statevector
from qiskit_aer.primitives import SamplerV2

from ..maths.linalg import matmul
from .aer import job_seed
from .apparatus import Apparatus
from .devices.device import Device
from .devices.placement import Placer
from .preparation.formulas import varies
from .preparation.users import state_of
from .runners import GateRunner, MatrixRunner, Runner, SamplerRunner, TrajectoryRunner
from .steps import measurement_start
from .synthesis import CompiledMeasurement

# --------------------------------------------------------------------------------------------------
# Circuits worked out by `qiskit.quantum_info`, apart from our own gates and runners.


def reference_state(feature_map: QuantumCircuit, features: np.ndarray, index: int) -> np.ndarray:
    """The state of the user's own map on row `index`, with each angle worked out by Qiskit."""
    values = dict(zip(feature_map.parameters, features.tolist(), strict=True))
    circuit = feature_map.copy()
    # The time of `assign_parameters` grows steeply with a formula's length, unlike `bind_all`'s.
    for position, item in enumerate(feature_map.data):
        if item.is_standard_gate() and item.is_parameterized():
            angles = (p.bind_all(values) if varies(p) else p for p in item.params)
            circuit.data[position] = item.replace(operation=item.operation.base_class(*angles))
    return state_of(circuit.assign_parameters(values, strict=False), index)


def reference_votes(circuit: QuantumCircuit, class_weights: np.ndarray) -> np.ndarray:
    """The chance of a vote for each class, from a whole circuit that reads its first qubits."""
    unread = circuit.remove_final_measurements(inplace=False)
    return Statevector(unread).probabilities(list(range(circuit.num_clbits))) @ class_weights


def reference_effects(compiled: CompiledMeasurement, n_register_qubits: int) -> np.ndarray:
    """Each class's effect on the registers, with the ancillas in |0⟩."""
    outputs = Operator(compiled.circuit).data[:, : 2**n_register_qubits]
    return np.array([matmul(outputs.conj().T * w, outputs) for w in compiled.class_weights.T])


def entangling_gates(apparatus: Apparatus) -> list[int]:
    """The measurement's gates on several qubits: as it is published, and as it is placed."""
    steps = list(apparatus.placed.steps())
    placed = [qubits for op, qubits in steps[measurement_start(steps) :] if op.name != "barrier"]
    return [apparatus.compiled.circuit.num_nonlocal_gates(), sum(len(q) > 1 for q in placed)]


# --------------------------------------------------------------------------------------------------
# A fitted apparatus with its noise switched off: the same gates, on Aer or on a sampler.


def noiseless_runner(runner: Runner) -> GateRunner | MatrixRunner:
    """What `runner` runs, placed as it is, on Aer without noise."""
    apparatus = runner.apparatus
    registers = replace(apparatus.registers, noiseless=True)
    if isinstance(runner, MatrixRunner):
        return MatrixRunner(replace(apparatus, registers=registers))
    # Each patch's table suits its own noise. Without noise, the first one's is right for all.
    tables = [apparatus.compiled.class_weights] * apparatus.n_patches
    kind = TrajectoryRunner if isinstance(runner, TrajectoryRunner) else GateRunner
    return kind(apparatus.with_tables(tables, registers=registers))


def ideal_probabilities(runner: Runner, inputs: np.ndarray) -> np.ndarray:
    """The chances of the votes without any noise, by the table from before any refit."""
    apparatus = runner.apparatus
    if (table := apparatus.ideal_weights) is None:
        table = apparatus.compiled.class_weights
    first = type(runner)(apparatus.with_tables([table], [0]))
    return noiseless_runner(first).probabilities(inputs, "auto")


def ideal_sampler(rng: np.random.Generator) -> Device:
    """Aer's sampler without noise. It is seeded, and so gives the same shots in every job."""
    return Device(SamplerV2(seed=job_seed(rng)))


def ideal_sampler_runner(apparatus: Apparatus, rng: np.random.Generator) -> SamplerRunner:
    """The apparatus's gates, sent to a sampler that has no noise."""
    placer = Placer(ideal_sampler(rng), apparatus.registers.width)
    registers = replace(apparatus.registers, placer=placer)
    return SamplerRunner(
        replace(apparatus, registers=registers, gates=apparatus.compiled, others=())
    )
