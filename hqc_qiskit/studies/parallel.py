"""Running independent tasks in this process, in several, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from numbers import Integral
from typing import TypeVar

from ..maths.threads import ending_with_this_process

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_TIMEOUT_SECONDS = 10.0


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(task)`` for every task, in the order in which they finish.

    Each task must carry its own seed, and each result must say which task it belongs to.

    Parameters
    ----------
    function : callable
        Takes one task. It, the tasks and the results must pickle unless the run is serial.
    tasks : sequence
    n_jobs : int, optional
        Number of joblib processes; -1 uses every core. By default, tasks run in this process.
    scheduler : str, optional
        Address of a Dask scheduler. Its workers run the tasks, and `n_jobs` is not used.

    Examples
    --------
    >>> sorted(run_tasks(abs, [-2, 1]))
    [1, 2]
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of processes, or -1 for all; got {n_jobs!r}.")
    if scheduler is not None:
        return _run_on_cluster(function, tasks, scheduler)
    if n_jobs in (None, 1) or len(tasks) < 2:
        return (function(task) for task in tasks)

    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend()[0].supports_return_generator
    return_as = "generator_unordered" if streams else "list"
    parallel = Parallel(n_jobs=n_jobs, return_as=return_as, **ending_with_this_process())
    return iter(parallel(delayed(function)(task) for task in tasks))


def _run_on_cluster(
    function: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str
) -> Iterator[Result]:
    # joblib's Dask backend returns results only once all have finished.
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ValueError(
            "Running on a scheduler needs Dask: pip install 'hqc-qiskit[dask]'."
        ) from error

    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error

    with client:
        if not client.nthreads():
            warnings.warn(f"Waiting for a worker to join {scheduler}.", stacklevel=2)
        # Inside a partial, Dask does not mistake a task's tuples and lists for a graph.
        futures = [client.submit(partial(function, task), pure=False) for task in tasks]
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()
        except KilledWorker as error:
            raise ChildProcessError(
                f"Every worker of {scheduler} that took one of the tasks died. "
                "Check the workers' memory, and that they have hqc-qiskit installed."
            ) from error
        except CancelledError as error:
            raise ConnectionError(f"Lost the Dask scheduler at {scheduler}.") from error
