"""A sampler's jobs: their circuits, their limits, and running them so that none is lost."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import BaseSamplerV2, BitArray, PubResult

from ...errors import SimulationError
from ...maths.memory import require_memory, row_blocks
from ...maths.votes import count_votes
from ...progress import step
from ..devices.device import Device, backend_of
from ..devices.placement import Placer
from ..steps import Placed

# --------------------------------------------------------------------------------------------------
# What a call on a sampler has paid for is kept for that sampler if the call fails.
#
# The next call takes from there whatever it would otherwise have to make, and a call that
# succeeds puts nothing back, so no shot counts twice. They are kept for the sampler and not for
# an estimator, because a retry often builds its estimator anew.

T = TypeVar("T")
KeptJobs = dict[Hashable, list[Any]]


class _Attempt(NamedTuple):
    kept_jobs: KeptJobs
    taken: list[tuple[Hashable, Any]]


_KEPT_JOBS: WeakKeyDictionary[BaseSamplerV2, KeptJobs] = WeakKeyDictionary()
_ATTEMPT: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


@contextmanager
def resumable(device: object) -> Iterator[None]:
    """One attempt, if `device` is a sampler. Within another attempt it is part of that one."""
    sampler = device.source if isinstance(device, Device) else device
    if not isinstance(sampler, BaseSamplerV2) or _ATTEMPT.get() is not None:
        yield
        return
    attempt = _Attempt(_KEPT_JOBS.setdefault(sampler, {}), [])
    token = _ATTEMPT.set(attempt)
    try:
        yield
    except BaseException:
        for key, item in reversed(attempt.taken):
            attempt.kept_jobs.setdefault(key, []).append(item)
        raise
    finally:
        _ATTEMPT.reset(token)


def kept(key: Hashable, fresh: T) -> T:
    """What a failed attempt had under `key`, or else `fresh`."""
    if (attempt := _ATTEMPT.get()) is None:
        return fresh
    *others, item = attempt.kept_jobs.pop(key, [fresh])
    if others:
        attempt.kept_jobs[key] = others
    attempt.taken.append((key, item))
    return item


# --------------------------------------------------------------------------------------------------
# Circuits that end in a reading, and the bit strings that come back.


def patch_registers(register: str, n_patches: int) -> list[str]:
    """Each patch is read into a register of its own, so that its bit strings stay short."""
    return [register, *(f"{register}_{at}" for at in range(1, n_patches))]


def with_reading(
    placer: Placer, placements: Sequence[Placed], n_read: int, register: str
) -> QuantumCircuit:
    """The very gates of all patches, and then each one's logical qubit i read into its bit i.

    A circuit without angles gets a rotation about Z, which changes no reading. Samplers cannot
    sweep without one, and with gate twirling IBM's local mode then reads most shots as zeros.
    """
    circuit = placements[0].circuit.copy()
    for placed in placements[1:]:
        circuit.compose(placed.circuit, inplace=True)
    if not circuit.parameters:
        idle = QuantumCircuit(circuit.num_qubits)
        idle.rz(Parameter("idle"), placements[0].final[0])
        circuit.compose(placer.translated(idle), inplace=True)
    for placed, name in zip(placements, patch_registers(register, len(placements)), strict=True):
        circuit.add_register(bits := ClassicalRegister(n_read, name))
        circuit.measure(placed.final[:n_read], bits)
    return circuit


def sweep_values(angles: np.ndarray) -> np.ndarray:
    """The rows' `angles` as a circuit from `with_reading` takes them."""
    return angles if angles.shape[1] else np.zeros((len(angles), 1))


def fingerprint(circuit: QuantumCircuit, *more: object) -> str:
    """A hash of the gates and of plain values, which is the same in every process."""
    gates = [
        (op.name, qubits, [float(p) if isinstance(p, Real) else str(p) for p in op.params])
        for op, qubits in Placed(circuit, []).steps()
    ]
    return hashlib.blake2b(repr((gates, more)).encode(), digest_size=12).hexdigest()


def require_shots(n_rows: int, shots: int) -> None:
    """Refuse more bit strings than the memory holds."""
    require_memory(
        32 * n_rows * shots,
        f"Holding {shots:,} shots for each of {n_rows:,} rows",
        "Predict fewer rows at a time, or use fewer shots.",
    )


def bit_strings(result: PubResult, registers: Sequence[str]) -> np.ndarray:
    """A result's readings as integers, shape (rows, shots). The `registers` take turns in a row."""
    strings = []
    for register in registers:
        bits = result.data[register]
        if not isinstance(bits, BitArray) or not bits.num_shots:
            raise ValueError("The result holds no bit strings. It needs meas_type='classified'.")
        array = bits.array.reshape(-1, *bits.array.shape[-2:])
        # Python's own integers hold the strings of more than 56 qubits.
        powers = np.arange(array.shape[-1], dtype=object if bits.num_bits > 56 else int)
        strings.append(array @ 256 ** powers[::-1])
    return np.stack(strings, axis=-1).reshape(len(strings[0]), -1)


def by_patch(outcomes: np.ndarray, n_patches: int) -> np.ndarray:
    """Those of `bit_strings` with the shape (patches, rows, shots of each)."""
    return outcomes.reshape(len(outcomes), -1, n_patches).transpose(2, 0, 1)


def histograms(outcomes: np.ndarray, n_strings: int) -> np.ndarray:
    """How often each row gave each bit string."""
    return np.array([np.bincount(row, minlength=n_strings) for row in outcomes])


def votes_of(
    outcomes: np.ndarray, tables: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Counts per patch, row and class, from each row's bit strings and each patch's table."""
    counts = []
    for own, votes in zip(by_patch(outcomes, len(tables)), tables, strict=True):
        blocks = (histograms(own[rows], len(votes)) for rows in row_blocks(len(own), len(votes)))
        counts.append(np.vstack([count_votes(seen, votes, rng) for seen in blocks]))
    return np.array(counts)


# --------------------------------------------------------------------------------------------------
# Submitting jobs and waiting for them.

REGISTER = "outcome"
_RESUME = "Finished jobs are kept: repeat the call with the same sampler to run only the rest."

# A circuit, and a row of parameter values for each time that it runs.
Sweep = tuple[QuantumCircuit, np.ndarray]
# Raises if a sweep's bit strings cannot be right. The job then counts as failed, and is not kept.
Check = Callable[[Sweep, np.ndarray], None]


@dataclass
class _Job:
    """A request. It has a `handle` from when it is submitted until its `outcomes` are in."""

    sweeps: Sequence[Sweep]
    shots: int
    check: Check | None
    handle: Any = None
    outcomes: list[np.ndarray] | None = None

    def _collect(self) -> None:
        names = [bits.name for bits in self.sweeps[0][0].cregs if bits.name.startswith(REGISTER)]
        outcomes = [bit_strings(result, names) for result in self.handle.result()]
        asked, returned = [len(values) for _, values in self.sweeps], list(map(len, outcomes))
        if asked != returned:
            raise ValueError(f"It returned {returned} rows for {asked}.")
        if self.check:
            for sweep, strings in zip(self.sweeps, outcomes, strict=True):
                self.check(sweep, strings)
        self.outcomes, self.handle = outcomes, None

    def _is_under_way(self) -> bool:
        """Whether an earlier attempt has left this job finished, or still to be waited for."""
        if self.handle is not None:
            try:
                if self.handle.in_final_state():
                    self._collect()
            except Exception:
                return False
        return self.handle is not None or self.outcomes is not None

    def submit(self, sampler: BaseSamplerV2) -> None:
        if self._is_under_way():
            return
        try:
            self.handle = sampler.run(list(self.sweeps), shots=self.shots)
        except Exception as error:
            raise _failure("The sampler refused a job", error) from error

    def wait(self) -> None:
        if self.outcomes is not None:
            return
        try:
            self._collect()
        except Exception as error:
            raise _failure(f"The sampler's job {self.handle.job_id()} failed", error) from error

    def cancel_if_queued(self) -> None:
        # A job that has started is paid for. One that cannot be cancelled is kept for a retry.
        with suppress(Exception):
            started = self.handle.running() or self.handle.in_final_state()
            if not started and self.handle.cancel() is not False:
                self.handle = None


def _failure(what: str, error: Exception) -> SimulationError:
    cause = str(getattr(error, "message", error)).rstrip(".")
    return SimulationError(f"{what} with {type(error).__name__}: {cause}. {_RESUME}")


def _finish(sampler: BaseSamplerV2, jobs: Sequence[_Job]) -> None:
    """Wait for every job that was submitted, and only then raise the first failure."""
    failures, submitted = [], []
    try:
        for job in jobs:
            job.submit(sampler)
            submitted.append(job)
    except SimulationError as error:
        failures.append(error)
    with step("Waiting for the sampler's jobs", len(submitted)) as progress:
        for done, job in enumerate(submitted, 1):
            try:
                job.wait()
            except SimulationError as error:
                failures.append(error)
            progress.advance(done)
    if failures:
        for other in failures[1:]:
            failures[0].add_note(str(other).removesuffix(_RESUME))
        raise failures[0]


def run_jobs(
    sampler: BaseSamplerV2,
    requests: Sequence[Sequence[Sweep]],
    shots: int,
    check: Check | None = None,
) -> list[list[np.ndarray]]:
    """One job for each request. The result has each job's sweeps' bit strings, (rows, shots)."""
    with resumable(sampler):
        jobs = [
            kept(
                (shots, *((fingerprint(c), v.tobytes()) for c, v in sweeps)),
                _Job(sweeps, shots, check),
            )
            for sweeps in requests
        ]
        try:
            _finish(sampler, jobs)
        except KeyboardInterrupt as interrupt:
            # The last go first, so that none starts in the place of one that was cancelled.
            for job in reversed(jobs):
                if job.handle is not None:
                    job.cancel_if_queued()
            if left := [job.handle.job_id() for job in jobs if job.handle is not None]:
                interrupt.add_note(f"These jobs were not cancelled: {', '.join(left)}. {_RESUME}")
            raise
    return [job.outcomes or [] for job in jobs]


# --------------------------------------------------------------------------------------------------
# The limits on a job, and the shots that come back.

# IBM's limit on the rows times the shots of one job.
MOST_EXECUTIONS = 10_000_000
# IBM ends a job after three hours. A tenth is left for loading circuits and resetting qubits.
MOST_SECONDS = 0.9 * 3 * 3600
# By default IBM's twirling makes up to this many randomisations, each of at least so many shots.
_RANDOMISATIONS, TWIRLED_SHOTS = 32, 64


def is_seeded(sampler: Any) -> bool:
    """Whether it is a simulator with a fixed seed, which gives every job the same randomness."""
    options, backend = getattr(sampler, "options", None), backend_of(sampler)
    # A backend behind IBM's service ignores a seed that is left over from local tests.
    if getattr(backend, "service", None) is not None:
        return False
    holders = [options, getattr(options, "simulator", None), getattr(backend, "options", None)]
    seeds = [
        getattr(sampler, "seed", None),
        (getattr(options, "run_options", None) or {}).get("seed_simulator"),
        *(getattr(holder, "seed_simulator", None) for holder in holders),
    ]
    return any(isinstance(seed, int | np.integer) for seed in seeds)


def rounded_shots(sampler: Any, shots: int) -> int:
    """The shots that come back for `shots`, by the rule of IBM's `TwirlingOptions`."""
    twirling = getattr(getattr(sampler, "options", None), "twirling", None)
    if twirling is None or True not in (twirling.enable_gates, twirling.enable_measure):
        return shots
    count, each = twirling.num_randomizations, twirling.shots_per_randomization
    if isinstance(count, int):
        return count * (each if isinstance(each, int) else -(-shots // count))
    if not isinstance(each, int):
        each = max(TWIRLED_SHOTS, -(-shots // _RANDOMISATIONS))
    return each * -(-shots // each)


class JobLimits(NamedTuple):
    """What one job may hold of a circuit on `source`, a sampler or a backend.

    `seconds` is the time of one shot, or 0 if the device does not state it. Shots are the
    circuit's here, and each gives a vote on every patch.
    """

    source: Any
    seconds: float
    most_shots: float

    @classmethod
    def of(cls, placer: Placer, placements: Sequence[Placed]) -> Self:
        source = placer.device and placer.device.source
        # AQT's backends state their limit on the shots of a circuit so.
        most_shots = getattr(backend_of(source) or source, "MAX_SHOTS", None) or math.inf
        return cls(source, placer.seconds_per_shot(*placements) or 0.0, most_shots)

    @property
    def executions(self) -> int:
        """The most rows times shots."""
        return int(min(MOST_EXECUTIONS, MOST_SECONDS / self.seconds if self.seconds else math.inf))

    def _require_allowed_time(self, n_rows: int, shots: int) -> None:
        """A user's own limit is on cost, so smaller jobs must not get round it."""
        options = getattr(self.source, "options", None)
        seconds = n_rows * rounded_shots(self.source, shots) * self.seconds
        for holder in (options, getattr(options, "environment", None)):
            allowed = getattr(holder, "max_execution_time", None)
            if isinstance(allowed, int | float) and seconds > allowed:
                raise ValueError(
                    f"A job of {n_rows:,} rows of {shots:,} shots takes about {seconds:,.0f} s, "
                    f"and would be ended at the sampler's max_execution_time={allowed}. Raise "
                    "that, or use fewer rows or shots."
                )

    def require(self, n_rows: int, shots: int) -> None:
        """Refuse what is too much for one job."""
        spent, most = rounded_shots(self.source, shots), self.executions
        if spent > self.most_shots:
            raise ValueError(
                f"This backend takes at most {self.most_shots:,} shots a row. Use fewer shots, or "
                "pass its sampler as the device, which splits them."
            )
        if n_rows * spent > most:
            limit = f"{most:,} executions in a job"
            if most < MOST_EXECUTIONS:
                hours = n_rows * spent * self.seconds / 3600
                limit = f"three hours for a job, or come close: they take {hours:.1f}"
            rows = f"at most {most // spent:,} rows in each job, or " if spent <= most else ""
            raise ValueError(
                f"{n_rows:,} rows of {spent:,} shots pass IBM's limit of {limit}. "
                f"Use {rows}fewer shots."
            )
        self._require_allowed_time(n_rows, shots)

    def _room_for(self, shots: int) -> int:
        """The rows that fit in one job, even if the sampler rounds their shots up unannounced."""
        spent = rounded_shots(self.source, shots)
        padded = max(spent, -(-shots // TWIRLED_SHOTS) * TWIRLED_SHOTS)
        return self.executions // padded if spent <= self.most_shots else 0

    def split(self, n_rows: int, shots: int) -> tuple[int, int]:
        """The number of blocks of rows, and of times that each must run to get its shots."""
        # A seeded simulator would give every part the same randomness, and it has no limit.
        if is_seeded(self.source):
            return 1, 1
        if not self._room_for(1):
            self.require(1, 1)
            return n_rows, shots
        repeats = math.ceil(shots / min(self.executions, self.most_shots))
        while not (room := self._room_for(-(-shots // repeats))):
            repeats += 1
        n_blocks = -(-n_rows // room)
        self._require_allowed_time(-(-n_rows // n_blocks), -(-shots // repeats))
        return n_blocks, repeats
