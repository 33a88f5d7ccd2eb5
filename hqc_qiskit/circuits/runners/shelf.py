"""What a call on a sampler has paid for stays on that sampler's shelf if the call fails.

The next call takes from the shelf whatever it would otherwise have to make, and a call that
succeeds puts nothing back, so no shot counts twice. The shelf belongs to the sampler and not to an
estimator, because a retry often builds its estimator anew.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from qiskit.primitives import BaseSamplerV2

from ..devices.device import Device

T = TypeVar("T")
Shelf = dict[Hashable, list[Any]]


class _Attempt(NamedTuple):
    shelf: Shelf
    taken: list[tuple[Hashable, Any]]


_SHELVES: WeakKeyDictionary[BaseSamplerV2, Shelf] = WeakKeyDictionary()
_ATTEMPT: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


@contextmanager
def resumable(device: object) -> Iterator[None]:
    """One attempt, if `device` is a sampler. Within another attempt it is part of that one."""
    sampler = device.source if isinstance(device, Device) else device
    if not isinstance(sampler, BaseSamplerV2) or _ATTEMPT.get() is not None:
        yield
        return
    attempt = _Attempt(_SHELVES.setdefault(sampler, {}), [])
    token = _ATTEMPT.set(attempt)
    try:
        yield
    except BaseException:
        for key, item in reversed(attempt.taken):
            attempt.shelf.setdefault(key, []).append(item)
        raise
    finally:
        _ATTEMPT.reset(token)


def kept(key: Hashable, fresh: T) -> T:
    """What a failed attempt had under `key`, or else `fresh`."""
    if (attempt := _ATTEMPT.get()) is None:
        return fresh
    *others, item = attempt.shelf.pop(key, [fresh])
    if others:
        attempt.shelf[key] = others
    attempt.taken.append((key, item))
    return item
