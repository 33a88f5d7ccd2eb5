"""Labelled data from a built-in name, a PMLB name or a file."""

from hqc_qiskit.studies.datasets.dataset import Dataset
from hqc_qiskit.studies.datasets.load import load_dataset

__all__ = ["Dataset", "load_dataset"]
