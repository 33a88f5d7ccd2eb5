"""Deciding what a data argument names."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from .builtin import BUILTIN_NAMES, load_builtin
from .dataset import DROP, TARGET, Dataset
from .penn import cache_folder, is_pmlb_name, load_pmlb, pmlb_names


def load_dataset(
    source: str | os.PathLike[str],
    *,
    target: str | int | None = None,
    drop: Iterable[str | int] | str | int | None = None,
    data_dir: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Load a classification data set.

    Parameters
    ----------
    source : str or path
        A built-in name ("breast_cancer", "iris", "wine", "digits", "moons" or "gaussian"), the
        name of a set in the Penn Machine Learning Benchmarks (PMLB), or a file: delimited text,
        ARFF or a workbook, which may be gzipped.
    target : str or int, optional
        The file's label column: its name, or its number counted from 1. By default it is the one
        named "target", "class" or "label", or a last column named "y", or else the one column
        that looks like labels. If there is doubt, the error lists the likely columns.
    drop : list of str or int, optional
        Columns of the file to leave out, by name or by number.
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
    target = None if target is None else str(target)
    drop = [] if drop is None else drop
    dropped = list(map(str, [drop] if isinstance(drop, str | int) else drop))
    if not isinstance(source, str) or _names_file(source):
        from .files import load_file

        path = Path(source).expanduser()
        try:
            return load_file(path, target, dropped)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    folder = cache_folder(data_dir)
    if source not in BUILTIN_NAMES and not is_pmlb_name(source, folder):
        raise ValueError(_unknown_name_message(source, folder))
    if dropped or (target is not None and target.strip().casefold() != "target"):
        raise ValueError(
            f"The columns of {source} are fixed. "
            f"Leave out {DROP if dropped else TARGET}, which is for files."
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
