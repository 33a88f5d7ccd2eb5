"""Layer 4, circuits and their simulation: the only code that imports Qiskit or Aer."""
