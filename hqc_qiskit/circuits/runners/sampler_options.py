"""What a sampler's options say about the shots that it will return, and what fits in a job."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ..devices.placement import Placed, Placer
from ..devices.sources import backend_of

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

    `seconds` is the time of one shot, or 0 if the device does not state it.
    """

    source: Any
    seconds: float
    most_shots: float

    @classmethod
    def of(cls, placer: Placer, placed: Placed) -> Self:
        source = placer.device and placer.device.source
        # AQT's backends state their limit on the shots of a circuit so.
        most_shots = getattr(backend_of(source) or source, "MAX_SHOTS", None) or math.inf
        return cls(source, placer.seconds_per_shot(placed) or 0.0, most_shots)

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
