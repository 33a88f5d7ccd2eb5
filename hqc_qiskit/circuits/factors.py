"""A program's independent groups of qubits, each run in Aer by itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..maths.linalg import real_if_close
from ..maths.memory import memory_limit, require_memory
from ..progress import tracked
from .aer import Step, Template, job_blocks
from .devices.placement import Program

# For the forecast of a long job: what Aer takes for one gate on one stored amplitude.
_SECONDS_PER_AMPLITUDE = 3e-9


def _simulation_bytes(width: int, n_matrices: int) -> int:
    # The exponent is capped only so that the number stays quick to compute.
    return 16 * (n_matrices + 2) * 4 ** min(width, 10**5)


def most_qubits(n_matrices: int) -> int:
    """The most qubits whose density matrices fit in memory."""
    return ((memory_limit() // _simulation_bytes(0, n_matrices)).bit_length() - 1) // 2


def require_qubits(
    width: int, n_matrices: int, remedy: str = "Use fewer copies or features."
) -> None:
    """Refuse a simulation whose density matrices would not fit in memory."""
    job = f"Simulating {width:,} qubits with density matrices"
    require_memory(_simulation_bytes(width, n_matrices), job, remedy)


def aer_seconds(n_steps: int, width: int, method: str) -> float:
    """Roughly how long Aer takes for one row."""
    return _SECONDS_PER_AMPLITUDE * n_steps * (4.0 if method == "density_matrix" else 2.0) ** width


def independent_groups(program: Program) -> list[list[int]]:
    """The sets of qubits that no gate or channel of the preparation connects."""
    groups = DisjointSet(range(program.width))
    for step in program.preparation:
        for qubit in step.qubits[1:]:
            groups.merge(step.qubits[0], qubit)
    return sorted(sorted(group) for group in groups.subsets())


def choose_execution(execution: str, *, separate: bool) -> str:
    """`"factored"` where it is wanted and the registers are `separate`, and else `"joint"`."""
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
    """Runs groups of a program's qubits apart, and each distinct group only once.

    Each group comes with the qubits of it to keep, lowest bit first. Aer's statevector `method`
    gives the same states faster, but only without noise. With `as_vectors` it returns them as
    such, which needs each group kept whole and in order.
    """

    def __init__(
        self,
        program: Program,
        groups: Sequence[tuple[list[int], list[int]]],
        method: str,
        *,
        as_vectors: bool = False,
    ) -> None:
        # Fusing gates anew for every row costs more than it saves.
        self._options: dict[str, Any] = program.options | {"method": method, "fusion_enable": False}
        self._templates: dict[tuple[object, ...], Template] = {}
        self._keys = []
        self._seconds = 0.0
        for group, kept in groups:
            own = [
                Step(operation, tuple(map(group.index, qubits)))
                for operation, qubits in program.preparation
                if qubits[0] in group
            ]
            saved = [group.index(qubit) for qubit in kept]
            key = (*saved, *map(_fingerprint, own))
            if key not in self._templates:
                self._templates[key] = template = Template(own, len(group))
                if as_vectors:
                    template.circuit.save_statevector(label="state")
                else:
                    require_qubits(len(group), 1)
                    template.circuit.save_density_matrix(saved, label="state")
                self._seconds += aer_seconds(len(own), len(group), method)
            self._keys.append(key)
        self._saved_numbers = sum((2 if as_vectors else 4) ** len(kept) for _, kept in groups)

    def _run(self, template: Template, angles: np.ndarray) -> np.ndarray:
        results = template.run(angles, **self._options)
        return real_if_close(np.array([data.state.data for data in results]))

    def blocks(self, angles: np.ndarray) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Blocks of rows, and each group's states in Kronecker order, the last group first."""
        jobs = job_blocks(len(angles), self._saved_numbers)
        forecast = len(angles) * self._seconds
        for rows in tracked("Preparing rows in Aer", jobs, len(angles), forecast=forecast):
            states = {
                key: self._run(template, angles[rows]) for key, template in self._templates.items()
            }
            yield rows, tuple(states[key] for key in reversed(self._keys))
