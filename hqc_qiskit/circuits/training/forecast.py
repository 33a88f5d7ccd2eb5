"""What a device will make of a measurement, from its error rates alone."""

import math
import warnings
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from qiskit import QuantumCircuit

from ...errors import NoSignalWarning
from ..ansatz import Edges
from ..apparatus import Apparatus
from ..budget import useful_gates
from ..registers import Registers
from ..steps import Step, measurement_start
from ..synthesis import CompiledMeasurement

# With a smaller share of shots free of errors, a label takes 10,000 times as many.
_LEAST_SURVIVAL = 0.01


def _errors(apparatus: Apparatus, steps: list[Step]) -> tuple[float, float, float]:
    """The summed error rates of the preparation, the measurement and the readout, where noisy."""
    registers, placed = apparatus.registers, apparatus.placed
    if (hardware := registers.placer.hardware) is None:
        return 0.0, 0.0, 0.0
    cut = measurement_start(steps)
    errors = [hardware.error(operation.name, qubits) for operation, qubits in steps]
    readout = sum(hardware.error("measure", (qubit,)) for qubit in placed.final)
    return (
        sum(errors[:cut]) * registers.has_noise_in("preparation"),
        sum(errors[cut:]) * registers.has_noise_in("measurement"),
        readout * registers.has_noise_in("readout"),
    )


def warn_if_no_signal(apparatus: Apparatus) -> None:
    """Say so if hardly any shot gets through the circuit without an error."""
    if not apparatus.registers.placer.knows_noise:
        return
    steps = list(apparatus.placed.steps())
    before, after, readout = _errors(apparatus, steps)
    if math.exp(-(total := before + after + readout)) >= _LEAST_SURVIVAL:
        return
    two_qubit = [len(qubits) == 2 and op.name != "barrier" for op, qubits in steps]
    remedy = "Use fewer copies or features (n_components)."
    if after > before + readout:
        # A budget that leaves the measurement about one error in a shot.
        budget = int(sum(two_qubit[measurement_start(steps) :]) / max(after, 1))
        remedy = f"Shorten its measurement with max_gates={budget}, or use fewer copies."
    warnings.warn(
        f"The circuit has {sum(two_qubit):,} two-qubit gates, and a shot meets about "
        f"{total:,.0f} errors on this device, so hardly any signal will survive. {remedy}",
        NoSignalWarning,
        stacklevel=2,
    )


def patch_qualities(apparatus: Apparatus) -> list[float]:
    """Each patch's chance of a shot without a gate or readout error, by the stated rates."""
    patches = apparatus.each_patch()
    return [math.exp(-sum(_errors(each, list(each.placed.steps())))) for each in patches]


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
        if registers.placer.hardware is None:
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
        apparatus = Apparatus(registers, None, "auto", 0, gates)
        before, after, readout = _errors(apparatus, list(apparatus.placed.steps()))
        return cls(n_qubits, edges, before + readout, after / max(len(pairs), 1))

    def survival(self, n_gates: int) -> float:
        """The chance of a shot without any error. The others are taken to vote at random."""
        spent = useful_gates(self.n_qubits, n_gates)
        return math.exp(-self.fixed_errors - spent * self.gate_errors)
