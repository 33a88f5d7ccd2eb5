"""Labelled data from a built-in name, a PMLB name or a file."""

from .dataset import Dataset
from .load import load_dataset

__all__ = ["Dataset", "load_dataset"]
