"""Users' circuits of any width, as exact Pauli values or as shots in random bases."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from ..maths.memory import require_memory
from ..maths.shadows import (
    BASIS_ANGLES,
    PauliStrings,
    Shadow,
    draw_shadow,
    matrix_product_state,
)
from ..maths.votes import inverse_confusions
from .aer import WIDEST_VECTOR, Template, Trajectories, job_blocks, pure_method
from .devices.device import Device
from .devices.placement import Placer
from .gates import Gate
from .preparation.translation import listed_gates
from .preparation.users import CircuitRows, require_state
from .registers import Registers
from .runners.sampler import SamplerCircuit
from .steps import Program


def qubits_of(circuit: QuantumCircuit) -> int:
    """The qubits that a circuit had before any transpiling."""
    return len(circuit.layout.final_index_layout()) if circuit.layout else circuit.num_qubits


def as_gates(circuit: QuantumCircuit, index: int, *, required: bool) -> list[Gate] | None:
    """The gates of row `index`, or None if they are not `required` and only its state is exact."""
    require_state(circuit, index)
    try:
        _, gates = listed_gates(circuit, {})
    except ValueError as error:
        if required or qubits_of(circuit) > WIDEST_VECTOR:
            # The remedy that it names is the classifiers'.
            cause = str(error).partition(". ")[0].rstrip(".")
            raise ValueError(
                f"Row {index} must be made of gates to run on a device or on more than "
                f"{WIDEST_VECTOR} qubits. {cause}."
            ) from error
        return None
    if not np.isfinite([angle for gate in gates for angle in gate.angles]).all():
        raise ValueError(f"Row {index} is no state: it has an angle of NaN or infinity.")
    return gates


def _template(program: Program) -> tuple[Template, dict[str, Any]]:
    options = {"method": pure_method(program.width), "fusion_enable": False}
    return Template(program.preparation, program.width), options


# --------------------------------------------------------------------------------------------------
# Without a device, Aer runs each row once, and all shots are drawn from the state that it saves.


def _tensors(saved: Any) -> list[np.ndarray]:
    """Aer keeps each qubit's two matrices apart from the Schmidt values to their right."""
    pairs, schmidt = saved
    return [np.stack(pair, axis=1) * s for pair, s in zip(pairs, [*schmidt, 1], strict=True)]


def _exact_values(
    registers: Registers, angles: np.ndarray, strings: PauliStrings
) -> Iterator[np.ndarray]:
    template, options = _template(registers.program("preparation"))
    supports = {f"support{at}": support for at, support in enumerate(strings.supports())}
    for label, support in supports.items():
        template.circuit.save_density_matrix(support, label=label)
    for rows in job_blocks(len(angles), sum(4 ** len(each) for each in supports.values()), 0.0):
        results = template.run(angles[rows], **options)
        yield from strings.in_reduced(
            np.array([getattr(data, label).data for data in results]) for label in supports
        )


def _ideal_states(registers: Registers, angles: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Each row's matrix product state."""
    template, options = _template(registers.program("preparation"))
    if options["method"] == "matrix_product_state":
        template.circuit.save_matrix_product_state()
        # A state's size shows only once it is there, so a job holds one.
        for row in angles:
            yield _tensors(template.run(row[None], **options)[0].matrix_product_state)
    else:
        template.circuit.save_statevector()
        for rows in job_blocks(len(angles), 2**registers.width, 0.0):
            for data in template.run(angles[rows], **options):
                yield matrix_product_state(data.statevector.data)


# --------------------------------------------------------------------------------------------------
# On a device the turn into each basis is made of noisy gates too, so each snapshot is a run.

# Each row's shadow, and the qubits' confusion matrices if their errors are to be undone.
Measured = tuple[Iterable[Shadow], list[np.ndarray] | None]


class RandomBases:
    """The registers, and then a turn of each qubit from its basis into Z, placed on the device.

    A `barrier` between the two lets each have the noise of its own stage.
    """

    def __init__(self, registers: Registers, *, barrier: bool = False) -> None:
        self.registers, circuit = registers, registers.template()
        # Every parameter's index is its column in `angles`.
        first = circuit.num_parameters
        turns = ParameterVector("basis", first + 2 * registers.width)[first:]
        if barrier:
            circuit.barrier()
        for qubit in range(registers.width):
            circuit.rz(turns[2 * qubit], qubit)
            circuit.ry(turns[2 * qubit + 1], qubit)
        self.placed = registers.place(circuit)

    def angles(self, rows: np.ndarray, bases: np.ndarray) -> np.ndarray:
        """The preparation's angles of some `rows`, each with the turns for its `bases`."""
        return np.hstack([rows, BASIS_ANGLES[bases].reshape(len(rows), -1)])

    @cached_property
    def on_sampler(self) -> SamplerCircuit:
        return SamplerCircuit(self.registers.placer, [self.placed], self.registers.width)

    def sampled(
        self, rows: np.ndarray, bases: np.ndarray, shots: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The sampler's bit strings for each of the `rows` in its `bases`."""
        columns = [parameter.index for parameter in self.placed.circuit.parameters]
        return self.on_sampler.all_outcomes(self.angles(rows, bases)[:, columns], shots, rng)


def _bits(strings: np.ndarray, width: int) -> np.ndarray:
    return ((strings.reshape(-1, 1) >> np.arange(width)) & 1).astype(np.uint8)


def _on_sampler(
    circuit: RandomBases, angles: np.ndarray, shots: int, rng: np.random.Generator
) -> Measured:
    width = circuit.registers.width
    require_memory(
        40 * len(angles) * shots * (angles.shape[1] + 2 * width),
        f"Holding the angles of {shots:,} snapshots for each of {len(angles):,} rows",
        "Transform fewer rows at a time, or use fewer shots.",
    )
    bases = rng.integers(3, size=(len(angles), shots, width), dtype=np.uint8)
    strings = circuit.sampled(np.repeat(angles, shots, axis=0), bases, 1, rng)
    # A sampler that rounds shots up gives several snapshots in each basis.
    shadows = (
        Shadow(np.repeat(own, strings.shape[1], axis=0), _bits(read, width))
        for own, read in zip(bases, np.split(strings, len(angles)), strict=True)
    )
    return shadows, circuit.on_sampler.calibrate()[0]


def _by_trajectories(
    circuit: RandomBases, angles: np.ndarray, shots: int, rng: np.random.Generator, stage: str
) -> Measured:
    program = circuit.registers.with_noise(circuit.placed, [stage, "measurement", "readout"])
    trajectories, width = Trajectories(program), len(program.final)

    def shadow(row: np.ndarray) -> Shadow:
        bases = rng.integers(3, size=(shots, width), dtype=np.uint8)
        found = trajectories.strings(circuit.angles(np.tile(row, (shots, 1)), bases), 1, rng)
        return Shadow(bases, _bits(np.vstack([strings for _, strings in found]), width))

    return map(shadow, angles), program.confusions if circuit.registers.mitigates_readout else None


# --------------------------------------------------------------------------------------------------
# All rows.


def circuit_values(
    rows: CircuitRows,
    strings: PauliStrings,
    shots: int | None,
    device: Device | None,
    stage: str,
    rng: np.random.Generator,
) -> Iterator[tuple[int, np.ndarray]]:
    """Each row's position and values. On a device, `stage` says whether its gates are noisy."""
    placer = Placer(device, strings.n_qubits)
    groups = [(own, Registers(shape, 1, placer)) for own, shape in rows.by_shape()]
    # All are placed first, so that no job is paid for before a refusal.
    placed = [RandomBases(each, barrier=True) if device else None for _, each in groups]
    for (own, registers), circuit in zip(groups, placed, strict=True):
        angles = registers.preparation.angles(rows[own])
        if shots is None:
            yield from zip(own, _exact_values(registers, angles, strings), strict=True)
            continue
        measured: Measured
        if device is None or circuit is None:
            measured = (draw_shadow(s, shots, rng) for s in _ideal_states(registers, angles)), None
        elif device.is_sampler:
            measured = _on_sampler(circuit, angles, shots, rng)
        else:
            measured = _by_trajectories(circuit, angles, shots, rng, stage)
        shadows, confusions = measured
        inverses = confusions and inverse_confusions(confusions)
        yield from zip(own, (strings.in_shadow(each, inverses) for each in shadows), strict=True)
