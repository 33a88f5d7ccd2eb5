"""The exact classifier on a GPU: `python -m benchmarks.gpu torch`, or `cupy`.

Times are for rows that already lie on the device, and include scaling and encoding.
"""

import argparse
import os
from importlib import import_module

from .pages import markdown

# The measurement, the training rows, features and copies, and the rows to predict.
CASES = [
    ("pretty-good", 5000, 20, 8, 1250),
    ("pretty-good", 10_000, 20, 8, 2500),
    ("pretty-good", 30_000, 20, 8, 7500),
    ("helstrom", 1_000_000, 8, 5, 0),
    ("margin", 5000, 8, 3, 1250),
]
# Above this many rows times dimensions, the comparison with NumPy would take minutes.
_MOST_FOR_NUMPY = 5000**2


def _measure(send, measurement, size, features, n, n_test) -> dict:
    import numpy as np
    from sklearn import config_context

    import hqc_qiskit as hq
    from hqc_qiskit.maths.linalg import to_host

    from .common import best_time, gaussian_classes, seconds

    model = hq.HelstromClassifier(n, measurement=measurement)
    # Reading at least one prediction back makes the clock wait for the device.
    X, y = gaussian_classes(size + max(n_test, 1), features)
    here = X[:size], y[:size], X[size:]
    there, results = [send(array) for array in here], []

    def work(X, y, rows):
        results.append(to_host(model.fit(X, y).predict_proba(rows)))

    row = {"measurement": measurement, "data": f"{size:,} × {features}", "copies": n}
    with config_context(array_api_dispatch=True):
        work(*there)
        row["on the device"] = seconds(best_time(lambda: work(*there), budget=2))
    if size * model.rank_ <= _MOST_FOR_NUMPY:
        row["NumPy"] = seconds(best_time(lambda: work(*here)))
        row["probability difference"] = f"{np.abs(results[0] - results[-1]).max():.0e}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("library", choices=["torch", "cupy"])
    parser.add_argument("--device", default="cuda", help="for PyTorch (default: %(default)s)")
    parser.add_argument("--shrink", type=int, default=1, help="divide all row counts by this")
    args = parser.parse_args()
    # scikit-learn needs this before SciPy is first imported.
    os.environ["SCIPY_ARRAY_API"] = "1"
    xp = import_module(args.library)
    place = {"device": args.device} if args.library == "torch" else {}
    rows = [
        _measure(
            lambda a: xp.asarray(a, **place), kind, size // args.shrink, d, n, t // args.shrink
        )
        for kind, size, d, n, t in CASES
    ]
    print(markdown(rows))


if __name__ == "__main__":
    main()
