"""A fitted measurement, and the circuits made from it on demand."""

import io
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister, qpy

from ..maths.bases.symmetric import SymmetricBasis
from ..maths.measurements.measurement import Measurement
from ..maths.states.products import register_qubits
from .devices.placement import Placer
from .preparation import preparation_angles, preparation_template
from .sampler import measured
from .synthesis import CompiledMeasurement, synthesize_generic, synthesize_short


@dataclass(frozen=True)
class Resources:
    """The size of the whole circuit for one row, after transpiling for the device if any."""

    qubits: int
    two_qubit_gates: int
    depth: int
    measurement_two_qubit_gates: int
    method: str


@dataclass(frozen=True)
class StoredCircuit:
    """A `CompiledMeasurement` as plain arrays, its circuit in Qiskit's QPY format."""

    qpy: np.ndarray
    class_weights: np.ndarray
    method: str


class Compiler:
    """Synthesises the measurement once, and only when gates are needed.

    With `synthesis="generic"` the measurement is given on all qubits, and else in `basis`.
    """

    def __init__(
        self,
        measurement: Measurement,
        basis: SymmetricBasis,
        synthesis: str,
        seed: int,
        placer: Placer,
    ) -> None:
        self.measurement, self.basis, self.synthesis = measurement, basis, synthesis
        self.placer = placer
        self._seed = seed

    @cached_property
    def on_qubits(self) -> Measurement:
        """The measurement on the registers' qubits."""
        if self.synthesis == "generic":
            return self.measurement
        return self.measurement.embedded(
            self.basis.isometry(2 ** register_qubits(self.basis.levels))
        )

    @cached_property
    def compiled(self) -> CompiledMeasurement:
        if self.synthesis == "generic":
            compiled = synthesize_generic(self.measurement)
        else:
            compiled = synthesize_short(
                self.measurement, self.basis, seed=self._seed, coupling=self.placer.coupling()
            )
        named = QuantumCircuit(*self.template().qregs, name="measurement")
        if n_ancillas := compiled.circuit.num_qubits - named.num_qubits:
            named.add_register(QuantumRegister(n_ancillas, "ancilla"))
        return replace(compiled, circuit=named.compose(compiled.circuit))

    def template(self) -> QuantumCircuit:
        """The registers, with the row's angles as parameters."""
        return preparation_template(self.basis.levels, self.basis.n_copies)

    def whole_template(self) -> QuantumCircuit:
        """The registers, a barrier, and the measurement's gates."""
        circuit = QuantumCircuit(*self.compiled.circuit.qregs, name="hqc")
        circuit.compose(self.template(), inplace=True)
        circuit.barrier()
        return circuit.compose(self.compiled.circuit)

    def state_circuit(self, state: np.ndarray) -> QuantumCircuit:
        return self.template().assign_parameters(preparation_angles(state[None])[0])

    def circuit(self, state: np.ndarray) -> QuantumCircuit:
        return measured(self.whole_template().assign_parameters(preparation_angles(state[None])[0]))

    def resources(self) -> Resources:
        circuit = self.placer.place(self.whole_template()).circuit
        gates = [item for item in circuit.data if item.name != "barrier"]
        cut = [item.name for item in circuit.data].index("barrier")
        two_qubit = [len(item.qubits) == 2 for item in gates]
        return Resources(
            max(self.compiled.circuit.num_qubits, len({q for item in gates for q in item.qubits})),
            sum(two_qubit),
            circuit.depth(),
            sum(two_qubit[cut:]),
            self.compiled.method,
        )

    def store(self) -> StoredCircuit:
        buffer = io.BytesIO()
        # The oldest format that Qiskit 2 writes, so that every supported release reads it.
        qpy.dump(self.compiled.circuit, buffer, version=13)
        data = np.frombuffer(buffer.getvalue(), dtype=np.uint8)
        return StoredCircuit(data, self.compiled.class_weights, self.compiled.method)

    def restore(self, stored: StoredCircuit) -> None:
        [circuit] = qpy.load(io.BytesIO(stored.qpy.tobytes()))
        self.compiled = CompiledMeasurement(circuit, stored.class_weights, stored.method)
