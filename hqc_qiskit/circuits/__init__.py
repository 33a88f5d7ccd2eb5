"""Layer 4, circuits and their simulation: the only code that imports Qiskit or Aer."""

import os

# The transpiler's threads do not survive a fork, and a child would wait for them for ever. This
# variable is how Qiskit tells its own worker processes to use one thread.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: os.environ.update(QISKIT_IN_PARALLEL="TRUE"))
