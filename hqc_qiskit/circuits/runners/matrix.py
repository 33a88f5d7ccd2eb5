"""A noiseless measurement as one matrix in its own small basis, on the states that Aer prepares."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from qiskit.circuit.library import UnitaryGate

from ...maths.measurements.ridge import AnyMeasurement
from ..aer import Step
from ..factors import require_qubits
from ..registers import Registers, Stage
from ..synthesis import dilate
from .joint import JointCircuit
from .simulated import AerRunner


class MatrixRunner(AerRunner):
    """Needs no gates for the measurement, and so has no limit on the number of qubits."""

    @property
    def _measurement(self) -> AnyMeasurement:
        assert self.apparatus.measurement is not None
        return self.apparatus.measurement

    @cached_property
    def _stage(self) -> Stage:
        return self.apparatus.registers.in_stage("preparation", "auto")

    def _for(self, registers: Registers) -> "MatrixRunner":
        return MatrixRunner(replace(self.apparatus, registers=registers))

    def is_factored(self, execution: str) -> bool:
        if execution == "factored" and self._stage.execution == "joint":
            self.apparatus.registers.in_stage("preparation", execution)  # says why it cannot be
        return execution != "joint" and self._stage.execution == "factored"

    def _factored_leads(self, inputs: np.ndarray) -> np.ndarray:
        return np.vstack([self._measurement.leads(s) for _, s in self._stage.blocks(inputs)])

    @cached_property
    def joint(self) -> JointCircuit:
        registers = self.apparatus.registers
        require_qubits(registers.width, self.apparatus.n_classes, "Use execution='factored'.")
        program = registers.program("preparation")
        unitary, class_weights = dilate(self.apparatus.on_qubits())
        width = program.width + len(unitary).bit_length() - 1 - registers.width
        require_qubits(width if program.is_noisy else registers.width, 1)
        qubits = [*program.final, *range(program.width, width)]
        whole = replace(
            program,
            width=width,
            measurement=[Step(UnitaryGate(unitary, check_input=False), tuple(qubits))],
            final=qubits,
            confusions=[np.eye(2)] * len(qubits),
        )
        return JointCircuit(whole, class_weights)
