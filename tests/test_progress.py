import io
import re
import sys

import pytest
from sklearn.datasets import make_moons

from hqc_qiskit import AerHelstromClassifier, progress
from hqc_qiskit.progress import counted, paused, shown, step


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def visible(self):
        """The rows on the screen, after the few control codes that rich uses."""
        rows, at = [""], 0
        for part in re.split(r"(\x1b\[[?\d]*\w|\r|\n)", self.getvalue()):
            if part == "\n":
                at += 1
                rows += [""] * (at == len(rows))
            elif part == "\x1b[1A":
                at -= 1
                assert at >= 0, "earlier output is drawn over"
            elif part == "\x1b[2K":
                rows[at] = ""
            elif not part.startswith(("\x1b[?", "\r")):
                rows[at] += part
        return "\n".join(row.rstrip() for row in rows).rstrip()


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += seconds
        # The end of any step brings the display up to date, as its thread does on each tick.
        with step("instant"):
            pass


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(progress, "time", clock := Clock())
    monkeypatch.setattr(progress, "_TICK_SECONDS", 1000)
    return clock


def test_a_log_gets_a_line_with_an_estimate_every_ten_seconds(clock, capsys):
    with shown():
        for _ in counted("Rows", range(10)):
            clock.wait(4)
    assert capsys.readouterr().err.splitlines() == [
        "Rows: 0 of 10, 4 s so far",
        "Rows: 3 of 10, about 24 s left",
        "Rows: 6 of 10, about 12 s left",
        "Rows: 9 of 10, about 1 s left",
    ]


def test_short_steps_and_unwanted_ones_are_silent(clock, capsys):
    with shown(), step("short"):
        clock.wait(2)
    with shown(False), step("long", forecast=100):
        clock.wait(100)
    assert capsys.readouterr() == ("", "")


def test_each_long_forecast_is_written_before_the_call_that_blocks_the_display(clock, capsys):
    with shown():
        for seconds, left in [(600, "10 min"), (5, "5 s")]:
            with step("Solving", forecast=seconds):
                assert capsys.readouterr().err == f"Solving, about {left} left\n"


def test_parts_of_unequal_size_count_by_their_share(clock, capsys):
    with shown(), step("Trials", 100) as trials:
        clock.now += 30
        trials.advance(1, share=0.75)
        clock.wait(0)
    assert capsys.readouterr().err == "Trials: 1 of 100, about 10 s left\n"


def test_a_terminal_shows_users_text_as_it_is_and_is_wiped(clock, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    with shown(), step("[red]:cat:\x1b[2J"):
        clock.wait(5)
        assert terminal.visible() == r"[red]:cat:\x1b[2J, 5 s so far"
        with paused():
            assert terminal.visible() == ""
        with step("A long step inside", forecast=60):
            assert terminal.visible().endswith("> A long step\ninside, about 60 s left")
    assert terminal.visible() == ""


def test_the_work_outlives_the_reader_of_its_progress(clock, monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    monkeypatch.setattr(sys, "stderr", Closed())
    with shown(), step("long", forecast=100):
        clock.wait(50)


@pytest.mark.parametrize(
    "params", [{"max_gates": 1}, {"max_gates": 1, "measurement": "margin"}, {}]
)
def test_training_and_compiling_gates_measure_their_pace(params, monkeypatch):
    paced = set()
    monkeypatch.setattr(progress.Progress, "advance", lambda self, *_: paced.add(self.title))
    AerHelstromClassifier(2, **params).fit(*make_moons(20, random_state=0)).compile_measurement()
    assert "Steps on the angles" in paced
