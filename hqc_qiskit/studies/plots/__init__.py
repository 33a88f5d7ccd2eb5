"""Displays in scikit-learn's style: each holds its data, and draws on the caller's axes."""
