"""What a sampler's options say about the shots that it will return."""

from typing import Any

import numpy as np

from ..devices.sources import backend_of

# IBM's limit on the rows times the shots of one job.
MOST_EXECUTIONS = 10_000_000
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
