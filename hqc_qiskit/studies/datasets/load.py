"""Deciding what a data argument names."""

import os
from difflib import get_close_matches
from pathlib import Path

from .builtin import BUILTIN_NAMES, load_builtin
from .dataset import Dataset
from .files import load_file
from .penn import cache_folder, is_pmlb_name, load_pmlb, pmlb_names
from .table import folded


def load_dataset(
    source: str | os.PathLike[str],
    *,
    target: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Load a classification data set.

    Parameters
    ----------
    source : str or path
        A built-in name ("breast_cancer", "iris", "wine", "digits", "moons" or "gaussian"), the
        name of a set in the Penn Machine Learning Benchmarks (PMLB), or a file: delimited text,
        which may be gzipped, or a workbook.
    target : str, optional
        The file's label column. By default it is the one named "target", "class" or "label", or
        else a last column named "y", or else the only column of text.
    data_dir : str or path, optional
        The cache folder for PMLB. By default, the ``HQC_QISKIT_DATA`` environment variable, or
        else a folder in the user's cache.

    Returns
    -------
    Dataset
        Its ``notes`` list everything that was skipped, merged or retyped.

    Raises
    ------
    ValueError, OSError
        With one line that names the cause and the way forward.

    Examples
    --------
    >>> print(load_dataset("breast_cancer").describe())
    breast_cancer: 569 rows, 30 features, 2 classes in 'target' ('benign': 357, 'malignant': 212)
    """
    if not isinstance(source, str) or _names_file(source):
        return load_file(Path(source).expanduser(), target)

    folder = cache_folder(data_dir)
    if source not in BUILTIN_NAMES and not is_pmlb_name(source, folder):
        raise ValueError(_unknown_name_message(source, folder))
    if target is not None and folded(target) != "target":
        raise ValueError(
            f"The labels of {source} are fixed, so {target!r} cannot be its target. "
            "Leave out --target, which is for files."
        )
    return load_builtin(source) if source in BUILTIN_NAMES else load_pmlb(source, folder)


def _names_file(source: str) -> bool:
    if source in BUILTIN_NAMES:
        return False
    return any(mark in source for mark in "./\\") or Path(source).is_file()


def _unknown_name_message(source: str, folder: Path) -> str:
    names = {name.casefold(): name for name in (*pmlb_names(folder), *BUILTIN_NAMES)}
    near = [names[match] for match in get_close_matches(source.casefold(), names)]
    advice = (
        f"Did you mean {' or '.join(near)}?"
        if near
        else f"The built-in names are {', '.join(BUILTIN_NAMES)}."
    )
    return f"{source!r} is not a file, a built-in data set or a PMLB name. {advice}"
