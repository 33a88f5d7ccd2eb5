"""Layer 5, the mathematics: encodings, coordinates and measurements, on NumPy and SciPy."""
