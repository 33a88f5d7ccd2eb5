"""The two runners on Aer, by matrix and gate by gate, and the whole circuit that both can run."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from qiskit.circuit.library import UnitaryGate
from qiskit_aer.noise import NoiseModel, ReadoutError

from ...maths.linalg import distinct_rows, matmul, real_if_close
from ...maths.measurements.ridge import AnyMeasurement
from ...maths.states import permute_qubits, product_expectations
from ...maths.votes import VoteTable, count_votes, through_readout, vote_table
from ...progress import step, tracked
from ..aer import (
    Factors,
    Template,
    aer_seconds,
    choose_execution,
    independent_groups,
    job_blocks,
    job_seed,
    require_qubits,
)
from ..registers import Registers, Stage
from ..steps import Program, Step, channel
from ..synthesis import dilate
from ..training.forecast import warn_if_no_signal
from .base import Draw, Runner, read_through

# --------------------------------------------------------------------------------------------------
# Whole circuits: all registers and the measurement together.

# For one row in one job: Aer holds all its shots in memory, and cannot be interrupted.
_MOST_SHOTS = 2**20


@dataclass(frozen=True)
class JointCircuit:
    """A program with its measurement, and the chance that each reading votes for each class."""

    program: Program
    votes: np.ndarray

    @property
    def seconds_per_row(self) -> float:
        """Roughly how long Aer takes."""
        program = self.program
        steps = program.preparation + program.measurement
        # A gate on k qubits mixes 2^k amplitudes, or 4^k entries of a density matrix.
        wide = sum(aer_seconds(1, len(qubits), program.method) for _, qubits in steps)
        narrow = aer_seconds(1, 2, program.method)
        return aer_seconds(max(len(steps), round(wide / narrow)), program.width, program.method)

    def _template(self) -> tuple[Template, dict[str, Any]]:
        program = self.program
        steps = program.preparation + program.measurement
        options = program.options | {"method": program.method}
        return Template(steps, program.width, len(program.final)), options

    def _jobs(self, n_rows: int, saved_numbers: int) -> Iterator[slice]:
        seconds = self.seconds_per_row
        blocks, forecast = job_blocks(n_rows, saved_numbers, seconds), n_rows * seconds
        return tracked("Running whole circuits in Aer", blocks, n_rows, forecast=forecast)

    def _unread(self, angles: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks of the rows' chances of each bit string, before any readout error."""
        template, options = self._template()
        template.circuit.save_probabilities(self.program.final)
        for rows in self._jobs(len(angles), len(self.votes)):
            yield np.array([data.probabilities for data in template.run(angles[rows], **options)])

    def outcomes(self, angles: np.ndarray, *, misread: bool) -> np.ndarray:
        """Each row's chance of each bit string, with readout error if it is `misread`."""
        chances = np.vstack(list(self._unread(angles)))
        return read_through(chances, self.program.confusions) if misread else chances

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The chance that one shot votes for each class."""
        votes = through_readout(self.votes, self.program.confusions)
        return np.vstack([matmul(chances, votes) for chances in self._unread(angles)])

    def shots_on(self, angles: np.ndarray, rng: np.random.Generator) -> Draw:
        """A source of Aer's own shots on these rows."""
        program, votes = self.program, self.votes
        template, options = self._template()
        template.circuit.measure(program.final, template.circuit.clbits)
        options["noise_model"] = readout = NoiseModel()
        for qubit, confusion in zip(program.final, program.confusions, strict=True):
            readout.add_readout_error(ReadoutError(confusion), [qubit])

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
            for block in self._jobs(len(rows), max(8 * len(votes), shots // 4)):
                seen = histograms(angles[rows[block]], shots)
                counts[block] = count_votes(seen, votes, rng)
            return counts

        return draw


# --------------------------------------------------------------------------------------------------
# What both runners share: the choice between joint and factored execution.


class AerRunner(Runner):
    """Runs each row's whole circuit, or each distinct register and then joins the results."""

    _known: dict[tuple[Any, ...], np.ndarray] | None = None

    def remembering(self) -> Self:
        other = copy.copy(self)
        other._known = {}
        return other

    @cached_property
    def _each_patch(self) -> list[Self]:
        return [type(self)(each) for each in self.apparatus.each_patch()]

    @property
    def patches(self) -> list[Self]:
        """A runner for each patch alone. They are independent: nothing models crosstalk."""
        return self._each_patch if self.apparatus.others else [self]

    @property
    @abstractmethod
    def joint(self) -> JointCircuit:
        """The whole circuit. One that is too large is refused."""

    @abstractmethod
    def is_factored(self, execution: str) -> bool: ...

    @abstractmethod
    def _factored_values(self, inputs: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _for(self, registers: Registers) -> "AerRunner":
        """The same measurement after another preparation."""

    def _parts(self, inputs: np.ndarray) -> list[tuple[np.ndarray, "AerRunner"]]:
        """The rows that share a preparation, and their runner."""
        own = self.apparatus.registers
        return [
            (rows, self if each is own else self._for(each)) for rows, each in own.split(inputs)
        ]

    def _by_part(
        self, inputs: np.ndarray, run: Callable[["AerRunner", np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """One row of results for each input. Equal inputs run once."""
        inputs, index = distinct_rows(inputs)
        parts = self._parts(inputs)
        results = np.vstack([run(runner, inputs[rows]) for rows, runner in parts])
        return results[np.argsort(np.concatenate([rows for rows, _ in parts]))[index]]

    def _decision_values(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        if self.is_factored(execution):
            return self._factored_values(inputs)
        return self.joint.probabilities(self._angles(inputs)) - 1 / self.apparatus.n_classes

    def decision_values(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        def run(runner: AerRunner, own: np.ndarray) -> np.ndarray:
            return np.mean([each._decision_values(own, execution) for each in runner.patches], 0)

        if self._known is None:
            return self._by_part(inputs, run)
        if (key := (inputs.shape, inputs.tobytes(), execution)) not in self._known:
            self._known[key] = self._by_part(inputs, run)
        return self._known[key].copy()

    def outcomes(self, inputs: np.ndarray, patch: int = 0) -> np.ndarray:
        """Each row's chance of each bit string, with readout error unless it is mitigated."""
        misread = not self.apparatus.registers.mitigates_readout

        def run(runner: AerRunner, own: np.ndarray) -> np.ndarray:
            return runner.patches[patch].joint.outcomes(runner._angles(own), misread=misread)

        return self._by_part(inputs, run)

    def frequencies(self, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        chances = np.maximum([self.outcomes(inputs, at) for at in range(len(self.patches))], 0)
        shots = self.executions(shots)
        return rng.multinomial(shots, chances / chances.sum(axis=2, keepdims=True)) / shots

    def _shots_on(self, inputs: np.ndarray, execution: str, rng: np.random.Generator) -> Draw:
        if not self.is_factored(execution):
            return self.joint.shots_on(self._angles(inputs), rng)
        chances = self.probabilities(inputs, execution)
        return lambda rows, shots, _: rng.multinomial(shots, chances[rows])

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        parts = self._parts(inputs)
        draws = [
            (own, patch._shots_on(inputs[own], execution, rng))
            for own, runner in parts
            for patch in runner.patches
        ]

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            counts = np.zeros((len(rows), self.apparatus.n_classes), dtype=np.int64)
            shots = self.executions(shots)
            for own, part in draws:
                if (among := np.isin(rows, own)).any():
                    counts[among] += part(np.searchsorted(own, rows[among]), shots, spent)
            return counts

        return draw


# --------------------------------------------------------------------------------------------------
# A noiseless measurement as one matrix.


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

    def _factored_values(self, inputs: np.ndarray) -> np.ndarray:
        return np.vstack(
            [self._measurement.decision_values(s) for _, s in self._stage.blocks(inputs)]
        )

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


# --------------------------------------------------------------------------------------------------
# The measurement gate by gate, with the device's noise.

_STAGES = ("preparation", "measurement", "readout")


class GateRunner(AerRunner):
    """Needs all qubits in one density matrix."""

    @cached_property
    def program(self) -> Program:
        program = self.apparatus.registers.with_noise(self.apparatus.placed, _STAGES)
        self._require_room(program.width)
        warn_if_no_signal(self.apparatus)
        return program

    def _require_room(self, width: int) -> None:
        require_qubits(width, self.apparatus.n_classes)

    @cached_property
    def _table(self) -> VoteTable:
        confusions = self.program.confusions if self.apparatus.registers.mitigates_readout else None
        return vote_table(self.apparatus.compiled.class_weights, confusions)

    @property
    def dilution(self) -> float:
        return float(np.mean([patch._table.dilution for patch in self.patches]))

    @property
    def joint(self) -> JointCircuit:
        return JointCircuit(self.program, self._table.votes)

    def _for(self, registers: Registers) -> "GateRunner":
        runner = type(self)(self.apparatus.after(registers))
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

    def _factored_values(self, inputs: np.ndarray) -> np.ndarray:
        factors, effects = self._factored
        blocks = factors.blocks(self._angles(inputs))
        decision_values = np.vstack(
            [product_expectations(matrices, effects) for _, matrices in blocks]
        )
        decision_values -= 1 / self.apparatus.n_classes
        return np.column_stack([decision_values, -decision_values.sum(axis=1)])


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
