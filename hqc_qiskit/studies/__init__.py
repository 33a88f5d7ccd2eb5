"""Layer 2, studies and plots: cross-check, shot sweeps, the paper's experiment, data sets."""
