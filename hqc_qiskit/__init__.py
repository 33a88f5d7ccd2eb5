"""The Helstrom Quantum Centroid classifier: exact, and simulated on Qiskit Aer."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that the exact
# classifier never pays for Qiskit or Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
