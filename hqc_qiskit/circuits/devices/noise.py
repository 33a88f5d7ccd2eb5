"""A device's noise as explicit channels, so that each stage can have it or not."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Instruction
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_readout_errors

from ..steps import Program, Step, Wait
from .hardware import (
    Hardware,
    Place,
    entangling,
    model_channel,
    relaxation,
    restrict,
    stated_channel,
)


def require_noisy_name(model: NoiseModel, name: str) -> None:
    """Refuse a two-qubit gate that escapes the model's noise only by its name."""
    names = model.noise_instructions
    if name not in names and (noisy := entangling(names)):
        raise ValueError(
            f"The noise model has errors on {sorted(noisy)}, but the circuit is made of "
            f"{name} gates, which would stay noiseless. Add an error for {name}."
        )


def _error_after(hardware: Hardware, name: str, place: Place) -> Instruction | None:
    """The error that Aer attaches to the operation `name` on `place`, if any."""
    if hardware.is_simulator:
        error = hardware.listed.find(name, place)
        return None if error is None else model_channel(hardware.model, error["id"], name, place)
    if name == "measure":
        return None
    lifetimes = tuple(map(hardware.lifetimes, place))
    return stated_channel(hardware.error(name, place), hardware.duration(name, place), lifetimes)


def _gate_error(hardware: Hardware, name: str, place: Place) -> Instruction | None:
    """A gate's error. A gate that escapes the noise only by its name or place is refused."""
    target = hardware.own_target if hardware.follows_target else None
    if target is not None and not target.instruction_supported(name, place):
        raise ValueError(
            f"The circuit has {name} on qubits {place}, which the backend lacks and so "
            "has no noise for. Make the pass manager for this backend."
        )
    if hardware.model is not None and len(place) == 2:
        require_noisy_name(hardware.model, name)
    return _error_after(hardware, name, place)


def _confusions(hardware: Hardware, qubits: list[int]) -> list[np.ndarray]:
    """For each qubit, the chance of each reading (column) for each true bit (row)."""
    if not hardware.is_simulator:
        errors = basic_device_readout_errors(target=restrict(hardware.own_target, qubits))
        known = {position: error.probabilities for (position,), error in errors}
        return [known.get(position, np.eye(2)) for position in range(len(qubits))]
    if any(len(matrix) != 2 for matrix in hardware.listed.readouts.values()):
        raise ValueError("Readout errors must act on one qubit each, as Aer measures.")
    return [hardware.listed.confusion(qubit) for qubit in qubits]


def noisy_program(
    parts: Sequence[Sequence[Step | Wait]],
    active: list[int],
    final: list[int],
    sources: Sequence[Hardware | None],
    options: dict[str, Any],
) -> Program:
    """The two `parts` and the readout, each with the noise of its one of the three `sources`."""
    local = {physical: position for position, physical in enumerate(active)}
    started: set[int] = set()

    def with_noise(part: Sequence[Step | Wait], hardware: Hardware | None) -> Iterator[Step]:
        for item in part:
            if isinstance(item, Step):
                started.update(item.qubits)
                yield item
                qubits = item.qubits
                error = hardware and _gate_error(hardware, item.operation.name, qubits)
            elif item.qubit in started:  # Until then it is in |0⟩, which does not decay.
                qubits = (item.qubit,)
                error = hardware and relaxation(item.seconds, *hardware.lifetimes(item.qubit))
            else:
                continue
            if error:
                yield Step(error, qubits)

    def renumbered(steps: list[Step]) -> list[Step]:
        return [Step(operation, tuple(local[q] for q in qubits)) for operation, qubits in steps]

    preparation, measurement = (list(steps) for steps in map(with_noise, parts, sources))
    confusions = [np.eye(2)] * len(final)
    if reading := sources[2]:
        errors = {qubit: _error_after(reading, "measure", (qubit,)) for qubit in final}
        measurement += [Step(error, (qubit,)) for qubit, error in errors.items() if error]
        confusions = _confusions(reading, final)
    read = [local[qubit] for qubit in final]
    return Program(
        len(active), renumbered(preparation), renumbered(measurement), read, confusions, options
    )
