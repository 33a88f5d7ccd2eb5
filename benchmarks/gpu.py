"""The exact classifier on a GPU against NumPy: `python -m benchmarks.gpu torch cupy`.

Times are for rows that already lie on the GPU, and include scaling and encoding.
"""

import argparse
import os
from functools import partial
from importlib import import_module

from .pages import markdown

# The measurement, the training rows, features and copies. A quarter as many rows are predicted.
CASES = [
    ("pretty-good", 5000, 20, 8),
    ("pretty-good", 10_000, 20, 8),
    ("pretty-good", 30_000, 20, 8),
    ("helstrom", 10_000, 20, 8),
    ("helstrom", 1_000_000, 8, 5),
    ("ridge", 10_000, 20, 8),
    ("margin", 5000, 8, 3),
    ("margin", 20_000, 8, 5),
]
# Above this many dimensions, NumPy would take minutes.
_MOST_FOR_NUMPY = 10_000


def _measure(senders, measurement, size, features, n) -> dict:
    import numpy as np
    from sklearn import config_context

    import hqc_qiskit as hq
    from hqc_qiskit.maths.linalg import to_host

    from .common import best_time, gaussian_classes, ratio, seconds

    X, y = gaussian_classes(size * 5 // 4, features)

    def work(train, labels, rows):
        model = hq.HelstromClassifier(n, measurement=measurement).fit(train, labels)
        # Reading the predictions back makes the clock wait for the GPU.
        return to_host(model.predict_proba(rows)), model.rank_

    here, times, found = (X[:size], y[:size], X[size:]), {}, []
    with config_context(array_api_dispatch=True):
        for name, send in senders.items():
            there = partial(work, *map(send, here))
            # The first call also loads and compiles the library's kernels.
            proba, rank = there()
            times[name] = best_time(there)
            found.append(proba)
    row = {"measurement": measurement, "data": f"{size:,} × {features}", "copies": n}
    row |= {name: seconds(time) for name, time in times.items()}
    if rank <= _MOST_FOR_NUMPY:
        plain = best_time(lambda: found.append(work(*here)[0]))
        row["NumPy"] = seconds(plain)
        row["speed-up"] = " and ".join(ratio(plain / time) for time in times.values())
    if len(found) > 1:
        row["probability difference"] = f"{np.ptp(found, axis=0).max():.0e}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("libraries", nargs="+", choices=["torch", "cupy"])
    parser.add_argument("--device", default="cuda", help="for PyTorch (default: %(default)s)")
    parser.add_argument("--shrink", type=int, default=1, help="divide all row counts by this")
    args = parser.parse_args()
    # scikit-learn needs this before SciPy is first imported.
    os.environ["SCIPY_ARRAY_API"] = "1"
    places = {"torch": {"device": args.device}, "cupy": {}}
    senders = {lib: partial(import_module(lib).asarray, **places[lib]) for lib in args.libraries}
    print(markdown([_measure(senders, m, size // args.shrink, d, n) for m, size, d, n in CASES]))


if __name__ == "__main__":
    main()
