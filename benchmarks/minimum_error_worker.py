"""Times toqito's semidefinite program on the case in one file. It runs in toqito's environment."""

import sys
import timeit

import numpy as np
from toqito.state_opt import state_distinguishability

states = list(np.load(sys.argv[1])["states"])
found = []
times = timeit.repeat(lambda: found.append(state_distinguishability(states)[0]), number=1, repeat=3)
np.savez(sys.argv[2], seconds=min(times), success=found[-1])
