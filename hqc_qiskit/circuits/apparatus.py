"""The registers and the measurement that follows them, as circuits on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister

from ..maths.measurements.measurement import Measurement
from ..maths.measurements.ridge import AnyMeasurement
from ..maths.states import require_dense
from ..progress import step
from .registers import Registers
from .steps import Placed, measurement_start
from .synthesis import SYNTHESES, CompiledMeasurement


@dataclass(frozen=True)
class Resources:
    """The size of the whole circuit for one row, after transpiling for the device if any.

    With several patches, the sizes and `physical_qubits` are the first one's.

    Attributes
    ----------
    qubits, two_qubit_gates, depth : int
    measurement_two_qubit_gates : int
        Those that come after the states are prepared.
    method : str
        The construction that gave the measurement's gates.
    physical_qubits : tuple of int, or None without a device
        The device's qubit from which each bit of the outcome is read.
    duration : float or None
        The seconds that one shot takes with its readout, if the device states durations.
    seconds_per_row : float or None
        The device time for one row's shots, with the pause between them, and as many as a
        sampler's twirling rounds them up to. It leaves out queueing and each job's fixed cost.
    patches : tuple of tuples of int
        The physical qubits of each patch, those that are read first. It is empty without a device.
    """

    qubits: int
    two_qubit_gates: int
    depth: int
    measurement_two_qubit_gates: int
    method: str
    physical_qubits: tuple[int, ...] | None = None
    duration: float | None = None
    seconds_per_row: float | None = None
    patches: tuple[tuple[int, ...], ...] = ()


class OtherPatch(NamedTuple):
    """A patch after the first: where each logical qubit starts, and its own table of votes."""

    qubits: tuple[int, ...]
    class_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Apparatus:
    """Registers and a measurement. It is synthesised once, and only when gates are needed.

    `gates` are given where they were trained, or read from a file. Trained gates that only
    approximate a measurement are all there is, and then `measurement` is None.

    The gates run on a first patch, whose table is that of `compiled`, and at once on the `others`.
    Once tables are refitted for noise, `ideal_weights` is the one for noiseless gates. `register`
    is the name under which jobs were sent before the tables were recalibrated.
    """

    registers: Registers
    measurement: AnyMeasurement | None
    synthesis: str
    seed: int
    gates: CompiledMeasurement | None = None
    others: tuple[OtherPatch, ...] = ()
    ideal_weights: np.ndarray | None = None
    register: str | None = None

    @property
    def n_classes(self) -> int:
        return (self.measurement or self.compiled).n_classes

    @cached_property
    def compiled(self) -> CompiledMeasurement:
        if (compiled := self.gates) is None:
            assert self.measurement is not None
            with step("Compiling the measurement"):
                compiled = SYNTHESES[self.synthesis].compile(
                    self.measurement,
                    self.registers.symmetric_basis,
                    self.seed,
                    self.registers.placer.coupling(),
                )
        named = QuantumCircuit(
            *self.registers.template().qregs[: self.registers.n_copies], name="measurement"
        )
        if n_ancillas := compiled.circuit.num_qubits - named.num_qubits:
            named.add_register(QuantumRegister(n_ancillas, "ancilla"))
        return replace(compiled, circuit=named.compose(compiled.circuit))

    @property
    def is_compiled(self) -> bool:
        return self.gates is not None or "compiled" in vars(self)

    def after(self, registers: Registers) -> "Apparatus":
        """The same measurement after another preparation, with the same gates where they serve."""
        if registers is self.registers:
            return self
        if self.others and registers.n_unread != self.registers.n_unread:
            raise ValueError(
                "Mixed states take more qubits than this model's patches have. Fit on mixed "
                "states, or with patches=1."
            )
        covered = SYNTHESES[self.synthesis].covers(registers.symmetric_basis)
        if self.measurement and registers.preparation.is_mixed and covered != registers.qubit_basis:
            # Mixed states leave the symmetric subspace, and a short circuit is right only there.
            return Apparatus(registers, self.measurement, "generic", self.seed)
        return replace(self, registers=registers, gates=self.compiled)

    def on_qubits(self) -> Measurement:
        """The measurement on all of the registers' qubits."""
        basis = self.registers.qubit_basis
        require_dense(basis.size, 2 * self.n_classes)
        return self.measurement.within(basis) if self.measurement else self.compiled.achieved(basis)

    def template(self) -> QuantumCircuit:
        """The registers with the row's angles as parameters, a barrier, and the measurement."""
        registers = self.registers.template()
        unread = registers.qregs[self.registers.n_copies :]
        circuit = QuantumCircuit(*self.compiled.circuit.qregs, *unread, name="hqc")
        circuit.compose(registers, registers.qubits, inplace=True)
        circuit.barrier()
        return circuit.compose(self.compiled.circuit)

    @property
    def width(self) -> int:
        """The qubits of one patch."""
        return self.compiled.circuit.num_qubits + self.registers.n_unread

    @cached_property
    def placements(self) -> list[Placed]:
        """The template, transpiled for each patch."""
        return self.registers.place_all(self.template(), [each.qubits for each in self.others])

    @property
    def placed(self) -> Placed:
        """The template, transpiled for the first patch."""
        return self.placements[0]

    @property
    def n_patches(self) -> int:
        return 1 + len(self.others)

    @property
    def tables(self) -> list[np.ndarray]:
        """Each patch's table of votes."""
        return [self.compiled.class_weights, *(each.class_weights for each in self.others)]

    def spread(self) -> "Apparatus":
        """On the patches that the device asks for, all with one table. "auto" fills the chip."""
        if (device := self.registers.device) is None or device.patches == 1:
            return self
        found = self.registers.placer.other_patches(self.width, device.patches)
        others = tuple(OtherPatch(qubits, self.compiled.class_weights) for qubits in found)
        return replace(self, gates=self.compiled, others=others)

    def with_tables(
        self, tables: Sequence[np.ndarray], kept: Sequence[int] | None = None, **changes: Any
    ) -> "Apparatus":
        """The same placed gates with other `tables`, on all patches or on those that are `kept`."""
        kept = range(self.n_patches) if kept is None else kept
        gates = replace(self.compiled, class_weights=tables[kept[0]])
        others = tuple(OtherPatch(self.others[at - 1].qubits, tables[at]) for at in kept[1:])
        changed = replace(self, gates=gates, others=others, **changes)
        vars(changed).update(compiled=gates, placements=[self.placements[at] for at in kept])
        return changed

    def refitted(self, tables: Sequence[np.ndarray], **changes: Any) -> "Apparatus":
        """With `tables` that suit the noise, and so no longer make the exact measurement."""
        ideal = self.tables[0] if self.ideal_weights is None else self.ideal_weights
        return self.with_tables(tables, measurement=None, ideal_weights=ideal, **changes)

    def each_patch(self) -> list["Apparatus"]:
        """One apparatus for each patch alone."""
        return [self.with_tables(self.tables, [at]) for at in range(self.n_patches)]

    def state_circuit(self, row: np.ndarray) -> QuantumCircuit:
        """The registers for the inputs of one row."""
        [(_, registers)] = self.registers.split(row)
        return registers.template().assign_parameters(registers.preparation.angles(row)[0])

    def circuit(self, row: np.ndarray) -> QuantumCircuit:
        """The whole circuit for the inputs of one row, with the measurement's qubits read."""
        [(_, registers)] = self.registers.split(row)
        if (apparatus := self.after(registers)).synthesis != self.synthesis:
            raise ValueError(
                "This model's short circuit is right for pure states only. For the circuit of a "
                "mixed one, fit with synthesis='generic'."
            )
        circuit = apparatus.template().assign_parameters(registers.preparation.angles(row)[0])
        circuit.add_register(bits := ClassicalRegister(self.compiled.circuit.num_qubits, "outcome"))
        circuit.measure(circuit.qubits[: len(bits)], bits)
        return circuit

    def resources(self, shots: int | None = None) -> Resources:
        """`shots` are those of all patches together."""
        steps, placer = list(self.placed.steps()), self.registers.placer
        two_qubit = [len(qubits) == 2 and op.name != "barrier" for op, qubits in steps]
        each_shot = placer.seconds_per_shot(*self.placements)
        patches = [tuple(dict.fromkeys([*each.final, *each.active])) for each in self.placements]
        return Resources(
            len(self.placed.active),
            sum(two_qubit),
            self.placed.circuit.depth(),
            sum(two_qubit[measurement_start(steps) :]),
            self.compiled.method,
            tuple(self.placed.final) if placer.device else None,
            placer.longest_duration(self.placements),
            shots // self.n_patches * each_shot if shots and each_shot else None,
            tuple(patches) if placer.device else (),
        )

    def require_some_noise(self) -> None:
        """Refuse a noise model that would leave the whole run ideal."""
        registers, placer = self.registers, self.registers.placer
        model = placer.hardware.model if placer.hardware else None
        if model is None or not placer.knows_noise:
            return
        # The registers alone often settle it, which spares compiling the measurement.
        stage = "training" if registers.has_noise_in("training") else "preparation"
        if registers.program(stage, "readout").is_noisy:
            return
        later = ["measurement", "readout"]
        if registers.has_noise_in(*later) and (
            registers.with_noise(self.placed, [stage, *later]).is_noisy
        ):
            return
        raise ValueError(
            "The noise model touches no operation: it has errors on "
            f"{sorted(model.noise_instructions)}, and the noisy stages use none of these on the "
            "qubits that it names. For ideal gates, pass device=None."
        )
