import math
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil
import pytest
from sklearn.naive_bayes import GaussianNB

from hqc_qiskit.studies import parallel
from hqc_qiskit.studies.paper import run_paper_benchmark
from hqc_qiskit.studies.parallel import run_tasks


@dataclass
class Fuse:
    """Kills the first process that lights it."""

    path: Path

    def light(self):
        try:
            self.path.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)


class WorkerKiller(GaussianNB):
    def __init__(self, fuse=None):
        super().__init__()
        self.fuse = fuse

    def fit(self, X, y):
        self.fuse.light()
        return super().fit(X, y)


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=50,
    ) as cluster:
        yield cluster.scheduler_address


def test_serial_tasks_run_only_as_their_results_are_taken():
    started = []
    results = run_tasks(started.append, [1, 2, 3])
    next(results)
    assert started == [1]


def test_joblib_uses_other_processes():
    results = dict(run_tasks(lambda task: (task, os.getpid()), range(4), n_jobs=2))
    assert sorted(results) == [0, 1, 2, 3]
    assert os.getpid() not in results.values()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_no_worker_outlives_a_killed_run():
    code = (
        "import time; from hqc_qiskit.studies.parallel import run_tasks\n"
        "for _ in run_tasks(time.sleep, [0, 600], n_jobs=2): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        patience = time.monotonic() + 30
        while (left := list(filter(is_alive, children))) and time.monotonic() < patience:
            time.sleep(0.1)
        for process in left:
            process.kill()
    assert len(children) >= 2
    assert left == []


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_bad_n_jobs(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        run_tasks(abs, [1], n_jobs=n_jobs)


def test_a_cluster_passes_tasks_unchanged_and_raises_their_errors(scheduler):
    tasks = [(abs, -1), (abs, -1), [1, 2, 3]]
    assert sorted(run_tasks(len, tasks, scheduler=scheduler)) == [2, 2, 3]
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        list(run_tasks(math.sqrt, [-1], scheduler=scheduler))


def test_a_killed_worker_does_not_change_the_experiment(scheduler, tmp_path):
    fuse = Fuse(tmp_path / "lit")
    options = {
        "datasets": ["moons", "gaussian"],
        "classifiers": ["HQC2", "ExtraTrees", "QNMC"],
        "extra_classifiers": {"killer": WorkerKiller(fuse)},
        "quick": True,
    }
    on_cluster = run_paper_benchmark(scheduler=scheduler, **options)
    assert fuse.path.exists()
    assert not on_cluster.unfinished
    assert on_cluster == run_paper_benchmark(**options)


def test_an_unreachable_scheduler(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="Cannot reach a Dask scheduler"):
            list(run_tasks(abs, [1], scheduler=address))


def test_without_dask_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"hqc-qiskit\[dask\]"):
        list(run_tasks(abs, [1], scheduler="unused"))


def test_a_backend_that_cannot_stream_its_results():
    with joblib.parallel_config("multiprocessing"):
        assert sorted(run_tasks(abs, [-2, 1, -3], n_jobs=2)) == [1, 2, 3]
