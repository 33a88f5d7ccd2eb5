"""Copies of noise models and backends that later changes to the originals cannot reach."""

import copy
from typing import Any, NoReturn

from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel


class BackendSnapshot(BackendV2):
    """A backend's name, target, repetition delay and limit on shots, without its connection."""

    def __init__(self, backend: BackendV2) -> None:
        super().__init__(name=backend.name)
        self._target = copy.deepcopy(backend.target)
        self.default_rep_delay = getattr(backend, "default_rep_delay", None)
        self.MAX_SHOTS = getattr(backend, "MAX_SHOTS", None)

    @property
    def target(self) -> Target:
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("A snapshot describes a backend, and runs no jobs.")


def detached(value: Any) -> Any:
    """A copy of all that can change in `value`.

    A deep copy of a large device's noise model takes a second. Aer replaces an error and never
    edits it, so the errors are shared here, and only what holds them is copied.
    """
    if isinstance(value, NoiseModel | AerSimulator):
        twin = copy.copy(value)
        vars(twin).update(detached(vars(value)))
        return twin
    if isinstance(value, BackendV2):
        return value if isinstance(value, BackendSnapshot) else BackendSnapshot(value)
    if isinstance(value, Options):
        return Options(**detached(dict(value)))
    if isinstance(value, dict):
        return {key: detached(item) for key, item in value.items()}
    if isinstance(value, list | set):
        return copy.copy(value)
    return copy.deepcopy(value) if isinstance(value, Target) else value
