"""When each gate runs if all run as late as possible, and how long qubits wait between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qiskit.circuit import Delay
from qiskit.utils import apply_prefix

from ..steps import Step
from .hardware import Hardware

# Sums of durations differ by rounding, and no device resolves a picosecond.
_SHORTEST_WAIT = 1e-12


class Wait(NamedTuple):
    qubit: int
    seconds: float


def _seconds(step: Step, hardware: Hardware) -> float:
    operation = step.operation
    if not isinstance(operation, Delay):
        return hardware.duration(operation.name, step.qubits)
    if operation.unit == "dt":
        return operation.duration * ((hardware.own_target and hardware.own_target.dt) or 0.0)
    return apply_prefix(operation.duration, operation.unit)


def schedule(
    steps: Sequence[Step], hardware: Hardware, ends: Mapping[int, float]
) -> tuple[list[Step | Wait], float]:
    """The steps with the waits among them, and the time that they take.

    `ends` has every qubit, and the time that it still needs after the steps, as for its readout.
    A delay in the circuit becomes a wait too.
    """
    needed = defaultdict(float, ends)
    backwards: list[Step | Wait] = []

    def wait_until(moment: float, qubits: Sequence[int]) -> None:
        for qubit in qubits:
            if moment - needed[qubit] > _SHORTEST_WAIT:
                backwards.append(Wait(qubit, moment - needed[qubit]))
            needed[qubit] = moment

    for step in reversed(steps):
        end = max(needed[qubit] for qubit in step.qubits)
        start = end + _seconds(step, hardware)
        wait_until(start if step.operation.name == "delay" else end, step.qubits)
        if step.operation.name not in ("barrier", "delay"):
            backwards.append(step)
            needed.update(dict.fromkeys(step.qubits, start))
    total = max(needed.values(), default=0.0)
    wait_until(total, list(ends))
    return backwards[::-1], total
