"""From a logical circuit to the gates, waits and channels that a device would apply."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.transpiler import Target, TranspilerError
from qiskit.utils import apply_prefix

from ..steps import Placed, Program, Step, Wait, measurement_start
from .device import STAGES, Device, hardware_of, probe_coupling, repetition_delay, run_options
from .hardware import (
    N_RATES,
    Hardware,
    bounded_gates,
    has_pairs,
    vendor_gates,
)
from .layout import (
    Patch,
    chip_couplings,
    choose_qubits,
    cut_patch,
    in_standard_gates,
    making_room,
    pack,
    place_on_each,
    translate,
)
from .noise import noisy_program, require_noisy_name

# --------------------------------------------------------------------------------------------------
# Scheduling: every gate runs as late as possible.

# Sums of durations differ by rounding, and no device resolves a picosecond.
_SHORTEST_WAIT = 1e-12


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
    A delay in the circuit becomes a wait too. Qiskit's `ALAPScheduleAnalysis` gives start times
    only, so finding the waits would take this same loop, after building a DAG for it.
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


# --------------------------------------------------------------------------------------------------
# Placing a model's circuits.


class Placer:
    """Transpiles all circuits of one model, so that its registers keep their qubits.

    `qubits` are those of a saved model, and take the place of the search for a layout. `plain`
    circuits take every gate that the target lists, and no pulses are saved in them.
    """

    def __init__(
        self,
        device: Device | None,
        n_register_qubits: int,
        qubits: Sequence[int] | None = None,
        *,
        plain: bool = False,
    ) -> None:
        self.device, self.plain = device, plain
        self._n_register_qubits = n_register_qubits
        self._saved = [] if qubits is None else [int(qubit) for qubit in qubits]
        self._manager = device.pass_manager if device else None
        self._options = run_options(device and device.source)
        self._patches: dict[int, Patch | None] = {}
        self._couplings: dict[int, list[tuple[int, int]] | None] = {}

    @cached_property
    def hardware(self) -> Hardware | None:
        """The device's gates and noise, if it shows them."""
        source = self.device and hardware_of(self.device)
        return None if source is None else Hardware(source)

    @property
    def _own_target(self) -> Target | None:
        return self.hardware.own_target if self.hardware else None

    @property
    def knows_noise(self) -> bool:
        """Whether there is a noise model or backend to simulate, and a stage for its noise."""
        return bool(self.device and self.device.noisy_stages and self.hardware)

    def _settled(self, width: int) -> list[int]:
        """The first qubits, which are no longer free: ancillas do not move the registers."""
        if self._saved or width <= self._n_register_qubits:
            return self._saved[:width]
        registers = self._patch(self._n_register_qubits)
        return registers.qubits if registers else []

    def _find_patch(self, width: int) -> Patch | None:
        if self.device is None:
            return None
        named = None if self.device.qubits is None else [int(q) for q in self.device.qubits]
        if (hardware := self.hardware) is None:
            if named:
                raise ValueError("This sampler shows no backend: choose qubits by a pass_manager.")
            return None
        if named and len(named) < width:
            raise ValueError(f"The circuit needs {width} qubits, and Device names {len(named)}.")
        needed = max(named) + 1 if named else width
        qubits = named[:width] if named else self._settled(width)
        highest = max(qubits, default=0)
        if not named and highest >= hardware.target(needed).num_qubits:
            needed = max(width, highest + 1)
        target = hardware.target(needed)
        if named and width <= target.num_qubits < needed:
            raise ValueError(
                f"Device names qubit {max(named)}, and the device has {target.num_qubits}. "
                f"Choose qubits from 0 to {target.num_qubits - 1}."
            )
        if target.num_qubits < needed:
            raise ValueError(
                f"The circuit needs {needed} qubits, and the device has {target.num_qubits}. "
                "Use fewer copies or features, or a larger device."
            )
        if len(qubits) < width:
            is_free, qubits = not qubits, choose_qubits(hardware, target, width, qubits)
            if is_free and (wanted := self.device.patches) != 1 and has_pairs(target):
                count = None if wanted == "auto" else int(wanted)
                qubits = making_room(hardware, target, cut_patch(hardware, target, qubits), count)
        patch = cut_patch(hardware, target, qubits, plain=self.plain)
        coupling = patch.target.build_coupling_map()
        if width > 1 and coupling is not None and not coupling.is_connected():
            raise ValueError(f"The qubits {qubits} are not connected on this device.")
        return patch

    def _patch(self, width: int) -> Patch | None:
        if width not in self._patches:
            self._patches[width] = self._find_patch(width)
        return self._patches[width]

    def require_room(self) -> None:
        """Refuse a device that cannot hold the registers."""
        self.physical_qubits(self._n_register_qubits)
        if self.device and self.device.patches != 1:
            self._chip(self._n_register_qubits)

    def _chip(self, width: int) -> tuple[Hardware, Target]:
        """The whole device, if it has couplings that say which qubits are apart."""
        if self.hardware is None or not has_pairs(target := self.hardware.target(width)):
            raise ValueError(
                "Patches need a chip, and this device shows no coupling map. Use a backend, its "
                "noise model or its sampler, or leave patches at 1."
            )
        return self.hardware, target

    def chip_couplings(self, width: int) -> list[tuple[int, int]]:
        """Every coupled pair of the device that circuits of `width` qubits run on."""
        return chip_couplings(self._chip(width)[1])

    def has_patches(self, width: int, patches: Sequence[Sequence[int]]) -> bool:
        """Whether these qubits exist, with the first patch's couplings."""
        if not patches:
            return True
        couplings, first = set(self.chip_couplings(width)), self._patch(width)
        shape = (first and first.edges()) or ()
        wanted = {(min(q[a], q[b]), max(q[a], q[b])) for q in patches for a, b in shape}
        return wanted <= couplings and max(map(max, patches)) < self._chip(width)[1].num_qubits

    def other_patches(self, width: int, count: int | str) -> list[tuple[int, ...]]:
        """The qubits of the patches after the first: `count` in all, or for "auto" a chip full."""
        if count == 1:
            return []
        chip, first = self._chip(width), self._patch(width)
        assert first is not None
        return pack(*chip, first, None if count == "auto" else int(count))

    def physical_qubits(self, width: int) -> list[int] | None:
        """Where each of `width` logical qubits starts, or None if that is not ours to choose."""
        patch = self._patch(width) if self._manager is None else None
        return None if patch is None else list(patch.qubits)

    def coupling(self, width: int | None = None) -> list[tuple[int, int]] | None:
        """The couplings among the first `width` logical qubits, or None if all pairs are or may be.

        By default these are the registers' qubits.
        """
        width = self._n_register_qubits if width is None else width
        if width not in self._couplings:
            patch = self._patch(width)
            edges = patch.edges() if patch else None
            if self._manager is not None and width > 2:
                is_stated = self.hardware and self.hardware.own_target is not None
                wanted = edges or (
                    combinations(range(width), 2) if is_stated else pairwise(range(width))
                )
                edges = probe_coupling(self._manager, width, list(wanted))
            some = edges and len(edges) < width * (width - 1) // 2
            self._couplings[width] = sorted(edges or ()) if some else None
        return self._couplings[width]

    def error_rates(self, width: int, others: Sequence[Sequence[int]] = ()) -> np.ndarray:
        """Six figures for each qubit, as `Hardware.rates` gives them, and zeros if none is known.

        A pass manager may take any qubits, so there each has the mean over the whole device.
        The qubits of the `others` patches follow those of the first.
        """
        rates = np.zeros((width * (1 + len(others)), N_RATES))
        if hardware := self.hardware:
            if (qubits := self.physical_qubits(width)) is not None:
                qubits += [qubit for patch in others for qubit in patch]
                rates[:] = hardware.rates(hardware.target(max(qubits) + 1), qubits)
            else:
                target = hardware.target(width)
                rates[:] = hardware.rates(target, range(target.num_qubits)).mean(axis=0)
        return rates.ravel()

    def place(self, circuit: QuantumCircuit) -> Placed:
        """Transpile `circuit` for the device."""
        return self.place_all(circuit, ())[0]

    def place_all(self, circuit: QuantumCircuit, others: Sequence[Sequence[int]]) -> list[Placed]:
        """`circuit` on the first patch, and on the qubits of each of the `others`."""
        width = circuit.num_qubits
        try:
            if self._manager is not None:
                placed = [Placed.of(self._manager.run(circuit), width)]
            elif (patch := self._patch(width)) is None:
                return [Placed(circuit, list(range(width)))]
            elif others:
                placed = place_on_each(circuit, *self._chip(width), [patch.qubits, *others])
            else:
                placed = [patch.place(circuit)]
        except TranspilerError as error:
            raise ValueError(f"The circuit does not fit the device: {error.message}") from error
        all_noisy = self.device and set(self.device.noisy_stages) == set(STAGES)
        if all_noisy and self.hardware and self.hardware.model:
            # The circuit may be sent as it is, with no program made of it that would check this.
            items = (item for each in placed for item in each.circuit.data)
            for name in {item.name for item in items if len(item.qubits) == 2}:
                if name != "barrier":
                    require_noisy_name(self.hardware.model, name)
        return placed

    def translated(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """One-qubit gates on physical qubits in the backend's own gates, with no qubit moved."""
        target = self._own_target
        return circuit if target is None else translate(circuit, target)

    def require_valid_angles(self, circuit: QuantumCircuit, values: np.ndarray) -> None:
        """Refuse angles that the backend would, once `circuit` is bound to each row of `values`."""
        if (target := self._own_target) is None:
            return
        bounded = circuit.copy_empty_like()
        names = bounded_gates(target)
        for item in circuit.data:
            if item.name in names:
                bounded.append(item)
        columns = [at for at, each in enumerate(circuit.parameters) if each in bounded.parameters]
        for row in values[: None if columns else 1, columns]:
            for item in bounded.assign_parameters(row).data:
                if not target.supported_angle_bound(item.name, [float(p) for p in item.params]):
                    raise ValueError(
                        f"The circuit has {item.name}({float(item.params[0]):.3g}), which is out "
                        "of the backend's bounds. Leave out the pass_manager, or take the backend "
                        "without fractional gates."
                    )

    def _readout_times(self, placed: Placed, hardware: Hardware) -> dict[int, float]:
        times = {qubit: hardware.duration("measure", (qubit,)) for qubit in placed.final}
        return dict.fromkeys(placed.active, 0.0) | times

    def duration(self, placed: Placed) -> float | None:
        """The seconds that the circuit takes with its readout, if the device states durations."""
        if (hardware := self.hardware) is None:
            return None
        steps = list(placed.steps())
        is_read = any(step.operation.name == "measure" for step in steps)
        ends = {} if is_read else self._readout_times(placed, hardware)
        return schedule(steps, hardware, ends)[1] or None

    def longest_duration(self, placements: Sequence[Placed]) -> float | None:
        """The duration of patches that run at once."""
        return max(self.duration(placed) or 0.0 for placed in placements) or None

    def seconds_per_shot(self, *placements: Placed) -> float | None:
        """The duration, and the pause between shots: a sampler's own, or the backend's default."""
        if self.device is None or (duration := self.longest_duration(placements)) is None:
            return None
        return duration + repetition_delay(self.device)

    def _timed_parts(self, placed: Placed) -> list[Sequence[Step | Wait]]:
        """The preparation and the measurement, with the waits if qubits decay."""
        active = set(placed.active)
        steps = [step for step in placed.steps() if active.intersection(step.qubits)]
        names = [step.operation.name for step in steps]
        cut = measurement_start(steps)
        parts = steps[:cut], steps[cut + 1 :]
        hardware = self.hardware
        if self.device and self.device.idle_decay and hardware and hardware.follows_target:
            ends = dict.fromkeys(active, 0.0), self._readout_times(placed, hardware)
            return [schedule(p, hardware, end)[0] for p, end in zip(parts, ends, strict=True)]
        if "delay" in names and self.device:
            raise ValueError(
                "A delay or a scheduled circuit is simulated only on a backend, with "
                "idle_decay=True. Drop the delays or the pass manager's scheduling, or pass Aer's "
                "SamplerV2 as the device."
            )
        return [[s for s in p if s.operation.name not in ("barrier", "delay")] for p in parts]

    def program(self, placed: Placed, stages: Sequence[str | None]) -> Program:
        """Add noise. The three `stages` name what is before the barrier, after it, and read."""
        noisy = self.device.noisy_stages if self.device else ()
        sources = [self.hardware if stage in noisy else None for stage in stages]
        parts = self._timed_parts(placed)
        program = noisy_program(parts, placed.active, placed.final, sources, self._options)
        if self._own_target is None or not (vendors := vendor_gates(self._own_target)):
            return program
        return replace(
            program,
            preparation=in_standard_gates(program.preparation, vendors),
            measurement=in_standard_gates(program.measurement, vendors),
        )
