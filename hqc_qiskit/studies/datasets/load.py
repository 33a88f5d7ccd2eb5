"""Data sets, and where they come from: a file, scikit-learn, or PMLB (Olson et al. 2017)."""

import gzip
import os
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from http import HTTPStatus
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .features import LABEL_NAMES, parse_features, parse_labels, split_columns
from .formats import BROKEN_GZIP, read_table
from .tables import DROP, TARGET, counted, folded, listed

BUNDLED_NAMES = ("breast_cancer", "iris", "wine", "digits")
STAND_IN_NAMES = ("moons", "gaussian")
BUILTIN_NAMES = BUNDLED_NAMES + STAND_IN_NAMES
_STAND_IN_ROWS = 200

# PMLB's files are in Git LFS, which only this form of address resolves.
URL = "https://github.com/EpistasisLab/pmlb/raw/{revision}/datasets/"
# This tag has every set in the index of the pmlb package. Later, some were renamed or replaced.
TAG = "v1.0.1.post3"
# The classification sets that were added after the tag, and are on the branch master only.
NEWER_NAMES = (
    "auto_insurance_symboling",
    "breast_cancer_wisconsin_diagnostic",
    "breast_cancer_wisconsin_original",
    "congressional_voting_records",
    "contraceptive_method",
    "credit_approval_australia",
    "credit_approval_germany",
    "heart_disease_cleveland",
    "heart_disease_hungarian",
    "heart_disease_va_long_beach",
    "heart_disease_zurich",
    "horse_colic_lesion_type",
    "horse_colic_outcome",
    "horse_colic_surgery",
)
# The paper's sets as they stood when it was written.
PINNED_SHA256 = {
    "banana": "f3ade821f9a0caebdd8b244319e66932c4b453ade027f42f86ed8ea1a50251ba",
    "prnn_synth": "6f1e38ad833f935f34dea145a8a8c3932f0ea3e56e38305b09f064f7e68d0ab4",
    "analcatdata_aids": "2728c6f2cf59422eb481b1533ae3a687708ab1e007df1730152fdbe6c12d25b9",
    "haberman": "2f44ac12e09d2fd09d9ac70231cecbfbc333356339dec0509ad1ed96e36e94c0",
    "lupus": "c63ca81bc3e1e96b92fc2235f69d7653827c969130cf705167ae499345d55592",
    "titanic": "491d45db3eb8ce30a838207b4f3eca02267c8a603c56358b7ff8babde9c40c0f",
    "analcatdata_boxing1": "e720b93de914eddb9227dff10d63dad0b189a9f7127c16e84d78f9aaf68a4a59",
    "analcatdata_asbestos": "98a58031549faf1a8d47462b7bcc5e20d60276317763a85857083c26c8b97934",
    "appendicitis": "47c92e5d64f038751dc26c7c33b3ecb24d031b1c4ce304b7aad4097b3dd0bd31",
    "analcatdata_boxing2": "45b06a3b07f45e5aa49f13f030860b245507ba94185219571ceb314fbdd87c2f",
    "Hill_Valley_with_noise": "519d15a29a75c6449b8492b38f7f626865da61a392c1b69a1aa51ce2cf5a802a",
    "Hill_Valley_without_noise": "c3fd942d6e092d477236c2fd28f5277030a248ded8b1be1b42f999305dd48be7",
}
TIMEOUT_SECONDS = 20.0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Numeric features and class labels, with an account of how they were read.

    Attributes
    ----------
    name : str
    X : ndarray of shape (n_rows, n_features)
        Finite float64 values.
    y : ndarray of shape (n_rows,)
        Integers if every label is a whole number, and otherwise text.
    feature_names : tuple of str
    target_name : str
    notes : tuple of str
        One sentence for everything that was skipped, merged or retyped.
    """

    name: str
    X: NDArray[np.float64]
    y: np.ndarray
    feature_names: tuple[str, ...]
    target_name: str
    notes: tuple[str, ...] = ()

    def describe(self) -> str:
        """Return one line of plain text with the rows, features and classes."""
        labels, counts = np.unique(self.y, return_counts=True)
        sizes = [f"{label!r}: {n:,}" for label, n in zip(labels.tolist(), counts, strict=True)]
        return (
            f"{self.name}: {counted(len(self.y), 'row')}, {counted(self.X.shape[1], 'feature')}, "
            f"{len(labels)} classes in {self.target_name!r} ({listed(sizes)})"
        )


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
        a workbook, ARFF, KEEL, LIBSVM or Parquet, which may be gzipped.
    target : str or int, optional
        The file's label column: its name, or its number counted from 1. By default it is the one
        named "target", "class" or "label", or a last column named "y", or else an ARFF file's
        last attribute, or else the one column that looks like labels. If there is doubt, the
        error lists the likely columns.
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
    if not isinstance(source, str) or (
        source not in BUILTIN_NAMES and (set(source) & set("./\\") or Path(source).is_file())
    ):
        path = Path(source).expanduser()
        try:
            return _load_file(path, target, dropped)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    folder = _cache_folder(data_dir)
    if source not in (*BUILTIN_NAMES, *PINNED_SHA256) and source not in _pmlb_names(folder):
        raise ValueError(_unknown_name_message(source, folder))
    if dropped or (target is not None and target.strip().casefold() != "target"):
        raise ValueError(
            f"The columns of {source} are fixed. "
            f"Leave out {DROP if dropped else TARGET}, which is for files."
        )
    return _load_builtin(source) if source in BUILTIN_NAMES else _load_pmlb(source, folder)


def _unknown_name_message(source: str, folder: Path) -> str:
    names = {name.casefold(): name for name in (*_pmlb_names(folder), *BUILTIN_NAMES)}
    near = [names[match] for match in get_close_matches(source.casefold(), names)]
    advice = (
        f"Did you mean {' or '.join(near)}?"
        if near
        else f"The built-in names are {', '.join(BUILTIN_NAMES)}."
    )
    return f"{source!r} is not a file, a built-in data set or a PMLB name. {advice}"


def _load_file(path: Path, target: str | None, drop: list[str]) -> Dataset:
    notes: list[str] = []
    table = read_table(path, LABEL_NAMES | {"y"} if target is None else {folded(target)}, notes)
    labels, *features = split_columns(table, target, drop, notes)
    y = parse_labels(labels, notes)
    X, names = parse_features(features, table.expects_points, notes)
    return Dataset(path.name, X, y, names, labels.name, tuple(notes))


def _load_builtin(name: str) -> Dataset:
    """Return a set that ships with scikit-learn, or a stand-in for one of the paper's."""
    from sklearn import datasets

    if name in BUNDLED_NAMES:
        bunch = getattr(datasets, f"load_{name}")()
        X = np.asarray(bunch.data, dtype=np.float64)
        labels = np.asarray(bunch.target_names)[bunch.target]
        return Dataset(name, X, labels, tuple(map(str, bunch.feature_names)), "target")

    if name == "moons":
        X, y = datasets.make_moons(_STAND_IN_ROWS, noise=0.2, random_state=0)
    else:
        X, y = datasets.make_blobs(
            _STAND_IN_ROWS, centers=[(0, 0), (2, 2)], cluster_std=[1.0, 1.5], random_state=0
        )
    note = "Generated with a fixed seed, as a stand-in: the paper gives no recipe for this set."
    return Dataset(name, X, y, ("x1", "x2"), "target", (note,))


def _cache_folder(data_dir: str | os.PathLike[str] | None) -> Path:
    """Return `data_dir`, or else HQC_QISKIT_DATA, or else a folder in the user's cache."""
    from platformdirs import user_cache_dir

    folder = data_dir or os.environ.get("HQC_QISKIT_DATA") or user_cache_dir("hqc-qiskit")
    return Path(folder).expanduser()


def _pmlb_names(folder: Path) -> list[str]:
    """Return the names that are cached, newer than the tag, or in the index of the pmlb package."""
    from pmlb import dataset_names

    cached = [path.parent.name for path in folder.glob("*/*.tsv.gz")]
    return [*cached, *NEWER_NAMES, *dataset_names]


def _load_pmlb(name: str, folder: Path) -> Dataset:
    """Return a PMLB set from the cache, downloading it first if it is not there."""
    from pmlb import fetch_data

    path = folder / name / f"{name}.tsv.gz"
    advice = "Delete it to download it again, or name another folder with --data-dir."
    if not path.exists():
        _download(name, path)
    elif fault := _find_fault(name, path):
        raise OSError(f"The cached file {path} {fault}. {advice}")

    try:
        whole = fetch_data(name, local_cache_dir=str(folder), dropna=False)
        complete = whole.dropna()
        labels = complete["target"].to_numpy(np.float64)
        features = complete.drop(columns="target")
        X = features.to_numpy(np.float64, copy=True)
    except (KeyError, ValueError) as error:
        raise OSError(
            f"The cached file {path} is not a table of numbers with a 'target' column. {advice}"
        ) from error

    if np.any(labels != np.round(labels)):
        raise ValueError(
            f"PMLB's {name} has a continuous target. Choose one of its classification sets."
        )
    if len(np.unique(labels)) < 2:
        raise ValueError(
            f"Without its incomplete rows, PMLB's {name} has no two classes. Name the file {path} "
            f"instead, and leave out the incomplete columns with {DROP}."
        )
    dropped = len(whole) - len(complete)
    notes = (f"Skipped {counted(dropped, 'row')} with missing values.",) if dropped else ()
    return Dataset(name, X, labels.astype(np.int64), tuple(features.columns), "target", notes)


def _find_fault(name: str, path: Path) -> str | None:
    from pooch import file_hash

    try:
        content = gzip.decompress(path.read_bytes())
    except BROKEN_GZIP:
        content = b""
    if not content:
        return "is cut off or is not a gzip file"
    if name in PINNED_SHA256 and file_hash(str(path)) != PINNED_SHA256[name]:
        return "has another SHA-256 hash than the version that the paper used"
    return None


def _download(name: str, path: Path) -> None:
    # pmlb's own download has no timeout, hides the HTTP status and can leave half a file.
    import pooch
    import requests

    def checked_download(url: str, scratch: str, cache: pooch.Pooch) -> None:
        failure = f"Cannot download {name} from {url}"
        advice = f"Try again, or save that file as {path}."
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, scratch, cache)
        except requests.RequestException as error:
            if error.response is not None and error.response.status_code == HTTPStatus.NOT_FOUND:
                advice = f"PMLB has moved or removed it. If you have a copy, save it as {path}."
            raise ConnectionError(f"{failure}: {_cause_of(error)}. {advice}") from error
        # Most sets have no hash for pooch to check, and a sign-in page must not enter the cache.
        if fault := _find_fault(name, Path(scratch)):
            raise ConnectionError(f"{failure}: what arrived {fault}. {advice}")

    folder, file = path.parent.parent, f"{name}/{path.name}"
    url = URL.format(revision="master" if name in NEWER_NAMES else TAG)
    try:
        pooch.Pooch(folder, url, {file: None}).fetch(file, downloader=checked_download)
    except ConnectionError:
        raise
    except OSError as error:
        raise OSError(
            f"{name} is not in the cache {folder}, which cannot be written "
            f"({error.strerror or 'no permission'}). Name another folder with --data-dir."
        ) from error


def _cause_of(error: Exception) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return f"the server answered HTTP {error.response.status_code} {error.response.reason}"
    # A stall in the middle of the body comes as a ConnectionError.
    if isinstance(error, exceptions.Timeout) or "timed out" in str(error):
        return f"the server was silent for {TIMEOUT_SECONDS:g} seconds"
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "the transfer was cut off"
    if isinstance(error, exceptions.SSLError):
        return "the secure connection failed"
    if isinstance(error, exceptions.ConnectionError):
        return "there is no network connection to the server"
    return str(error)
