"""Times `hqc` 0.1.4 on the cases in one file. It runs in that package's own environment."""

import sys
import time

import numpy as np
from hqc import HQC

case = np.load(sys.argv[1])
X, y, X_test, n_copies = case["X"], case["y"], case["X_test"], int(case["n_copies"])
times = []
while sum(times) < 2 and len(times) < 25:
    start = time.perf_counter()
    model = HQC(n_copies=n_copies, encoding="stereo", class_wgt="equi").fit(X, y)
    proba = model.predict_proba(X_test)
    times.append(time.perf_counter() - start)
np.savez(sys.argv[2], seconds=min(times), proba=proba)
