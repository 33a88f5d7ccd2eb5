"""A noise model, backend or simulator as gates, error rates, times and noise channels."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, lru_cache, reduce
from itertools import permutations
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.utils import insert_noise

from ..steps import channel
from .device import comes_from_backend, declared_model

# --------------------------------------------------------------------------------------------------
# Transpiler targets.

GATES = {n: op for n, op in get_standard_gate_name_mapping().items() if isinstance(op, Gate)}
# With RZ, any one of these makes every one-qubit gate.
TILTING = {"h", "r", "rx", "ry", "sx", "sxdg", "u", "u2", "u3"}


def entangling(names: Collection[str]) -> set[str]:
    """Those of the names that are two-qubit gates which can entangle."""
    return {name for name in names if name in GATES and GATES[name].num_qubits == 2} - {"swap"}


def vendor_gates(target: Target) -> set[str]:
    """The gates of a target that turns its qubits with none of Qiskit's, as IonQ's native one."""
    if TILTING.intersection(target.operation_names):
        return set()
    names = set(target.operation_names) - set(GATES)
    return {name for name in names if isinstance(target.operation_from_name(name), Gate)}


def tilting(target: Target) -> set[str]:
    """The names of which a qubit needs one to leave |0⟩."""
    return vendor_gates(target) or TILTING


def bounded_gates(target: Target) -> set[str]:
    """The gates that take only some angles, as IBM's fractional RZZ."""
    return {name for name in target.operation_names if target.gate_has_angle_bounds(name)}


def _noisy_basis(offered: Collection[str], noisy: Collection[str]) -> list[str]:
    """The gates to decompose into. Where a noisy gate can do a job, no noiseless one may."""
    one = {name for name in offered if name in GATES and GATES[name].num_qubits == 1}
    if one & set(noisy) & TILTING:
        one = one & set(noisy) | ({"rz"} if "rz" in one else one & {"p", "u1"})
    return sorted(one | (entangling(noisy) or entangling(offered)))


def has_pairs(target: Target) -> bool:
    return any(len(qubits or ()) == 2 for qubits in target.qargs or ())


def target_from_names(
    offered: Collection[str], noisy: Collection[str], pairs: Sequence[Sequence[int]], width: int
) -> Target:
    """A target on the directed `pairs`, or without any, on `width` qubits that are all coupled."""
    return Target.from_configuration(
        [*_noisy_basis({*offered, *noisy}, noisy), "measure"],
        num_qubits=None if pairs else width,
        coupling_map=CouplingMap(list(pairs)) if pairs else None,
    )


def restrict(
    target: Target,
    qubits: Sequence[int],
    without: Collection[tuple[str, tuple[int, ...] | None]] = (),
) -> Target:
    """The part of `target` on `qubits`, renumbered from 0 in that order, `without` some gates."""
    local = {physical: position for position, physical in enumerate(qubits)}
    properties = target.qubit_properties and [target.qubit_properties[q] for q in qubits]
    patch = Target(num_qubits=len(qubits), dt=target.dt, qubit_properties=properties or None)
    for name, places in target.items():
        operation = target.operation_from_name(name)
        if not (isinstance(operation, Gate) or name == "measure"):
            continue
        if None in places:
            if operation.num_qubits <= len(qubits) and (name, None) not in without:
                patch.add_instruction(operation, name=name)
        elif inside := {
            tuple(local[q] for q in place): details
            for place, details in places.items()
            if place[0] in local and local.keys() >= set(place) and (name, place) not in without
        }:
            patch.add_instruction(operation, inside, name=name)
    return patch


# --------------------------------------------------------------------------------------------------
# The errors of a noise model.

Place = tuple[int, ...]

_STANDARD = get_standard_gate_name_mapping()
_RESET = [np.array([[1, 0], [0, 0]]), np.array([[0, 1], [0, 0]])]


def _kraus_fidelity(operators: list[np.ndarray]) -> float:
    return sum(abs(np.trace(k)) ** 2 for k in operators) / len(operators[0]) ** 2


@cache
def _named_fidelity(name: str, *params: Any) -> float:
    if name == "pauli":
        return float(set(params[0]) == {"I"})
    if name == "reset":
        return _kraus_fidelity(_RESET)
    if name not in _STANDARD:
        return 0.0  # An operation of the user's own making counts as a full error.
    return _kraus_fidelity([_STANDARD[name].base_class(*params).to_matrix()])


def _fidelity(instruction: dict[str, Any]) -> float:
    """The process fidelity, Σ|tr K|² / d², of one instruction in an error."""
    name, params = instruction["name"], instruction.get("params", ())
    if name in ("kraus", "unitary"):
        return _kraus_fidelity(params)
    return _named_fidelity(name, *params)


class ModelErrors:
    """`gates[name][place]` and `readouts[place]`, where the place None stands for all others."""

    def __init__(self, model: NoiseModel) -> None:
        self.gates: dict[str, dict[Place | None, dict[str, Any]]] = defaultdict(dict)
        self.readouts: dict[Place | None, np.ndarray] = {}
        self._sizes: dict[str, float] = {}
        for error in model.to_dict()["errors"]:
            place = tuple(error["gate_qubits"][0]) if "gate_qubits" in error else None
            if error["type"] == "roerror":
                self.readouts[place] = np.array(error["probabilities"])
            else:
                self.gates[error["operations"][0]][place] = error

    def confusion(self, qubit: int) -> np.ndarray:
        """The chance of each reading (column) for each true bit (row)."""
        return self.readouts.get((qubit,), self.readouts.get(None, np.eye(2)))

    def find(self, name: str, place: Place) -> dict[str, Any] | None:
        places = self.gates.get(name, {})
        return places.get(place, places.get(None))

    def error(self, name: str, place: Place) -> float:
        """The error rate as a backend would state it: the average infidelity of a gate.

        The fidelities of an error's parts are multiplied, which is right to first order, and a
        hundred times faster than composing the channels of a whole device.
        """
        misread = 1 - self.confusion(place[0]).trace() / 2 if name == "measure" else 0.0
        if (error := self.find(name, place)) is None:
            return misread
        if error["id"] not in self._sizes:
            terms = zip(error["probabilities"], error["instructions"], strict=True)
            self._sizes[error["id"]] = 1 - sum(p * math.prod(map(_fidelity, t)) for p, t in terms)
        levels = 2 ** len(place)
        return misread + self._sizes[error["id"]] * levels / (levels + 1)


# --------------------------------------------------------------------------------------------------
# `Hardware`: one view of any source.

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

    @cached_property
    def is_simulator(self) -> bool:
        """Whether the noise is a model's, and does not follow from the target."""
        return isinstance(self.source, NoiseModel | AerSimulator)

    @cached_property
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


# --------------------------------------------------------------------------------------------------
# Channels, which fits share.

# A few megabytes, and all the gates of a large device.
_MOST_CACHED = 1024


def _relaxing(seconds: float, t1: float, t2: float) -> np.ndarray:
    """The population of |1⟩ falls as exp(−t/T1), and the coherence as exp(−t/T2)."""
    excited, coherent = np.exp(-seconds / t1), np.exp(-seconds / t2)
    matrix = np.diag([1, coherent, coherent, excited]).astype(complex)
    matrix[0, 3] = 1 - excited
    return matrix


def relaxation(seconds: float, t1: float, t2: float) -> Instruction | None:
    """A wait."""
    matrix = _relaxing(seconds, t1, t2)
    return None if matrix[1, 1] == 1 else channel(matrix)


@lru_cache(_MOST_CACHED)
def stated_channel(
    error: float, duration: float, lifetimes: tuple[tuple[float, float], ...]
) -> Instruction | None:
    """What `NoiseModel.from_backend` puts after a gate on qubits with these T1 and T2.

    That is as much depolarising as brings the infidelity to `error`, and then relaxation. Aer
    builds it from up to 144 circuits, which for a whole chip would be most of a fit.
    """
    matrix = reduce(SuperOp.expand, (SuperOp(_relaxing(duration, *q)) for q in lifetimes)).data
    levels = 2 ** len(lifetimes)
    fidelity = (matrix.trace().real / levels + 1) / (levels + 1)
    if (missing := min(error, levels / (levels + 1)) - (1 - fidelity)) > 0:
        strength = min(levels * missing / (levels * fidelity - 1), levels**2 / (levels**2 - 1))
        identity = np.eye(levels).ravel()
        matrix = (1 - strength) * matrix + strength / levels * np.outer(matrix @ identity, identity)
    return None if np.array_equal(matrix, np.eye(levels**2)) else channel(matrix)


_by_id: dict[str, Instruction] = {}


def model_channel(model: NoiseModel, error_id: str, name: str, place: Place) -> Instruction:
    """The error that `model` attaches to `name` on `place`, which Aer knows by `error_id`."""
    if (found := _by_id.get(error_id)) is None:
        if len(_by_id) >= _MOST_CACHED:
            _by_id.clear()
        probe = QuantumCircuit(max(place) + 1)
        probe.append(Instruction(name, len(place), 0, []), place)
        error = insert_noise(probe, model).data[1].operation
        found = _by_id[error_id] = channel(SuperOp(error).data)
    return found
