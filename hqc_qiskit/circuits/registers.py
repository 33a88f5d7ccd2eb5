"""The n registers on a device: their preparation, and the states that Aer finds in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from qiskit import QuantumCircuit

from ..errors import SimulationError
from ..maths.bases import ProductBasis, SymmetricBasis
from ..maths.linalg import squared_lengths
from ..maths.states import MixedStates, PureStates, States, register_qubits, without_phase
from ..progress import step
from .aer import Factors, choose_execution, independent_groups
from .devices.device import Device
from .devices.placement import Placer
from .preparation.users import CircuitRows, CircuitShape, FeatureMap
from .preparation.vectors import Preparation, plan_preparation
from .steps import Placed, Program

# --------------------------------------------------------------------------------------------------
# Choosing a preparation.

# Each has `levels`, `n_qubits`, `is_real`, `is_mixed`, `template(n_copies)` and `angles(inputs)`.
AnyPreparation = Preparation | FeatureMap | CircuitShape


def preparations_for(
    inputs: np.ndarray,
    edges: Sequence[tuple[int, int]] | None,
    preferred: AnyPreparation | None = None,
) -> list[tuple[np.ndarray, AnyPreparation]]:
    """The rows that share a preparation, and that preparation: `preferred` wherever it serves."""
    every, is_complex = np.arange(len(inputs)), np.iscomplexobj(inputs)
    if isinstance(preferred, FeatureMap):
        return [(every, preferred)]
    if isinstance(inputs, CircuitRows):
        return list(inputs.by_shape())
    if (
        isinstance(preferred, Preparation)
        and (preferred.is_mixed or inputs.ndim == 2)
        and not (is_complex and preferred.is_real)
    ):
        return [(every, preferred)]
    levels = inputs.shape[1]
    if inputs.ndim == 2:
        return [(every, plan_preparation(levels, edges, complex_amplitudes=is_complex))]
    return [(every, plan_preparation(levels, complex_amplitudes=is_complex, is_mixed=True))]


# --------------------------------------------------------------------------------------------------
# The registers, and one stage of running them.

# Ideal training evolves density matrices up to this width. Each qubit more doubles what they cost
# beside Aer's statevector method, which gives the same states.
_WIDEST_DENSITY_MATRIX = 6
_PURITY_TOLERANCE = 1e-10
# For the forecasts of transpiling, and of adding noise.
_SECONDS_PER_GATE = 5e-5


@dataclass(frozen=True, eq=False)
class Registers:
    """`n_copies` registers that `preparation` fills, placed on a device by `placer`.

    If `noiseless`, the device's gates run with all their noise switched off.
    """

    preparation: AnyPreparation
    n_copies: int
    placer: Placer
    noiseless: bool = False

    @classmethod
    def on(
        cls,
        device: Device | None,
        levels: int,
        n_copies: int,
        inputs: np.ndarray | None = None,
        feature_map: FeatureMap | None = None,
    ) -> Self:
        """Choose the qubits, and a preparation that suits their couplings and the first input.

        Without `inputs` it is the one for real vectors.
        """
        inputs = np.eye(1, levels) if inputs is None else inputs
        width = register_qubits(levels)
        placer = Placer(device, n_copies * width)
        placer.require_room()
        edges = _shared_edges(placer.coupling(), width, n_copies)
        [(_, preparation)] = preparations_for(inputs[:1], edges, feature_map)
        return cls(preparation, n_copies, placer)

    def split(self, inputs: np.ndarray) -> list[tuple[np.ndarray, Self]]:
        """The rows that share a preparation, and registers that have it: these where they can."""
        edges = _shared_edges(self.placer.coupling(), self.preparation.n_qubits, self.n_copies)
        return [
            (rows, self if each == self.preparation else replace(self, preparation=each))
            for rows, each in preparations_for(inputs, edges, self.preparation)
        ]

    @property
    def device(self) -> Device | None:
        return self.placer.device

    @property
    def mitigates_readout(self) -> bool:
        return self.device is not None and self.device.mitigate_readout

    @property
    def width(self) -> int:
        return self.n_copies * self.preparation.n_qubits

    @property
    def n_unread(self) -> int:
        """The reference qubits that purify mixed states. They come after all others."""
        return self.width * self.preparation.is_mixed

    @property
    def symmetric_basis(self) -> SymmetricBasis:
        return SymmetricBasis(self.preparation.levels, self.n_copies)

    @property
    def qubit_basis(self) -> ProductBasis:
        return ProductBasis.of_qubits(self.preparation.levels, self.n_copies)

    def without_device(self) -> Self:
        return replace(self, placer=Placer(None, self.width))

    def has_noise_in(self, *stages: str) -> bool:
        """Whether the device is asked for its noise in any of these stages."""
        return bool(
            self.device and not self.noiseless and set(stages) & set(self.device.noisy_stages)
        )

    def template(self) -> QuantumCircuit:
        """The registers, with the row's angles as parameters."""
        return self.preparation.template(self.n_copies)

    def with_noise(self, placed: Placed, stages: Sequence[str | None]) -> Program:
        """A circuit with the noise of the three `stages`: before its barrier, after, and read."""
        with step("Listing the gates", forecast=_SECONDS_PER_GATE * len(placed.circuit)):
            return self.placer.program(placed, [None] * 3 if self.noiseless else stages)

    def place(self, circuit: QuantumCircuit) -> Placed:
        """Transpile a circuit that starts with the template, and ends with its unread qubits."""
        return self.place_all(circuit, ())[0]

    def place_all(self, circuit: QuantumCircuit, others: Sequence[Sequence[int]]) -> list[Placed]:
        """The same on the first patch, and on the qubits of each of the `others`."""
        with step("Transpiling", forecast=_SECONDS_PER_GATE * len(circuit) * bool(self.device)):
            placements = self.placer.place_all(circuit, others)
        n_read = circuit.num_qubits - self.n_unread
        return [placed._replace(final=placed.final[:n_read]) for placed in placements]

    @cached_property
    def _placed(self) -> Placed:
        return self.place(self.template())

    def program(self, stage: str, reading: str | None = None) -> Program:
        """The registers alone, as `stage` prepares them."""
        return self.with_noise(self._placed, [stage, None, reading])

    def in_stage(self, stage: str, execution: str) -> "Stage":
        """The registers as "training" or "preparation" runs them."""
        if self.device is None and execution != "joint":
            # Equal by construction, so one register stands for any number.
            return Stage(replace(self, n_copies=1), stage, execution, self.n_copies)
        return Stage(self, stage, execution)


class Stage:
    """Runs rows through the registers, jointly or one register at a time.

    Pure, noiseless registers that run apart give `PureStates`. Jointly they give one matrix a row.
    """

    def __init__(self, registers: Registers, name: str, execution: str, repeats: int = 1) -> None:
        program = registers.program(name)
        parts = independent_groups(program)
        groups = [
            (sorted(q for part in parts if not set(part).isdisjoint(own) for q in part), own)
            for own in np.reshape(program.final, (registers.n_copies, -1)).tolist()
        ]
        separate = sum(len(group) for group, _ in groups) == len({q for g, _ in groups for q in g})
        self._preparation, self._repeats = registers.preparation, repeats
        self.execution = choose_execution(execution, separate=separate)
        self.is_noisy = program.is_noisy
        if self.execution == "joint":
            groups = [(list(range(program.width)), program.final)]
        mixed = self.is_noisy or self._preparation.is_mixed
        self.is_pure = not mixed and self.execution == "factored"
        narrow = self._preparation.n_qubits <= _WIDEST_DENSITY_MATRIX
        evolves_matrices = name == "training" and narrow and not self._preparation.is_mixed
        self.method = "density_matrix" if evolves_matrices else program.method
        in_order = all(group == own for group, own in groups)
        as_vectors = self.is_pure and in_order and self.method == "statevector"
        self._factors = Factors(program, groups, self.method, as_vectors=as_vectors)

    def blocks(self, inputs: np.ndarray) -> Iterator[tuple[slice, States]]:
        """Blocks of rows, and the states that Aer returns for them."""
        for rows, factors in self._factors.blocks(self._preparation.angles(inputs)):
            if self.is_pure:
                yield rows, _common_pure_state(factors, self._preparation.levels)
            else:
                yield rows, MixedStates(factors * self._repeats)


def _shared_edges(
    coupling: list[tuple[int, int]] | None, width: int, n_copies: int
) -> list[tuple[int, int]] | None:
    """The couplings that every register has, if they connect one. None stands for all pairs."""
    if coupling is None:
        return None
    shared = [
        (low, high)
        for high in range(width)
        for low in range(high)
        if all((low + k * width, high + k * width) in coupling for k in range(n_copies))
    ]
    reached = {0}
    for _ in range(width):
        reached.update(*(edge for edge in shared if reached.intersection(edge)))
    return shared if len(reached) == width and len(shared) < width * (width - 1) // 2 else None


def _vectors(states: np.ndarray) -> np.ndarray:
    """The vectors of pure density matrices: each one's largest column, at unit length."""
    if states.ndim == 2:
        return states
    diagonals = np.einsum("rii->ri", states).real
    columns = states[np.arange(len(states)), :, diagonals.argmax(axis=1)]
    return columns / np.sqrt(diagonals.max(axis=1, keepdims=True))


def _common_pure_state(registers: Sequence[np.ndarray], levels: int) -> PureStates:
    """The one state that noiseless registers must all hold, without its padding."""
    distinct = [_vectors(states)[:, :levels] for states in {id(s): s for s in registers}.values()]
    first = distinct[0]
    # A vector taken from a mixed matrix, or one that leaks into the padding, is too short.
    overlaps = [np.abs(np.einsum("ij,ij->i", first.conj(), other)) for other in distinct]
    if (gap := np.abs(np.array(overlaps) - 1).max()) > _PURITY_TOLERANCE:
        raise SimulationError(f"Noiseless registers are {gap:.2g} away from one pure state.")
    # Aer's last digits would add up over many copies.
    first = without_phase(first) if np.iscomplexobj(first) else first
    return PureStates(first / np.sqrt(squared_lengths(first))[:, None])
