"""One view of a noise model, a backend or a simulator: its gates, error rates and times."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import permutations

import numpy as np
from qiskit.providers import BackendV2
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from .model_errors import ModelErrors, Place
from .sources import comes_from_backend, declared_model
from .targets import GATES, entangling, has_pairs, target_from_names, vendor_gates

_MICROSECOND = 1e-6
N_RATES = 6


class Hardware:
    """What is known of `source`. A figure that it does not state is 0, and a lifetime infinite."""

    def __init__(self, source: NoiseModel | BackendV2) -> None:
        self.source = source
        self.model = declared_model(source)
        self._targets: dict[int, Target] = {}

    @cached_property
    def listed(self) -> ModelErrors:
        return ModelErrors(self.model or NoiseModel())

    @cached_property
    def own_target(self) -> Target | None:
        """The source's target, unless it is a simulator's that couples no particular qubits."""
        if isinstance(self.source, NoiseModel):
            return None
        target = self.source.target
        return None if isinstance(self.source, AerSimulator) and not has_pairs(target) else target

    @property
    def is_simulator(self) -> bool:
        """Whether the noise is a model's, and does not follow from the target."""
        return isinstance(self.source, NoiseModel | AerSimulator)

    @property
    def follows_target(self) -> bool:
        """Whether the target's error rates and lifetimes describe the noise."""
        described = not self.is_simulator or comes_from_backend(self.model)
        return described and self.own_target is not None

    def target(self, width: int) -> Target:
        """What circuits of `width` qubits must be transpiled to, for the noise to reach them."""
        if self.own_target is not None:
            return self.own_target
        if width not in self._targets:
            self._targets[width] = self._made_target(width)
        return self._targets[width]

    def _made_target(self, width: int) -> Target:
        noisy = self.model.noise_instructions if self.model else []
        configuration = None if self.model is self.source else self.source.configuration()
        if self.model and not (configuration and configuration.coupling_map):
            return target_from_names(self.model.basis_gates, noisy, self._model_pairs(width), width)
        assert configuration is not None
        pairs = [tuple(pair) for pair in configuration.coupling_map or ()]
        return target_from_names(configuration.basis_gates, noisy, pairs, width)

    def _model_pairs(self, width: int) -> list[Place]:
        """The couplings of a model taken from a backend, which has no noise on other pairs."""
        places = {
            place
            for name, errors in self.listed.gates.items()
            if name in GATES and GATES[name].num_qubits == 2
            for place in errors
        }
        if not places or None in places:
            return []
        pairs = sorted(filter(None, places))
        coupling = CouplingMap(pairs)
        # Errors on a few pairs describe those pairs. With their own readouts, they are a device.
        fits = max(part.size() for part in coupling.connected_components()) >= width
        read = {qubit for place in self.listed.readouts for qubit in place or ()}
        return pairs if fits or read.issuperset(coupling.physical_qubits) else []

    def places(self, target: Target) -> Iterator[tuple[str, Place]]:
        """Each gate and readout of `target` that the device really has, on particular qubits."""
        rated_pairs = {
            frozenset(place)
            for name in entangling(target.operation_names)
            for place in self._listed_places(name)
            if place
        }
        lacking = self._gateless_qubits(target)
        known = {*GATES, *vendor_gates(target), "measure"}
        for name, places in target.items():
            if name not in known:
                continue
            if None in places and target.operation_from_name(name).num_qubits == 1:
                places = [(qubit,) for qubit in range(target.num_qubits)]
            listed = self._listed_places(name)
            for place in filter(None, places):
                # A model has errors on those gates that a pair really has, and on no others.
                escapes = frozenset(place) in rated_pairs and listed.isdisjoint({place, None})
                if not (escapes or lacking.intersection(place)):
                    yield name, place

    def _listed_places(self, name: str) -> set[Place | None]:
        return set(self.listed.gates.get(name, ())) if self.own_target is None else set()

    def _gateless_qubits(self, target: Target) -> set[int]:
        """The faulty qubits of a backend's model, which look perfect because they have no gates."""
        if self.own_target is not None or not comes_from_backend(self.model):
            return set()
        named = [p for name, places in self.listed.gates.items() if name in GATES for p in places]
        if not named or None in named:
            return set()
        return set(range(target.num_qubits)).difference(*filter(None, named))

    def _stated(self, name: str, place: Place) -> InstructionProperties:
        target = self.own_target
        stated = target[name].get(place) if target is not None and name in target else None
        return stated or InstructionProperties()

    def error(self, name: str, place: Place) -> float:
        """A gate's average infidelity, or the chance that a readout is wrong."""
        if self.follows_target:
            return self._stated(name, place).error or 0.0
        return self.listed.error(name, place)

    def duration(self, name: str, place: Place) -> float:
        """In seconds."""
        return self._stated(name, place).duration or 0.0

    @cached_property
    def _qubit_properties(self) -> list:
        target = self.own_target if self.follows_target else None
        return (target and target.qubit_properties) or []

    def lifetimes(self, qubit: int) -> tuple[float, float]:
        """T1 and T2 in seconds. As in Aer, T2 is cut to the 2·T1 that physics allows."""
        known = self._qubit_properties[qubit] if self._qubit_properties else None
        t1, t2 = (known and known.t1) or math.inf, (known and known.t2) or math.inf
        return t1, min(t2, 2 * t1)

    def rates(self, target: Target, qubits: Sequence[int]) -> np.ndarray:
        """For each qubit: its two misreadings, its one- and two-qubit errors, 1/T1 and 1/T2."""
        error = self.listed.error if self.is_simulator else self.error
        rows = {qubit: np.zeros(N_RATES) for qubit in qubits}
        places = [(name, place) for name, place in self.places(target) if set(place) <= set(rows)]
        for name in entangling(target.operation_names):
            if None in target[name]:
                places += [(name, pair) for pair in permutations(qubits, 2)]
        for name, place in places:
            column = 0 if name == "measure" else min(len(place), 2) + 1
            rows[place[0]][column] += error(name, place)
        for qubit, row in rows.items():
            row[1] = self.listed.confusion(qubit)[1, 0]
            row[4:] = _MICROSECOND / np.array(self.lifetimes(qubit))
        return np.array(list(rows.values()))
