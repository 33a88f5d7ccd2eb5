import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

matplotlib.use("Agg")
# scikit-learn's array API support needs this before SciPy is first imported.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(scope="session")
def pmlb_dir():
    """A PMLB cache folder, named by HQC_QISKIT_TEST_DATA. Tests that need it skip without it."""
    folder = os.environ.get("HQC_QISKIT_TEST_DATA")
    if not folder:
        pytest.skip("HQC_QISKIT_TEST_DATA names no PMLB cache folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pmlb(pmlb_dir):
    def read(name):
        table = pd.read_csv(pmlb_dir / name / f"{name}.tsv.gz", sep="\t")
        return table.drop(columns="target").to_numpy(float), table["target"].to_numpy()

    return read
