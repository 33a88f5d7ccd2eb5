"""A device's qubits, gates and noise, and circuits placed on it."""
