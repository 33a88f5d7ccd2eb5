"""Refusing a task that is too large before any of it runs, with the sizes that would fit."""

from collections.abc import Callable
from itertools import count, takewhile

from ...maths.bases.symmetric import SymmetricBasis
from ...maths.bases.symmetric_power import MOST_DIMENSIONS
from ...maths.centroids.solvers import Solver
from ...maths.centroids.tomography import tomography_bytes
from ...maths.memory import format_count, memory_limit, require_memory
from ..factors import most_qubits, require_qubits
from ..runners import GateRunner, MatrixRunner, Runner
from ..synthesis import SYNTHESES
from .records import Task

_NOISELESS = "Device(..., noisy_stages=['training', 'preparation'])"


def _copies_that_fit(fits: Callable[[int], bool]) -> str:
    most = len(list(takewhile(fits, count(1))))
    if not most:
        return "Not even one copy fits: reduce the features, as with n_components."
    return f"At most {most} {'copy fits' if most == 1 else 'copies fit'}."


def _joinable(levels: int, n_copies: int) -> bool:
    return n_copies == 1 or SymmetricBasis(levels, n_copies).size <= MOST_DIMENSIONS


def _require_all_qubits(task: Task, other_way: str) -> None:
    register, most = task.registers.preparation.n_qubits, most_qubits(2 * task.n_classes)
    remedy = f"{_copies_that_fit(lambda n: n * register <= most)} {other_way}"
    require_qubits(task.registers.width, 2 * task.n_classes, remedy)


def require_room(task: Task, runner: type[Runner]) -> None:
    """Raise if any step of fitting or predicting is past its limit."""
    registers, levels = task.registers, task.registers.preparation.levels
    if runner is GateRunner:
        if not registers.has_noise_in("measurement", "readout"):
            other_way = "With synthesis='auto' and no max_gates, the measurement needs no gates."
        elif _joinable(levels, registers.n_copies):
            other_way = f"A noiseless measurement fits: {_NOISELESS}."
        else:
            other_way = "Without a device, or with noisy_stages=[], any number does."
        _require_all_qubits(task, other_way)
    if task.execution == "joint" and not runner.sends_jobs:
        _require_all_qubits(task, "Use execution='auto'.")
    if task.fit_shots and not task.kind.needs_rows:
        register = registers.preparation.n_qubits
        fitting = _copies_that_fit(
            lambda n: tomography_bytes(n * register, task.n_classes) <= memory_limit()
        )
        require_memory(
            tomography_bytes(registers.width, task.n_classes),
            f"Tomography of {registers.width:,} qubits",
            f"{fitting} With fit_shots=None, training needs no tomography.",
        )
    if task.is_mixed:
        _require_all_qubits(task, "Mixed states have no smaller space than that of all qubits.")
    if runner is not MatrixRunner:
        if task.max_gates is None:
            SYNTHESES[task.synthesis].require(registers.symmetric_basis)
    elif task.is_mixed:
        return
    elif registers.has_noise_in("training", "preparation"):
        if not _joinable(levels, registers.n_copies):
            raise ValueError(
                f"{registers.n_copies:,} noisy copies take "
                f"{format_count(registers.symmetric_basis.size)} symmetric dimensions, and the "
                f"limit is {MOST_DIMENSIONS:,}. {_copies_that_fit(lambda n: _joinable(levels, n))} "
                "Without a device, or with noisy_stages=[], any number does."
            )
    elif task.kind.form != "kernel":
        solver = Solver(registers.n_copies, form=task.kind.form)
        solver.choose(len(task.inputs), levels, task.n_classes)
