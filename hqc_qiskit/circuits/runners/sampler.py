"""Rows measured by a `SamplerV2`: in jobs that we send, or in a PUB that users submit."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import PrimitiveResult, PubResult

from ...maths.memory import require_memory
from ...maths.votes import (
    VoteTable,
    inverse_confusions,
    measured_confusions,
    require_readable,
    vote_table,
)
from ..apparatus import Apparatus
from ..devices.placement import Placer
from ..registers import Registers
from ..steps import Placed
from .base import Draw, Runner, read_through
from .jobs import (
    REGISTER,
    Check,
    JobLimits,
    Sweep,
    bit_strings,
    by_patch,
    fingerprint,
    histograms,
    is_seeded,
    patch_registers,
    require_shots,
    rounded_shots,
    run_jobs,
    sweep_values,
    votes_of,
    with_reading,
)
from .simulated import GateRunner

# --------------------------------------------------------------------------------------------------
# One circuit, with the rows as a parameter sweep.

CALIBRATION_SHOTS = 8192


class SamplerCircuit:
    """A parameterised circuit on a sampler's patches, with the first `n_read` qubits of each read.

    Its `shots` are those of each patch, and the patches take turns in a row of bit strings.
    """

    def __init__(self, placer: Placer, placements: Sequence[Placed], n_read: int) -> None:
        assert placer.device is not None
        self._placer, self._placements, self._n_read = placer, placements, n_read
        self.sampler, self._mitigates = placer.device.source, placer.device.mitigate_readout
        self._circuit = with_reading(placer, placements, n_read, REGISTER)
        self._read = [placed.final[:n_read] for placed in placements]

    def split(self, angles: np.ndarray, shots: int) -> tuple[int, int]:
        """The blocks and repeats of `JobLimits.split`, or else why these rows cannot be sent."""
        require_shots(len(angles), len(self._read) * rounded_shots(self.sampler, shots))
        self._placer.require_valid_angles(self._circuit, sweep_values(angles))
        return JobLimits.of(self._placer, self._placements).split(len(angles), shots)

    def _run(
        self,
        blocks: Sequence[Sequence[Sweep]],
        repeats: int,
        shots: int,
        check: Check | None = None,
    ) -> np.ndarray:
        """The bit strings of all rows, from `repeats` jobs for each block."""
        requests = [block for block in blocks for _ in range(repeats)]
        jobs = run_jobs(self.sampler, requests, -(-shots // repeats), check)
        joined = [
            np.hstack(parts)
            for at in range(0, len(jobs), repeats)
            for parts in zip(*jobs[at : at + repeats], strict=True)
        ]
        if (returned := min(block.shape[1] for block in joined)) < (
            asked := shots * len(self._read)
        ):
            warnings.warn(
                f"The sampler returned {returned:,} shots a row for {asked:,}.", stacklevel=3
            )
        return np.vstack([block[:, :returned] for block in joined])

    def all_outcomes(self, angles: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The bit strings of each row as integers, in as many columns as the sampler returned."""
        n_blocks, repeats = self.split(angles, shots)
        # A seeded simulator gives each position the same stream in every job.
        order = rng.permutation(len(angles))
        blocks = np.array_split(sweep_values(angles)[order], n_blocks)
        return self._run([[(self._circuit, b)] for b in blocks], repeats, shots)[np.argsort(order)]

    def _all_in(self, bit: int) -> Sweep:
        placements = []
        for read in self._read:
            circuit = QuantumCircuit(self._circuit.num_qubits)
            if bit:
                circuit.x(read)
            placements.append(Placed(self._placer.translated(circuit), read))
        return with_reading(self._placer, placements, self._n_read, REGISTER), np.zeros((1, 1))

    def calibrate(self) -> list[list[np.ndarray] | None]:
        """Each patch's confusion matrices, from all 0 and all 1, or None without mitigation."""
        if not self._mitigates:
            return [None] * len(self._read)
        zeros, ones = self._all_in(0), self._all_in(1)

        def check(sweep: Sweep, outcomes: np.ndarray) -> None:
            for own, read in zip(by_patch(outcomes, len(self._read)), self._read, strict=True):
                require_readable(own, int(sweep is ones), read)

        n_blocks, repeats = JobLimits.of(self._placer, self._placements).split(2, CALIBRATION_SHOTS)
        blocks = [[zeros, ones]] if n_blocks == 1 else [[zeros], [ones]]
        both = self._run(blocks, repeats, CALIBRATION_SHOTS, check)
        return [measured_confusions(own, self._n_read) for own in by_patch(both, len(self._read))]


# --------------------------------------------------------------------------------------------------
# The runner.


class SamplerRunner(Runner):
    """Sends jobs, and so gives counts only."""

    sends_jobs = True
    shots_source = "the sampler"
    noise_source = "the noise model of the sampler's backend"

    @classmethod
    def for_training(cls, registers: Registers, execution: str) -> tuple[Registers, str]:
        # A sampler gives no states, so ideal Aer does.
        return registers.without_device(), "auto"

    @classmethod
    def require_execution(cls, execution: str) -> None:
        if execution == "factored":
            raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")

    @classmethod
    def execution_of(cls, execution: str) -> str:
        return "joint"

    @cached_property
    def circuit(self) -> SamplerCircuit:
        """The circuit that `resources` describes. What is wrong with it shows before any job."""
        apparatus = self.apparatus
        apparatus.require_some_noise()
        n_read = apparatus.compiled.circuit.num_qubits
        return SamplerCircuit(apparatus.registers.placer, apparatus.placements, n_read)

    def rounded(self, shots: int) -> int:
        device = self.apparatus.registers.device
        each = rounded_shots(device and device.source, self.executions(shots))
        return each * self.apparatus.n_patches

    def success(self, inputs: np.ndarray, weights: np.ndarray) -> float | None:
        # Aer runs the same placed circuit with the noise that the sampler shows, and costs no job.
        simulator = GateRunner(self.apparatus)
        if self.apparatus.registers.placer.knows_noise and simulator.program.is_noisy:
            return simulator.success(inputs, weights)
        return None

    @cached_property
    def _tables(self) -> list[VoteTable]:
        return list(map(vote_table, self.apparatus.tables, self.circuit.calibrate()))

    @property
    def dilution(self) -> float:
        return float(np.mean([table.dilution for table in self._tables]))

    def frequencies(self, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        n_strings, found = len(self.apparatus.compiled.class_weights), []
        outcomes = self.circuit.all_outcomes(self._angles(inputs), self.executions(shots), rng)
        patches = by_patch(outcomes, self.apparatus.n_patches)
        for own, confusions in zip(patches, self.circuit.calibrate(), strict=True):
            seen = histograms(own, n_strings) / own.shape[1]
            found.append(read_through(seen, inverse_confusions(confusions)) if confusions else seen)
        return np.array(found)

    def decision_values(self, inputs: np.ndarray, execution: str) -> np.ndarray:
        raise ValueError(
            "A sampler gives counts only. For exact probabilities, pass its backend as the device."
        )

    def shots_on(
        self, inputs: np.ndarray, cap: int, execution: str, rng: np.random.Generator
    ) -> Draw:
        self.require_execution(execution)
        angles = self._angles(inputs)
        circuit, stock = self.circuit, None

        def draw(rows: np.ndarray, shots: int, spent: int) -> np.ndarray:
            nonlocal stock
            # Calibration is the first job, so what would be refused after it is refused here.
            circuit.split(angles[rows], each := self.executions(shots))
            tables = [table.votes for table in self._tables]
            # A seeded simulator would repeat its shots in every round, so it runs once for all.
            if not spent and shots < cap and is_seeded(circuit.sampler):
                stock = circuit.all_outcomes(angles, self.executions(cap), rng)
            if stock is None:
                outcomes = circuit.all_outcomes(angles[rows], each, rng)
            else:
                outcomes = stock[rows, spent : spent + each * len(tables)]
            return votes_of(outcomes, tables, rng).sum(axis=0)

        return draw


# --------------------------------------------------------------------------------------------------
# PUBs that users submit themselves, and their results.


class Pub(NamedTuple):
    """What `SamplerV2.run` takes: a circuit, one row of values for each row of X, and the shots."""

    circuit: QuantumCircuit
    parameter_values: np.ndarray
    shots: int


def register_of(apparatus: Apparatus, labels: np.ndarray) -> str:
    """A name for the classical register that stands for all that gives its bits their meaning.

    Every sampler must return that name, whereas metadata is optional. The placement is left out,
    since it may change with the device's calibration before the result is read.
    """
    if apparatus.registers.mitigates_readout:
        raise ValueError(
            "Readout mitigation needs calibration circuits, and a PUB holds one circuit. Fit with "
            "mitigate_readout=False, or pass the sampler as the device and call predict or sample."
        )
    tables = np.array(apparatus.tables).astype("<f8").tobytes()
    meaning = fingerprint(apparatus.compiled.circuit, tables, list(map(str, labels.tolist())))
    return apparatus.register or f"hqc_{meaning}"


def make_pub(apparatus: Apparatus, labels: np.ndarray, inputs: np.ndarray, shots: int) -> Pub:
    """The circuit that is simulated, with its reading, for these rows and `shots` on each patch."""
    placer, placements = apparatus.registers.placer, apparatus.placements
    JobLimits.of(placer, placements).require(len(inputs), shots)
    register, n_read = register_of(apparatus, labels), apparatus.compiled.circuit.num_qubits
    circuit = with_reading(placer, placements, n_read, register)
    values = sweep_values(apparatus.registers.preparation.angles(inputs))
    placer.require_valid_angles(circuit, values)
    return Pub(circuit, values, shots)


def _pub_results(result: Any) -> Iterable[PubResult]:
    if isinstance(result, PubResult):
        return [result]
    if isinstance(result, PrimitiveResult | list | tuple) and len(result):
        return [each for part in result for each in _pub_results(part)]
    raise ValueError(
        "The result must be what a sampler's job.result() returns, one of its entries, or a list "
        f"of these, not {result!r:.80}."
    )


def _readings(apparatus: Apparatus, labels: np.ndarray, result: Any) -> Iterator[np.ndarray]:
    """The bit strings of each PUB."""
    names = patch_registers(register_of(apparatus, labels), apparatus.n_patches)
    for part in _pub_results(result):
        if missing := [name for name in names if name not in part.data]:
            held = list(part.data)
            raise ValueError(
                f"This is the result of another circuit or model: it holds {held[:2]}"
                f"{' and more' * (len(held) > 2)}, and this model's PUB is read into "
                f"{missing[0]!r}. Use the model that made the PUB."
            )
        yield bit_strings(part, names)


def read_counts(apparatus: Apparatus, labels: np.ndarray, result: Any) -> np.ndarray:
    """Counts per patch, row and class. The same result always gives the same counts."""
    counts = []
    for outcomes in _readings(apparatus, labels, result):
        # Bit strings that classes share draw their votes, which must differ between results.
        rng = np.random.default_rng([apparatus.seed, 4, *outcomes.sum(axis=1)[:64].tolist()])
        counts.append(votes_of(outcomes, apparatus.tables, rng))
    return np.concatenate(counts, axis=1)


def read_histograms(apparatus: Apparatus, labels: np.ndarray, result: Any) -> np.ndarray:
    """Counts per patch, row and bit string."""
    n_strings = len(apparatus.compiled.class_weights)
    readings = list(_readings(apparatus, labels, result))
    n_rows = sum(map(len, readings))
    require_memory(
        48 * apparatus.n_patches * n_rows * n_strings,
        f"Counting {n_strings:,} bit strings for each of {n_rows:,} rows",
        "Use a job of fewer rows.",
    )
    parts = [
        [histograms(own, n_strings) for own in by_patch(outcomes, apparatus.n_patches)]
        for outcomes in readings
    ]
    return np.concatenate(parts, axis=1)
