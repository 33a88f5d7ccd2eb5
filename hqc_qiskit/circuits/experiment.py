"""Measuring rows: the chance that a shot votes for each class, and counts of such votes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from qiskit.circuit.library import UnitaryGate
from qiskit_aer.noise import NoiseModel, ReadoutError

from ..maths.linalg import distinct_rows, matmul, real_if_close
from ..maths.states.products import permute_qubits, product_expectations
from ..maths.statistics.readout import VoteTable, count_votes, through_readout, vote_table
from .aer import Step, Template, job_blocks, job_seed
from .compiler import Compiler
from .devices.noise import channel
from .devices.placement import Program
from .preparation import preparation_angles
from .registers import Factors, choose_execution, independent_groups, require_qubits
from .sampler import SamplerCircuit
from .synthesis import dilate

# (indices of rows, shots for each, shots that they have had) -> counts, shape (rows, classes)
Draw = Callable[[np.ndarray, int, int], np.ndarray]

_STAGES = ("preparation", "measurement", "readout")
# For one row in one job: Aer holds all its shots in memory, and cannot be interrupted.
_MOST_SHOTS = 2**20


class AerExperiment:
    """Rows measured in Aer, jointly or register by register."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._placer = compiler.placer
        # Without a device gates do not matter, so the measurement stays one matrix by default.
        self._as_gates = self._placer.device is not None or compiler.synthesis != "auto"

    @cached_property
    def program(self) -> Program:
        """The preparation, and the measurement too if it runs as gates."""
        circuit = self._compiler.whole_template() if self._as_gates else self._compiler.template()
        program = self._placer.program(self._placer.place(circuit), _STAGES)
        require_qubits(program.width, len(self._compiler.measurement.null_shares))
        return program

    @cached_property
    def _whole(self) -> tuple[Program, VoteTable]:
        """The program with its measurement, and what each of its readings votes for."""
        if self._as_gates:
            mitigate = self._placer.device is not None and self._placer.device.mitigate_readout
            confusions = self.program.confusions if mitigate else None
            return self.program, vote_table(self._compiler.compiled.class_weights, confusions)
        unitary, class_weights = dilate(self._compiler.on_qubits)
        qubits = list(range(len(unitary).bit_length() - 1))
        program = replace(
            self.program,
            width=len(qubits),
            measurement=[Step(UnitaryGate(unitary, check_input=False), tuple(qubits))],
            final=qubits,
            confusions=[np.eye(2)] * len(qubits),
        )
        return program, vote_table(class_weights)

    @property
    def dilution(self) -> float:
        """The share of votes that readout mitigation casts at random."""
        return self._whole[1].dilution if self._as_gates else 0.0

    def execution(self, wanted: str) -> str:
        return choose_execution(self.program, self._compiler.basis.n_copies, wanted)

    @cached_property
    def _factored(self) -> tuple[Factors, np.ndarray]:
        """The groups to run apart, and the effects of all classes but the last on their product."""
        groups = independent_groups(self.program)
        effects = _pull_back(*self._whole) if self._as_gates else self._compiler.on_qubits.effects()
        order = [qubit for group in groups for qubit in group]
        n_free = len(self._compiler.measurement.null_shares) - 1
        factors = Factors(self.program.preparation, [(g, g) for g in groups], self.program.method)
        return factors, np.array([permute_qubits(effect, order) for effect in effects[:n_free]])

    def _joint(self, sampled: bool) -> tuple[Template, dict[str, object]]:
        program, _ = self._whole
        steps = program.preparation + program.measurement
        template = Template(steps, program.width, len(program.final))
        options: dict[str, object] = {"method": program.method}
        if not sampled:
            template.circuit.save_probabilities(program.final)
            return template, options
        template.circuit.measure(program.final, template.circuit.clbits)
        options["noise_model"] = readout = NoiseModel()
        for qubit, confusion in zip(program.final, program.confusions, strict=True):
            readout.add_readout_error(ReadoutError(confusion), [qubit])
        return template, options

    def probabilities(self, states: np.ndarray, execution: str) -> np.ndarray:
        """The chance that one shot votes for each class, shape (rows, classes)."""
        states, index = distinct_rows(states)
        angles = preparation_angles(states)
        chances = np.empty((len(states), len(self._compiler.measurement.null_shares)))
        if self.execution(execution) == "factored":
            factors, effects = self._factored
            for rows, matrices in factors.blocks(angles):
                chances[rows, :-1] = product_expectations(matrices, effects)
            chances[:, -1] = 1 - chances[:, :-1].sum(axis=1)
        else:
            program, table = self._whole
            template, options = self._joint(sampled=False)
            # Saved probabilities know nothing of readout error.
            votes = through_readout(table.votes, program.confusions)
            for rows in job_blocks(len(angles), len(votes)):
                saved = [data.probabilities for data in template.run(angles[rows], **options)]
                chances[rows] = matmul(np.array(saved), votes)
        chances = np.maximum(chances, 0)
        return (chances / chances.sum(axis=1, keepdims=True))[index]

    def source(
        self, states: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        """A source of up to `cap` fresh shots on each of these rows."""
        if self.execution(execution) == "factored":
            chances = self.probabilities(states, execution)
            return lambda rows, shots, _: rng.multinomial(shots, chances[rows])
        angles, votes = preparation_angles(states), self._whole[1].votes
        template, options = self._joint(sampled=True)

        def histograms(values: np.ndarray, shots: int) -> np.ndarray:
            seen = np.zeros((len(values), len(votes)), dtype=np.int64)
            for spent in range(0, shots, _MOST_SHOTS):
                batch = min(_MOST_SHOTS, shots - spent)
                results = template.run(values, shots=batch, seed_simulator=job_seed(rng), **options)
                for histogram, data in zip(seen, results, strict=True):
                    histogram[[int(key, 16) for key in data.counts]] += list(data.counts.values())
            return seen

        def draw(rows: np.ndarray, shots: int, _: int) -> np.ndarray:
            counts = np.empty((len(rows), votes.shape[1]), dtype=np.int64)
            for block in job_blocks(len(rows), max(8 * len(votes), shots // 4)):
                seen = histograms(angles[rows[block]], shots)
                counts[block] = count_votes(seen, votes, rng)
            return counts

        return draw


def _pull_back(program: Program, table: VoteTable) -> np.ndarray:
    """The effects before the measurement's gates, for all classes but the last.

    Aer carries each one backwards through the adjoint of every gate and channel.
    """
    adjoint = [
        Step(channel(op.params[0].conj().T) if op.name == "superop" else op.inverse(), qubits)
        for op, qubits in reversed(program.measurement)
    ]
    indices = np.arange(2**program.width)
    outcomes = sum(((indices >> qubit) & 1) << bit for bit, qubit in enumerate(program.final))
    effects = []
    for votes in through_readout(table.votes, program.confusions)[outcomes].T[:-1]:
        # Aer takes only a density matrix, and every step is linear, so the identity is added
        # to make the trace positive. The adjoint of a channel keeps the identity.
        trace = (votes + 1).sum()
        template = Template([], program.width)
        template.circuit.set_density_matrix(np.diag((votes + 1) / trace))
        template.extend(adjoint)
        template.circuit.save_density_matrix()
        [data] = template.run(np.empty((1, 0)))
        effects.append(trace * data.density_matrix.data - np.eye(len(indices)))
    return real_if_close(np.array(effects))


class SamplerExperiment:
    """Rows measured by a `SamplerV2`."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler

    @cached_property
    def _whole(self) -> tuple[SamplerCircuit, VoteTable]:
        circuit = SamplerCircuit(self._compiler.placer, self._compiler.whole_template())
        return circuit, vote_table(self._compiler.compiled.class_weights, circuit.calibrate())

    @property
    def dilution(self) -> float:
        """The share of votes that readout mitigation casts at random."""
        return self._whole[1].dilution

    def probabilities(self, states: np.ndarray, execution: str) -> np.ndarray:
        raise ValueError(
            "A sampler gives counts only. For exact probabilities, pass its backend as the device."
        )

    def source(
        self, states: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        """A source of up to `cap` fresh shots on each of these rows, one job per call."""
        circuit, (votes, _) = self._whole
        angles = preparation_angles(states)
        stock = None

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            nonlocal stock
            # A seeded simulator would repeat its shots in every round, so it runs once for all.
            if not spent and shots < cap and circuit.repeats_itself(angles):
                stock = circuit.outcomes(angles, cap, rng)
            if stock is None:
                outcomes = circuit.outcomes(angles[rows], shots, rng)
            else:
                outcomes = stock[rows, spent : spent + shots]
            seen = np.array([np.bincount(row, minlength=len(votes)) for row in outcomes])
            return count_votes(seen, votes, rng)

        return draw
