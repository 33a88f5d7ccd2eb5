"""Sparse input, which is made dense a block of rows at a time."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..maths.memory import require_memory


class SparseRows:
    """Stands in for an array of rows. Whatever is taken from it is dense."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self._matrix = csr_array(matrix)
        self.shape = self._matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        part = self._matrix[rows]
        require_memory(
            24 * part.shape[0] * part.shape[1],
            f"Making {part.shape[0]:,} sparse rows of {part.shape[1]:,} features dense",
            "Reduce the features first, as with TruncatedSVD.",
        )
        return part.toarray()

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        return self[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)
