"""Submitting a sampler's jobs together, waiting for them, and losing none that finishes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2

from ...errors import SimulationError
from ...progress import step
from .readings import bit_strings, fingerprint
from .shelf import kept, resumable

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
        outcomes = [bit_strings(result, REGISTER) for result in self.handle.result()]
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
