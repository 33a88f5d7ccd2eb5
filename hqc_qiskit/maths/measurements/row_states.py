"""The two sums over rows that a trained measurement takes at every step."""

import numpy as np
from scipy.linalg import get_blas_funcs

from ..arrays import Array, beside, conj, on_host
from ..linalg import matmul, row_dots, to_host
from ..memory import row_blocks

# Blocks of this many numbers, and their products, stay in the processor's cache.
_CACHED_NUMBERS = 2**16
# With fewer rows in a block, BLAS spends its time reading the matrix.
_FEWEST_BLOCK_ROWS = 512


class RowStates:
    """States ρ_i = Σ x_j x_j†, over the rows x_j of `components` whose owner is i.

    The sums run in the precision of the blocks, and their results are always doubles.
    """

    def __init__(self, components: np.ndarray, owners: np.ndarray, n_states: int) -> None:
        self.components, self.owners, self.n_states = components, owners, n_states
        self.dimension = components.shape[1]
        self.dtype = np.result_type(components, np.float64)
        numbers = max(_CACHED_NUMBERS, _FEWEST_BLOCK_ROWS * self.dimension)
        self._blocks = [
            (rows, np.asfortranarray(components[rows]))
            for rows in row_blocks(len(components), self.dimension, numbers)
        ]
        update = "herk" if np.iscomplexobj(components) else "syrk"
        self._trmm, self._rank_update = get_blas_funcs(("trmm", update), (components,))

    def rough(self, basis: np.ndarray | None = None) -> "RowStates":
        """The states in single precision, which is twice as fast, and optionally in `basis`."""
        single = np.complex64 if np.iscomplexobj(self.components) else np.float32
        components = self.components.astype(single, order="F", copy=False)
        if basis is not None:
            gemm = get_blas_funcs("gemm", (components,))
            components = gemm(1.0, components, basis.conj().astype(single))
        return RowStates(components, self.owners, self.n_states)

    def expectations(self, observable: np.ndarray) -> np.ndarray:
        """tr(ρ_i A) for each state, from one triangle of the Hermitian A."""
        triangle = observable.T.astype(self.components.dtype, order="F")
        np.fill_diagonal(triangle, triangle.diagonal() / 2)
        halves = np.empty(len(self.owners))
        for rows, block in self._blocks:
            product = self._trmm(1.0, triangle, block, side=1)
            halves[rows] = np.einsum("ij,ij->i", product, block.conj()).real
        return 2 * np.bincount(self.owners, halves, self.n_states)

    def mixture(self, weights: np.ndarray) -> np.ndarray:
        """Σ weights[i] ρ_i, for weights of either sign."""
        signed = weights[self.owners]
        roots = np.sqrt(np.abs(signed)).astype(self.components.real.dtype)
        upper = np.zeros((self.dimension,) * 2, self.components.dtype, order="F")
        for rows, block in self._blocks:
            for sign in (1.0, -1.0):
                chosen = np.flatnonzero(sign * signed[rows] > 0)
                if len(chosen):
                    columns = block.T.take(chosen, axis=1)
                    columns *= roots[rows][chosen]
                    upper = self._rank_update(sign, columns.T, 1.0, upper, trans=2, overwrite_c=1)
        whole = np.add(upper.T, upper.conj(), dtype=self.dtype)
        np.fill_diagonal(whole, upper.diagonal().real)
        return whole


class DeviceRowStates(RowStates):
    """The same sums as one product each, and always in doubles: on a GPU, calls cost the time."""

    def __init__(self, components: Array, owners: np.ndarray, n_states: int) -> None:
        self.components, self.owners, self.n_states = components, owners, n_states
        self.dimension = components.shape[1]

    def rough(self, basis: Array = None) -> RowStates:
        if basis is None:
            return self
        return DeviceRowStates(matmul(self.components, conj(basis)), self.owners, self.n_states)

    def expectations(self, observable: Array) -> np.ndarray:
        forms = row_dots(matmul(self.components, observable.T), self.components)
        return np.bincount(self.owners, to_host(forms), self.n_states)

    def mixture(self, weights: np.ndarray) -> Array:
        weighted = self.components.T * beside(self.components, weights[self.owners])
        total = matmul(weighted, conj(self.components))
        return (total + conj(total).T) / 2


def row_states(components: Array, owners: np.ndarray, n_states: int) -> RowStates:
    return (RowStates if on_host(components) else DeviceRowStates)(components, owners, n_states)
