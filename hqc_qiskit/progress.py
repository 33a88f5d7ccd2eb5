"""Long steps say how far they are, and how long they will take. Any layer may use this.

A step costs next to nothing unless it runs inside `shown`.
"""

import os
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO, TypeVar

if TYPE_CHECKING:
    from rich.live import Live

Item = TypeVar("Item")

# Steps that end sooner than this are never mentioned.
QUIET_SECONDS = 3.0
# A log file gets a line this often, where a terminal's line is redrawn on every tick.
_SECONDS_BETWEEN_LINES = 10.0
_TICK_SECONDS = 0.5


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


@dataclass(eq=False)
class Progress:
    """Work of `total` parts. `forecast` is the estimate in seconds for all of it."""

    title: str
    total: int
    forecast: float | None
    announced: bool
    started: float
    done: int = 0

    def advance(self, done: int, share: float | None = None) -> None:
        """`share` is how much of the work those parts were, if they differ in size."""
        self.done = done
        if share := done / max(1, self.total) if share is None else share:
            self.forecast = (time.monotonic() - self.started) / share

    def describe(self, now: float) -> str:
        text = self.title + (f": {self.done:,} of {self.total:,}" if self.total > 1 else "")
        if self.forecast is None or self.forecast < now - self.started:
            return f"{text}, {_duration(now - self.started)} so far"
        return f"{text}, about {_duration(self.started + self.forecast - now)} left"


def _start_live(stream: TextIO) -> "Live":
    from rich.console import Console
    from rich.live import Live

    console = Console(file=stream, force_jupyter=False)
    # What others print is theirs: it keeps its stream, and is never read as markup.
    live = Live(
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    live.start()
    console.show_cursor()  # A process that is killed could not bring it back.
    return live


class _Display(threading.Thread):
    """Writes the running steps to standard error: by rich on a terminal, and else as plain lines.

    Rich writes to a file only once the work is over, and ends the program if a pipe is closed.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.steps: list[Progress] = []
        self.finished = threading.Event()
        self._stream, self._written = sys.stderr, -float("inf")
        self._live: Live | None = None
        self._lock = threading.Lock()

    def run(self) -> None:
        while not self.finished.wait(_TICK_SECONDS):
            self.write()

    def write(self, *, at_once: bool = False) -> None:
        with self._lock:
            now, steps = time.monotonic(), list(self.steps)
            slow = [s for s in steps if s.announced or now - s.started > QUIET_SECONDS]
            line = printable(" > ".join(step.describe(now) for step in slow))
            # The work goes on even if nobody reads about it any more.
            with suppress(OSError):
                if self._stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
                    self._redraw(line)
                elif line and (at_once or now - self._written > _SECONDS_BETWEEN_LINES):
                    print(line, file=self._stream, flush=True)
                    self._written = now

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._redraw("")
            yield

    def _redraw(self, line: str) -> None:
        if line:
            from rich.text import Text

            self._live = self._live or _start_live(self._stream)
            self._live.update(Text(line), refresh=True)
        elif self._live:
            self._live.stop()
            self._live = None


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


def paused() -> AbstractContextManager[None]:
    """Keep the terminal's line clear in this block, so that it can print."""
    return display.paused() if (display := _DISPLAY.get()) else nullcontext()


@contextmanager
def step(
    title: str, total: int = 1, *, forecast: float | None = None, announced: bool = False
) -> Iterator[Progress]:
    """A stretch of work. Call `advance` on it as its parts get done.

    One that is `announced`, or has a long `forecast`, is shown from its start.
    """
    is_long = (forecast or 0) > QUIET_SECONDS
    announced = announced or is_long
    current, display = Progress(title, total, forecast, announced, time.monotonic()), _DISPLAY.get()
    if display is None:
        yield current
        return
    display.steps.append(current)
    try:
        # One long call into LAPACK can keep the display's thread from running.
        if announced:
            display.write(at_once=is_long)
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


def counted(title: str, items: Collection[Item]) -> Iterator[Item]:
    """Items that each take about as long, as one step."""
    with step(title, len(items)) as current:
        for done, item in enumerate(items, 1):
            yield item
            current.advance(done)
