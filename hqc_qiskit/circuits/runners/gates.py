"""The measurement gate by gate in Aer, with any noise that the device adds to each."""

from functools import cached_property

import numpy as np

from ...maths.linalg import real_if_close
from ...maths.states.products import permute_qubits, product_expectations
from ...maths.statistics.readout import VoteTable, through_readout, vote_table
from ...progress import step
from ..aer import Step, Template
from ..devices.noise import channel
from ..devices.placement import Program
from ..factors import Factors, aer_seconds, choose_execution, independent_groups, require_qubits
from ..registers import Registers
from .joint import JointCircuit
from .simulated import AerRunner

_STAGES = ("preparation", "measurement", "readout")


class GateRunner(AerRunner):
    """Needs all qubits in one density matrix."""

    @cached_property
    def program(self) -> Program:
        program = self.apparatus.registers.with_noise(self.apparatus.placed, _STAGES)
        require_qubits(program.width, self.apparatus.n_classes)
        return program

    @cached_property
    def _table(self) -> VoteTable:
        device = self.apparatus.registers.device
        confusions = self.program.confusions if device and device.mitigate_readout else None
        return vote_table(self.apparatus.compiled.class_weights, confusions)

    @property
    def dilution(self) -> float:
        return self._table.dilution

    @property
    def joint(self) -> JointCircuit:
        return JointCircuit(self.program, self._table.votes)

    def _for(self, registers: Registers) -> "GateRunner":
        runner = GateRunner(self.apparatus.after(registers))
        if runner.apparatus.synthesis != self.apparatus.synthesis and self.dilution:
            raise ValueError("To mitigate readout on mixed states, fit with synthesis='generic'.")
        return runner

    def is_factored(self, execution: str) -> bool:
        gated = {qubits[0] for op, qubits in self.program.preparation if op.name != "superop"}
        n_groups = sum(not gated.isdisjoint(group) for group in independent_groups(self.program))
        separate = n_groups >= self.apparatus.registers.n_copies or not gated
        return choose_execution(execution, separate=separate) == "factored"

    @cached_property
    def _factored(self) -> tuple[Factors, np.ndarray]:
        """The groups to run apart, and the effects of all classes but the last on their product."""
        groups = independent_groups(self.program)
        order = [qubit for group in groups for qubit in group]
        effects = [permute_qubits(e, order) for e in _pull_back(self.program, self._table.votes)]
        factors = Factors(self.program, [(group, group) for group in groups], self.program.method)
        return factors, np.array(effects)

    def _factored_leads(self, inputs: np.ndarray) -> np.ndarray:
        factors, effects = self._factored
        blocks = factors.blocks(self._angles(inputs))
        leads = np.vstack([product_expectations(matrices, effects) for _, matrices in blocks])
        leads -= 1 / self.apparatus.n_classes
        return np.column_stack([leads, -leads.sum(axis=1)])


def _pull_back(program: Program, table: np.ndarray) -> list[np.ndarray]:
    """The effects before the measurement's gates, for all classes but the last.

    Aer carries each one backwards through the adjoint of every gate and channel.
    """
    adjoint = [
        Step(channel(op.params[0].conj().T) if op.name == "superop" else op.inverse(), qubits)
        for op, qubits in reversed(program.measurement)
    ]
    indices = np.arange(2**program.width)
    outcomes = sum(((indices >> qubit) & 1) << bit for bit, qubit in enumerate(program.final))
    columns, effects = through_readout(table, program.confusions)[outcomes].T[:-1], []
    forecast = len(columns) * aer_seconds(len(adjoint), program.width, "density_matrix")
    with step("Running the measurement's gates", len(columns), forecast=forecast) as progress:
        for votes in columns:
            # Aer takes only a density matrix, and every step is linear, so the identity is added
            # to make the trace positive. The adjoint of a channel keeps the identity.
            trace = (votes + 1).sum()
            template = Template([], program.width)
            template.circuit.set_density_matrix(np.diag((votes + 1) / trace))
            template.extend(adjoint)
            template.circuit.save_density_matrix()
            [data] = template.run(np.empty((1, 0)), **program.options)
            effects.append(real_if_close(trace * data.density_matrix.data - np.eye(len(indices))))
            progress.advance(len(effects))
    return effects
