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


def _way_without_gates(task: Task) -> str:
    registers, ways = task.registers, []
    if not _joinable(registers.preparation.levels, registers.n_copies) and registers.device:
        ways.append("Without a device, or with noisy_stages=[], any number does.")
    elif registers.has_noise_in("measurement", "readout"):
        ways.append(f"A noiseless measurement fits: {_NOISELESS}.")
    if task.wanted_synthesis != "auto" or task.max_gates is not None:
        ways.append("With synthesis='auto' and no max_gates, an ideal measurement needs no gates.")
    return " ".join(ways)


def _require_all_qubits(task: Task, other_way: str, *, purified: bool = False) -> None:
    """A `purified` register is simulated with as many qubits again."""
    register = task.registers.preparation.n_qubits * (2 if purified else 1)
    most = most_qubits(2 * task.n_classes)
    remedy = f"{_copies_that_fit(lambda n: n * register <= most)} {other_way}"
    require_qubits(task.registers.width, 2 * task.n_classes, remedy)


def require_room(task: Task, runner: type[Runner]) -> None:
    """Raise if any step of fitting or predicting is past its limit."""
    registers, levels = task.registers, task.registers.preparation.levels
    joint = task.execution == "joint" and not runner.sends_jobs
    if task.is_mixed:
        why = "Mixed states have no smaller space than that of all qubits."
        _require_all_qubits(task, why, purified=joint or runner is GateRunner)
    if runner is GateRunner:
        _require_all_qubits(task, _way_without_gates(task))
    if joint:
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
