"""A noise model's errors, listed once: where they act, and how large they are."""

import math
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit_aer.noise import NoiseModel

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
