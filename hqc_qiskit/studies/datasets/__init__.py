"""Labelled data from a built-in name, a PMLB name or a file."""

from .load import Dataset, load_dataset

__all__ = ["Dataset", "load_dataset"]
