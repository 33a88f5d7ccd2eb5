"""A preparation's gates, and the angles with which they make a given state.

The state grows by one bit per stage. A stage turns one qubit, its target, by an angle that depends
on the earlier bits, whose possible values are the stage's branches. A CX onto the target reverses
the sense of its rotations on some branches, so m rotations can give m branches any angles. Every
other CX only permutes amplitudes, which the angles absorb.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector

from ...maths.linalg import matmul, real_if_close
from ...maths.memory import require_memory
from ...maths.states.products import register_qubits

# What a rotation has in place of a control.
RY, RZ = -1, -2


def require_levels(levels: int) -> None:
    """Refuse a number of amplitudes that cannot be prepared."""
    if levels < 2:
        raise ValueError(f"A state needs at least 2 amplitudes, not {levels}.")
    # The last stage holds a few square matrices, with a row for every second bit string.
    require_memory(
        8 * 4 ** register_qubits(levels),
        f"Preparing states of {levels:,} amplitudes",
        "Use fewer features or components.",
    )


def parities(strings: np.ndarray, masks: list[int] | np.ndarray) -> np.ndarray:
    """Whether each bit string has an odd number of each mask's bits, shape (strings, masks)."""
    return np.bitwise_count(strings[:, None] & np.asarray(masks, dtype=int)).astype(int) & 1


@dataclass
class _Masks:
    """For each rotation of a stage, the earlier bits whose parity has flipped the target."""

    ry: list[int] = field(default_factory=list)
    rz: list[int] = field(default_factory=list)


class _Stage(NamedTuple):
    """The affine maps from the angles and phases that the branches want to those of the gates."""

    branches: np.ndarray
    offsets: np.ndarray
    ry: np.ndarray
    rz: np.ndarray


def _trace(gates: np.ndarray, n_qubits: int) -> tuple[list[_Masks], list[int]]:
    """The stages, and the bits whose parity each qubit ends with. The newest bit is the lowest."""
    stages: list[_Masks] = []
    holds, turning, flips = [0] * n_qubits, None, 0
    for control, target in gates.tolist():
        if control == RY:
            if target != turning:
                stages.append(_Masks())
                holds, turning, flips = [mask << 1 for mask in holds], target, 0
            flips ^= holds[target] >> 1
            stages[-1].ry.append(flips)
            holds[target] = 1
        elif control == RZ:
            stages[-1].rz.append(holds[target] >> 1)
        else:
            holds[target] ^= holds[control]
            turning = None if control == turning else turning
    return stages, holds


def _solve(masks: _Masks, branches: np.ndarray) -> _Stage:
    flipped = parities(branches, masks.ry)
    # X turns RY(φ)|0⟩ into RY(π − φ)|0⟩.
    ry = np.linalg.inv(1.0 - 2 * (flipped ^ flipped[:, -1:]))
    rz = np.linalg.inv(1.0 - 2 * parities(branches, masks.rz)) if masks.rz else ry[:0]
    return _Stage(branches, np.pi * flipped[:, -1], ry, rz)


@dataclass(frozen=True, eq=False)
class Preparation:
    """The gates that prepare any state of one register.

    Attributes
    ----------
    levels : int
        The number of amplitudes. The register's further amplitudes are zero.
    gates : ndarray of shape (n_gates, 2)
        The control and target of each CX. A control of −1 stands for an RY by the next angle,
        and one of −2 for an RZ.
    """

    levels: int
    gates: np.ndarray
    is_mixed = False

    def __post_init__(self) -> None:
        require_levels(self.levels)
        gates, lowest = self.gates, [RZ, 0]
        if not (
            gates.dtype.kind == "i"
            and gates.shape[1:] == (2,)
            and ((gates >= lowest) & (gates < self.n_qubits)).all()
            and (gates[:, 0] != gates[:, 1]).all()
            and gates[:1, 0].tolist() == [RY]
        ):
            raise self._not_a_tree()

    def _not_a_tree(self) -> ValueError:
        return ValueError(f"These gates do not prepare states of {self.levels} amplitudes.")

    @property
    def n_qubits(self) -> int:
        return register_qubits(self.levels)

    @property
    def complex_amplitudes(self) -> bool:
        return bool((self.gates[:, 0] == RZ).any())

    @property
    def is_real(self) -> bool:
        return not self.complex_amplitudes

    @cached_property
    def _stages(self) -> tuple[list[_Stage], np.ndarray]:
        """The stages from last to first, and the level that each value of their bits ends as."""
        traced, holds = _trace(self.gates, self.n_qubits)
        order = parities(np.arange(2**self.n_qubits), holds) @ (1 << np.arange(self.n_qubits))
        if len(traced) != self.n_qubits or len(np.unique(order)) != len(order):
            raise self._not_a_tree()
        stages, occurs = [], order < self.levels
        for masks in reversed(traced):
            occurs = occurs[0::2] | occurs[1::2]
            branches = np.flatnonzero(occurs)
            counts = len(branches), len(branches) * self.complex_amplitudes
            if (len(masks.ry), len(masks.rz)) != counts:
                raise self._not_a_tree()
            stages.append(_solve(masks, branches))
        return stages, order

    def angles(self, states: np.ndarray) -> np.ndarray:
        """The template's angles for each unit vector, shape (rows, parameters).

        A real preparation keeps the state's sign. A complex one leaves a global phase.
        """
        if states.ndim != 2:
            raise ValueError("This step prepares state vectors only, as the training rows were.")
        if states.shape[1] != self.levels:
            raise ValueError(f"The states have {states.shape[1]} amplitudes, not {self.levels}.")
        stages, order = self._stages
        padded = np.pad(real_if_close(states), [(0, 0), (0, len(order) - self.levels)])
        amplitudes, phases = padded[:, order].astype(np.result_type(padded, float)), None
        if self.complex_amplitudes:
            amplitudes, phases = np.abs(amplitudes), np.angle(amplitudes)
        elif np.iscomplexobj(amplitudes):
            raise ValueError("This preparation makes real states only, and these are complex.")
        layers = []
        for branches, offsets, ry, rz in stages:
            if phases is not None:
                zero, one = phases[:, 0::2], phases[:, 1::2]
                layers.append(matmul((one - zero)[:, branches], rz.T))
                phases = (zero + one) / 2
            zero, one = amplitudes[:, 0::2], amplitudes[:, 1::2]
            layers.append(matmul(2 * np.arctan2(one, zero)[:, branches] - offsets, ry.T))
            amplitudes = np.hypot(zero, one)
        return np.hstack(layers[::-1])

    def template(self, n_copies: int) -> QuantumCircuit:
        """The registers `copy0`, `copy1`, … side by side, all driven by the same parameters."""
        parameters = ParameterVector("angle", int((self.gates[:, 0] < 0).sum()))
        registers = [QuantumRegister(self.n_qubits, f"copy{copy}") for copy in range(n_copies)]
        circuit = QuantumCircuit(*registers, name="state")
        rotations = {RY: circuit.ry, RZ: circuit.rz}
        for register in registers:
            angles = iter(parameters)
            for control, target in self.gates.tolist():
                if control in rotations:
                    rotations[control](next(angles), register[target])
                else:
                    circuit.cx(register[control], register[target])
        return circuit
