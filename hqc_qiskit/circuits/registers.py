"""The registers' density matrices, from Aer's density-matrix method."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..maths.linalg import real_if_close
from ..maths.memory import require_memory
from .aer import Step, Template, job_blocks
from .devices.placement import Program


def require_qubits(width: int, n_matrices: int) -> None:
    """Refuse a simulation whose density matrices would not fit in memory."""
    require_memory(
        16 * (n_matrices + 2) * 4 ** min(width, 10**5),
        f"Simulating {width:,} qubits with density matrices",
        "Use fewer copies or features, or the exact HelstromClassifier, which has no such limit.",
    )


def independent_groups(program: Program) -> list[list[int]]:
    """The sets of qubits that no gate or channel of the preparation connects."""
    groups = DisjointSet(range(program.width))
    for step in program.preparation:
        for qubit in step.qubits[1:]:
            groups.merge(step.qubits[0], qubit)
    return sorted(sorted(group) for group in groups.subsets())


def choose_execution(program: Program, n_copies: int, execution: str) -> str:
    """`"factored"` where it is wanted and equals the joint run, and else `"joint"`."""
    driven = {step.qubits[0] for step in program.preparation if step.operation.is_parameterized()}
    separate = sum(not driven.isdisjoint(g) for g in independent_groups(program)) == n_copies
    if execution == "factored" and not separate:
        raise ValueError(
            "execution='factored' is not valid on this device: routing couples the registers "
            "before the measurement. Use 'auto' or 'joint'."
        )
    return "factored" if separate and execution != "joint" else "joint"


def _fingerprint(step: Step) -> tuple[object, ...]:
    values = [p.tobytes() if isinstance(p, np.ndarray) else str(p) for p in step.operation.params]
    return step.operation.name, step.qubits, *values


class Factors:
    """Runs groups of qubits apart, and each distinct group only once.

    Each group comes with the qubits of it to keep, lowest bit first. Aer's statevector `method`
    gives the same matrices faster, but only without noise.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        groups: Sequence[tuple[list[int], list[int]]],
        method: str = "density_matrix",
    ) -> None:
        self._method = method
        self._templates: dict[tuple[object, ...], Template] = {}
        self._keys = []
        for group, kept in groups:
            own = [
                Step(operation, tuple(map(group.index, qubits)))
                for operation, qubits in steps
                if qubits[0] in group
            ]
            saved = [group.index(qubit) for qubit in kept]
            key = (*saved, *map(_fingerprint, own))
            if key not in self._templates:
                require_qubits(len(group), 1)
                self._templates[key] = Template(own, len(group))
                self._templates[key].circuit.save_density_matrix(saved)
            self._keys.append(key)
        self._saved_numbers = sum(4 ** len(kept) for _, kept in groups)

    def _run(self, template: Template, angles: np.ndarray) -> np.ndarray:
        # Fusing gates anew for every row costs more than it saves.
        results = template.run(angles, method=self._method, fusion_enable=False)
        return real_if_close(np.array([data.density_matrix.data for data in results]))

    def blocks(self, angles: np.ndarray) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Blocks of rows, and each group's matrices in Kronecker order, the last group first."""
        for rows in job_blocks(len(angles), self._saved_numbers):
            matrices = {
                key: self._run(template, angles[rows]) for key, template in self._templates.items()
            }
            yield rows, [matrices[key] for key in reversed(self._keys)]
