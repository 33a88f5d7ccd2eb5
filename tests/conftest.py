import os
from pathlib import Path

import pytest

# These are read when the libraries are first imported. scikit-learn's array API needs the first.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"
if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers whose threads fight for the cores take twice as long.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def pmlb_dir():
    """A PMLB cache folder, named by HQC_QISKIT_TEST_DATA. Tests that need it skip without it."""
    folder = os.environ.get("HQC_QISKIT_TEST_DATA")
    if not folder:
        pytest.skip("HQC_QISKIT_TEST_DATA names no PMLB cache folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pmlb(pmlb_dir):
    import pandas as pd

    def read(name):
        table = pd.read_csv(pmlb_dir / name / f"{name}.tsv.gz", sep="\t")
        return table.drop(columns="target").to_numpy(float), table["target"].to_numpy()

    return read
