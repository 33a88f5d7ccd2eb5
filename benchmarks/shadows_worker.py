"""Times PennyLane's `ClassicalShadow.expval`. It runs in that package's own environment."""

import sys
import time

import numpy as np
import pennylane as qp

case = np.load(sys.argv[1])
recipes, bits = case["recipes"], case["bits"]
words = [{int(factor[1:]): factor[0] for factor in name.split()} for name in case["names"]]
observables = [qp.pauli.PauliWord(word).operation() for word in words]
times = []
while sum(times) < 2 and len(times) < 25:
    start = time.perf_counter()
    values = [
        qp.ClassicalShadow(*row).expval(observables) for row in zip(bits, recipes, strict=True)
    ]
    times.append(time.perf_counter() - start)
# For each string, its matching snapshots over their expected number.
matches = [
    (recipes[:, :, list(word)] == ["XYZ".index(p) for p in word.values()]).all(axis=2).mean(axis=1)
    * 3 ** len(word)
    for word in words
]
np.savez(sys.argv[2], seconds=min(times), values=values, matches=np.transpose(matches))
