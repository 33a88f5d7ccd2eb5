"""What a device will make of a measurement, from its error rates alone, for ranking candidates."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from qiskit import QuantumCircuit

from ..ansatz import Edges
from ..apparatus import Apparatus
from ..budget import useful_gates
from ..devices.hardware import Hardware
from ..registers import Registers
from ..steps import Placed, measurement_start
from ..synthesis import CompiledMeasurement


def _errors(placed: Placed, hardware: Hardware) -> tuple[float, float, float]:
    """The summed error rates of the circuit's preparation, its measurement and its readout."""
    steps = list(placed.steps())
    cut = measurement_start(steps)
    errors = [hardware.error(operation.name, qubits) for operation, qubits in steps]
    readout = sum(hardware.error("measure", (qubit,)) for qubit in placed.final)
    return sum(errors[:cut]), sum(errors[cut:]), readout


def patch_qualities(apparatus: Apparatus) -> list[float]:
    """Each patch's chance of a shot without a gate or readout error, by the stated rates."""
    hardware = apparatus.registers.placer.hardware
    assert hardware is not None
    return [math.exp(-sum(_errors(placed, hardware))) for placed in apparatus.placements]


class Forecast(NamedTuple):
    """A circuit's qubits and couplings, and the errors that one shot meets on average.

    `gate_errors` come with each two-qubit gate of the measurement, and `fixed_errors` anyway.
    """

    n_qubits: int
    edges: Edges
    fixed_errors: float = 0.0
    gate_errors: float = 0.0

    @classmethod
    def of(cls, registers: Registers, n_qubits: int) -> Self:
        """Place the registers and one gate on each coupling, and add up the errors."""
        edges = registers.placer.coupling(n_qubits)
        if (hardware := registers.placer.hardware) is None:
            return cls(n_qubits, edges)
        if registers.device and registers.device.patches != "auto":
            # This refuses a circuit that is too wide for so many.
            registers.placer.other_patches(n_qubits + registers.n_unread, registers.device.patches)
        probe = QuantumCircuit(n_qubits)
        pairs = edges or list(pairwise(range(n_qubits)))
        for pair in pairs:
            probe.cz(*pair)
            # Any angle that is no multiple of a quarter turn takes as many pulses as a trained one.
            probe.ry(1.0, pair)
        gates = CompiledMeasurement(probe, np.ones((1, 1)), "probe")
        errors = _errors(Apparatus(registers, None, "auto", 0, gates).placed, hardware)
        stages = "preparation", "measurement", "readout"
        before, after, readout = (
            error * registers.has_noise_in(stage)
            for error, stage in zip(errors, stages, strict=True)
        )
        return cls(n_qubits, edges, before + readout, after / max(len(pairs), 1))

    def survival(self, n_gates: int) -> float:
        """The chance of a shot without any error. The others are taken to vote at random."""
        spent = useful_gates(self.n_qubits, n_gates)
        return math.exp(-self.fixed_errors - spent * self.gate_errors)
