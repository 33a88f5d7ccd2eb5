import os
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

# Like a call into LAPACK, this sum holds the GIL and never looks for signals.
STUCK = "print('working', flush=True); sum(range(10**15))"
PROGRAM = """
import subprocess, sys, time, types
from hqc_qiskit.atomic import atomic_path
from hqc_qiskit.cli import main
def run(args):
    {work}
sys.modules["hqc_qiskit.cli.compare"] = types.SimpleNamespace(run=run)
sys.argv[1:] = ["compare"]
sys.exit(main.main())
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(work):
        process = psutil.Popen(
            [sys.executable, "-c", PROGRAM.format(work=work)],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A test run in the background inherits a SIGINT that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        assert process.stdout.readline() == "working\n"
        started.extend(process.children(recursive=True))
        return process

    yield start
    for process in started:
        if process.is_running():
            process.kill()


def outcome(process):
    """The pipes close only once every process that holds them has ended."""
    _, errors = process.communicate(timeout=30)
    return process.returncode, errors


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_ends_a_call_that_holds_the_gil_and_its_workers(start, send):
    process = start(f"subprocess.Popen([sys.executable, '-c', {STUCK!r}]); sum(range(10**15))")
    send(process.pid, signal.SIGINT)
    assert outcome(process) == (130, "Interrupted.\n")


def test_ctrl_c_leaves_no_half_written_file(start, tmp_path):
    work = "scratch.write_text('half'); print('working', flush=True); time.sleep(100)"
    process = start(f"with atomic_path('out') as scratch: {work}")
    process.send_signal(signal.SIGINT)
    assert outcome(process) == (130, "Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_the_work_ends_when_the_command_is_killed(start):
    process = start("print('working', flush=True); time.sleep(100)")
    process.kill()
    assert outcome(process)[1] == ""


def test_work_that_the_system_kills_is_told_in_one_line(start):
    process = start(STUCK)
    process.children()[0].kill()
    status, errors = outcome(process)
    assert status == 137
    assert errors.startswith("hqc-qiskit: error: the system ended the work")


def test_the_status_is_that_of_the_work(start):
    assert outcome(start("print('working'); return 1")) == (1, "")


@pytest.mark.parametrize(("ending", "status"), [("return 0", 0), ("raise SystemExit(3)", 3)])
def test_a_command_that_used_workers_ends_quietly(start, ending, status):
    jobs = "from hqc_qiskit.studies.parallel import run_tasks as r; list(r(abs, [1, 2], n_jobs=2))"
    process = start(f"print('working', flush=True); {jobs}; {ending}")
    assert outcome(process) == (status, "")
