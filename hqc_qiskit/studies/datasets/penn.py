"""The Penn Machine Learning Benchmarks (PMLB; Olson et al. 2017), through a cache folder."""

import gzip
import os
from pathlib import Path

import numpy as np

from ...atomic import atomic_path
from .cells import BROKEN_GZIP
from .dataset import Dataset, counted

# The paper's sets as they stood when it was written. PMLB has since replaced titanic.
PINNED_URL = (
    "https://raw.githubusercontent.com/EpistasisLab/pmlb/"
    "d8b0e551596bdb2d204e584df5c3c138e1757ed6/datasets/classification"
)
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


def cache_folder(data_dir: str | os.PathLike[str] | None) -> Path:
    """Return `data_dir`, or else HQC_QISKIT_DATA, or else a folder in the user's cache."""
    from platformdirs import user_cache_dir

    folder = data_dir or os.environ.get("HQC_QISKIT_DATA") or user_cache_dir("hqc-qiskit")
    return Path(folder).expanduser()


def pmlb_names(folder: Path) -> list[str]:
    """Return the names that are pinned, cached or in the index of the pmlb package."""
    from pmlb import dataset_names

    cached = [path.parent.name for path in folder.glob("*/*.tsv.gz")]
    return [*PINNED_SHA256, *cached, *dataset_names]


def is_pmlb_name(name: str, folder: Path) -> bool:
    """Say whether `name` can be loaded, without using the network."""
    return name in PINNED_SHA256 or name in pmlb_names(folder)


def load_pmlb(name: str, folder: Path) -> Dataset:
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
    import requests
    from pmlb.pmlb import GITHUB_URL
    from pooch import HTTPDownloader

    url = f"{PINNED_URL if name in PINNED_SHA256 else GITHUB_URL}/{name}/{path.name}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"{name} is not in the cache {path.parent.parent}, which cannot be written "
            f"({error.strerror}). Name another folder with --data-dir."
        ) from error

    failure = f"Cannot download {name} from {url}"
    advice = f"Try again, or save that file as {path}."
    with atomic_path(path) as scratch:
        try:
            HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, str(scratch), None)
        except requests.RequestException as error:
            raise ConnectionError(f"{failure}: {_cause_of(error)}. {advice}") from error
        if fault := _find_fault(name, scratch):
            raise OSError(f"{failure}: what arrived {fault}. {advice}")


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
