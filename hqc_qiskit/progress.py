"""Long steps say how far they are, and how long they will take. Any layer may use this.

A step costs next to nothing unless it runs inside `shown`.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# Steps that end sooner than this are never mentioned.
QUIET_SECONDS = 3.0
# A log file gets a line this often, where a terminal's one line is redrawn on every tick.
_SECONDS_BETWEEN_LINES = 10.0
_TICK_SECONDS = 0.5


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


@dataclass
class Step:
    """Work of `total` parts. `forecast` is the estimate in seconds until a part is `done`."""

    title: str
    total: int
    forecast: float | None
    announced: bool
    done: int = 0
    started: float = field(default_factory=time.monotonic)
    _advanced: float = 0.0

    def advance(self, done: int) -> None:
        self.done, self._advanced = done, time.monotonic()

    def describe(self, now: float) -> str:
        text = self.title + (f": {self.done:,} of {self.total:,}" if self.total > 1 else "")
        whole = self.forecast
        if self.done:
            whole = (self._advanced - self.started) * self.total / self.done
        if whole is None or whole < now - self.started:
            return f"{text}, {_duration(now - self.started)} so far"
        return f"{text}, about {_duration(self.started + whole - now)} left"


class _Display(threading.Thread):
    """Writes the running steps to standard error."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.steps: list[Step] = []
        self.finished = threading.Event()
        self._stream, self._written, self._width = sys.stderr, -float("inf"), 0
        self._lock = threading.Lock()

    def run(self) -> None:
        while not self.finished.wait(_TICK_SECONDS):
            self.write()

    def write(self, *, at_once: bool = False) -> None:
        with self._lock:
            now, steps = time.monotonic(), list(self.steps)
            slow = [s for s in steps if s.announced or now - s.started > QUIET_SECONDS]
            line = " > ".join(step.describe(now) for step in slow)
            if self._stream.isatty():
                if line or self._width:
                    self._stream.write(f"\r{'':{self._width}}\r{line}")
                    self._width = len(line)
            elif line and (at_once or now - self._written > _SECONDS_BETWEEN_LINES):
                self._stream.write(line + "\n")
                self._written = now
            self._stream.flush()


_DISPLAY: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def shown(wanted: bool = True) -> Iterator[None]:
    """Report the long steps of this block on standard error."""
    if not wanted or _DISPLAY.get() is not None:
        yield
        return
    display = _Display()
    token = _DISPLAY.set(display)
    display.start()
    try:
        yield
    finally:
        display.finished.set()
        _DISPLAY.reset(token)


@contextmanager
def step(
    title: str, total: int = 1, *, forecast: float | None = None, announced: bool = False
) -> Iterator[Step]:
    """A stretch of work. Call `advance` on it as its parts get done.

    One that is `announced`, or has a long `forecast`, is shown from its start.
    """
    announced = announced or (forecast or 0) > QUIET_SECONDS
    current, display = Step(title, total, forecast, announced), _DISPLAY.get()
    if display is None:
        yield current
        return
    display.steps.append(current)
    try:
        # One long call into LAPACK can keep the display's thread from running.
        if announced:
            display.write(at_once=(forecast or 0) > _SECONDS_BETWEEN_LINES)
        yield current
    finally:
        display.steps.remove(current)
        display.write()


def tracked(
    title: str, blocks: Iterable[slice], n_rows: int, *, forecast: float | None = None
) -> Iterator[slice]:
    """Blocks of rows, as one step."""
    with step(title, n_rows, forecast=forecast) as current:
        for rows in blocks:
            yield rows
            current.advance(rows.stop)
