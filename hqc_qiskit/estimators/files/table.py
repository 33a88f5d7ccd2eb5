"""The table of the classes that a model file can hold, and the two functions that walk it."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from ...maths.bases import GramBasis, ProductBasis, SymmetricBasis
from ...maths.centroids import MatrixEnsemble, StateEnsemble
from ...maths.encoding import Encoder
from ...maths.inverse_root import DenseRoot, ReflectedRoot, SpectralRoot
from ...maths.measurements.measurement import (
    Discrimination,
    Measurement,
    WhitenedCoordinates,
    WhitenedOverlaps,
)
from ...maths.measurements.ridge import KernelMeasurement
from ...maths.states import GivenStates, MixedStates, PureStates
from ..exact import ExactModel, NearestMeanModel
from ..validation import is_circuit
from .archive import DamagedError, Fields, Record, map_items


class Stored(NamedTuple):
    """A class, with its name and the names of its fields in files.

    The `fields` are in the order of the constructor. Each is read from the attribute of its name,
    or as in "name:attribute" from another. A class that does not hold its fields has a `view` that
    does, and a function to `build` it from them.
    """

    kind: str
    cls: type
    fields: str
    view: Callable[[Any], Any] = lambda value: value
    build: Callable[..., Any] | None = None

    @property
    def attributes(self) -> dict[str, str]:
        return {word.split(":")[0]: word.split(":")[-1] for word in self.fields.split()}


def table() -> Iterator[Stored]:
    """Every row. Those of circuits come last, so that an exact model never imports Qiskit."""
    yield from [
        Stored(
            "features",
            Encoder,
            "encoding unit centre gain longest knee offset mixing bend unmixing bypass",
        ),
        Stored("states", GivenStates, "levels"),
        Stored("symmetric", SymmetricBasis, "levels n_copies"),
        Stored("product", ProductBasis, "levels n_copies"),
        Stored("gram", GramBasis, "pivots triangle n_copies"),
        Stored("pure states", PureStates, "vectors"),
        Stored("mixed states", MixedStates, "registers"),
        Stored("weighted states", StateEnsemble, "basis states weights"),
        Stored("matrices", MatrixEnsemble, "basis matrices:centroids"),
        Stored("spectral", SpectralRoot, "vectors gains"),
        Stored("dense", DenseRoot, "matrix"),
        Stored("reflected", ReflectedRoot, "reflectors panels middle"),
        Stored("whitened coordinates", WhitenedCoordinates, "basis root columns"),
        Stored("whitened overlaps", WhitenedOverlaps, "basis root states lengths"),
        Stored("measurement", Measurement, "basis outcomes labels null_shares"),
        Stored("kernel measurement", KernelMeasurement, "basis centres coefficients intercepts"),
        Stored("discrimination", Discrimination, "measurement success"),
        Stored("exact", ExactModel, "encoder centroids priors bound:known_bound discrimination"),
        Stored("nearest mean", NearestMeanModel, "encoder basis factors"),
    ]

    from ...circuits.gates import AMPLITUDES, GATE_NAMES, Gate, GateList
    from ...circuits.preparation.users import CircuitShape, FeatureMap, MappedEncoder
    from ...circuits.preparation.vectors import Preparation
    from ...circuits.synthesis import CompiledMeasurement

    def gate_list(n_qubits: int, listed: list[Any]) -> GateList:
        gates = tuple(Gate(*gate) for gate in listed)
        if unknown := {gate.name for gate in gates}.difference(GATE_NAMES, [AMPLITUDES]):
            raise DamagedError(f"it has the unknown gates {sorted(unknown)}")
        return GateList(n_qubits, gates)

    compiled_fields = "n_qubits names qubits angles global_phase class_weights method"

    def as_arrays(compiled: CompiledMeasurement) -> SimpleNamespace:
        return SimpleNamespace(**GateList.of(compiled.circuit).arrays(), **vars(compiled))

    def from_arrays(*values: Any) -> CompiledMeasurement:
        fields = dict(zip(compiled_fields.split(), values, strict=True))
        return CompiledMeasurement(GateList.from_arrays(fields).circuit(), *values[-2:])

    yield from [
        Stored("gate list", GateList, "n_qubits gates", build=gate_list),
        Stored("feature map", FeatureMap, "listed n_features"),
        Stored("mapped features", MappedEncoder, "scaling feature_map"),
        Stored("circuits", CircuitShape, "gates"),
        Stored("tree", Preparation, "levels gates is_mixed"),
        Stored(
            "compiled",
            CompiledMeasurement,
            compiled_fields,
            as_arrays,
            from_arrays,
        ),
        Stored("users circuit", _UsersCircuit, "feature_map", build=FeatureMap.circuit),
    ]


class _UsersCircuit(NamedTuple):
    """A parameter's value that was given as Qiskit's circuit, and is loaded as one."""

    feature_map: Any


def export_value(value: Any) -> Any:
    """`value` with a `Record` in the place of each object that has a row in the table."""
    if is_circuit(value):
        from ...circuits.preparation.users import FeatureMap

        value = _UsersCircuit(FeatureMap.of(value))
    is_ours = type(value).__module__.startswith("hqc_qiskit.") and not isinstance(value, Fields)
    for row in table() if is_ours else ():
        if type(value) is row.cls:
            view = row.view(value)
            fields = {name: getattr(view, at) for name, at in row.attributes.items()}
            return Record(row.kind, map_items(export_value, fields))
    return map_items(export_value, value)


def import_value(value: Any) -> Any:
    """The inverse of `export_value`."""
    if not isinstance(value, Record):
        return map_items(import_value, value)
    for row in table():
        if row.kind == value.kind:
            fields = [import_value(value.fields[name]) for name in row.attributes]
            return (row.build or row.cls)(*fields)
    raise DamagedError(f"it has a part of the unknown kind {value.kind!r}")
