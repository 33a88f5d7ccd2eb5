"""How release 0.1.0 placed circuits. Its files store no qubits, so its rule must find them again.

Nothing here may change, its faults included: a saved model keeps its predictions.
"""

import math
from collections import defaultdict
from dataclasses import replace

from qiskit.transpiler import Target
from qiskit_aer.primitives import SamplerV2

from .device import Device, backend_of
from .hardware import Hardware, restrict
from .layout import Patch, transpile_plainly
from .placement import Placer

_BEAM_WIDTH = 300
# A coupling carries several gates in each shot, and a qubit is read once.
_GATES_PER_EDGE = 5
# Leaving the line costs about a SWAP on a poor coupling, and at equal cost never wins.
_BRANCH_COST = 0.2


def _costs(target: Target) -> tuple[dict[int, float], dict[int, dict[int, float]]]:
    """Minus the log of the contrast that each qubit, and each coupling, leaves."""
    qubits: dict[int, float] = defaultdict(float)
    edges: dict[int, dict[int, float]] = defaultdict(dict)
    for name, places in target.items():
        for place, details in places.items():
            error = (details and details.error) or 0.0
            loss = -math.log(max(1e-9, 1 - (2 * error if name == "measure" else error)))
            if place is not None and len(place) == 1:
                qubits[place[0]] += loss
            elif place is not None and len(place) == 2:
                for a, b in (place, place[::-1]):
                    edges[a][b] = min(_GATES_PER_EDGE * loss, edges[a].get(b, math.inf))
    return qubits, edges


def _choose_qubits(target: Target, n_register_qubits: int, width: int) -> list[int]:
    """Connected qubits, by a beam search. Ancillas come last, and do not move the registers."""
    qubits, edges = _costs(target)
    beam = [(qubits[q], [q]) for q in range(target.num_qubits)]
    if not edges:
        return sorted(path[0] for _, path in sorted(beam)[:width])
    for size in range(1, width):
        if size == n_register_qubits:
            beam = [min(beam)]
        grown = {
            (cost + edge + qubits[new] + _BRANCH_COST * (old != path[-1]), (*path, new))
            for cost, path in beam
            for old in path
            for new, edge in edges[old].items()
            if new not in path
        }
        if not grown:
            raise ValueError(f"The circuit needs {width} connected qubits, which the device lacks.")
        beam = [(cost, list(path)) for cost, path in sorted(grown)[:_BEAM_WIDTH]]
    return min(beam)[1]


class _Format1Placer(Placer):
    """Takes every gate that a target lists, and knows no more of a sampler than it shows."""

    def _find_hardware(self, device: Device) -> Hardware | None:
        source = device.source
        if isinstance(source, SamplerV2):
            source = source.options.backend_options.get("noise_model")
        elif device.is_sampler:
            source = backend_of(source)
        return None if source is None else Hardware(source)

    def _find_options(self, device: Device) -> dict[str, object]:
        return {}

    def _settled(self, width: int) -> list[int]:
        return []

    def _choose(self, hardware: Hardware, target: Target, width: int) -> list[int]:
        return _choose_qubits(target, self._n_register_qubits, width)

    def _cut(self, hardware: Hardware, target: Target, qubits: list[int]) -> Patch:
        return Patch(restrict(target, qubits), qubits, target.num_qubits, transpile_plainly)


def format_1_placer(device: Device | None, n_register_qubits: int, width: int) -> Placer:
    """The placer of a model from a file of format 1, whose whole circuit has `width` qubits.

    A file that is saved again must record this, since `Placer` makes other gates of a circuit.
    """
    placer = _Format1Placer(device and replace(device, idle_decay=False), n_register_qubits)
    placer.physical_qubits(width)  # A device that is too small is refused now.
    return placer
