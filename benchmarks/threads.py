"""How the time of a fit falls with the number of threads."""

import os

from threadpoolctl import threadpool_limits

import hqc_qiskit as hq

from .common import best_time, gaussian_classes, seconds

# The solver, the measurement, and the rows, features and copies.
CASES = [
    ("symmetric", "helstrom", 1_000_000, 8, 3),
    ("symmetric", "helstrom", 200_000, 8, 5),
    ("gram", "helstrom", 2500, 20, 8),
    ("gram", "pretty-good", 2500, 20, 8),
]


def run() -> list[dict]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    rows = []
    for solver, measurement, size, features, n in CASES:
        X, y = gaussian_classes(size, features)
        model, times = hq.HelstromClassifier(n, solver=solver, measurement=measurement), {}
        for count in (2**power for power in range(cores.bit_length())):
            with threadpool_limits(count):
                times[count] = best_time(lambda m=model, X=X, y=y: m.fit(X, y))
        rows.append(
            {"solver": solver, "measurement": measurement, "data": f"{size:,} × {features}"}
            | {"copies": n, "1 thread": seconds(times[1])}
            | {
                f"{count} threads": f"{seconds(took)} ({times[1] / took:.1f}x)"
                for count, took in times.items()
                if count > 1
            }
        )
    return rows
