"""Format 2: the fields of feature maps and of the other ways to prepare a register."""

from ...circuits.preparation import Preparation
from ...circuits.preparation.choice import AnyPreparation
from ...circuits.preparation.feature_map import FeatureMap
from ...circuits.preparation.formulas import from_infix
from ...circuits.preparation.gate_list import AMPLITUDES, GATE_NAMES, GateList, ListedGate
from ...circuits.preparation.purified import Purified
from ...circuits.preparation.row_circuits import CircuitShape
from .archive import DamagedError, Entry, Fields


def _export_gate_list(gates: GateList) -> Entry:
    listed = [tuple(gate) for gate in gates.gates]
    return {"n_qubits": gates.n_qubits, "gates": listed, "notation": "postfix"}


def _in_postfix(gate: ListedGate) -> ListedGate:
    angles = (from_infix(angle) if isinstance(angle, str) else angle for angle in gate.angles)
    return gate._replace(angles=tuple(angles))


def _import_gate_list(entry: Fields) -> GateList:
    gates = tuple(ListedGate(*gate) for gate in entry["gates"])
    if unknown := {gate.name for gate in gates}.difference(GATE_NAMES, [AMPLITUDES]):
        raise DamagedError(f"it has the unknown gates {sorted(unknown)}")
    if entry.get("notation") != "postfix":
        gates = tuple(map(_in_postfix, gates))
    return GateList(entry["n_qubits"], gates)


def export_feature_map(feature_map: FeatureMap) -> Entry:
    return _export_gate_list(feature_map.listed) | {"n_features": feature_map.n_features}


def import_feature_map(entry: Fields) -> FeatureMap:
    return FeatureMap(_import_gate_list(entry), entry["n_features"])


def export_preparation(preparation: AnyPreparation) -> Entry:
    match preparation:
        case FeatureMap():
            return {"kind": "feature map"} | export_feature_map(preparation)
        case CircuitShape():
            return {"kind": "circuits"} | _export_gate_list(preparation.gates)
        case Purified():
            return {
                "kind": "purified",
                "levels": preparation.levels,
                "gates": preparation.tree.gates,
            }
    return {"kind": "tree", "levels": preparation.levels, "gates": preparation.gates}


def _import_purified(entry: Fields) -> Purified:
    levels = entry["levels"]
    return Purified(levels, Preparation(Purified.tree_levels(levels), entry["gates"]))


_IMPORTS = Fields(
    {
        "tree": lambda entry: Preparation(entry["levels"], entry["gates"]),
        "purified": _import_purified,
        "feature map": import_feature_map,
        "circuits": lambda entry: CircuitShape(_import_gate_list(entry)),
    }
)


def import_preparation(entry: Fields) -> AnyPreparation:
    return _IMPORTS[entry["kind"]](entry)
