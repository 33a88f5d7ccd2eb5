"""The migration of an estimator's entry from format 2 to format 3.

Format 2 has plain mappings where format 3 has records, and its formulas are infix text.
"""

from typing import Any

from .archive import Fields, Record, map_items


def _record(kind: str, old: Fields, **changed: Any) -> Record:
    return Record(kind, Fields(old, **changed))


def _named(old: Fields) -> Record:
    """A part that states its kind: a scaling, a basis or an inverse root."""
    if old["kind"] == "features":
        return _record("features", old, unmixing=None, bypass=None)
    middle = {"middle": _named(old["middle"])} if "middle" in old else {}
    return _record(old["kind"], old, **middle)


def _gate_list(old: Fields) -> Record:
    from ...circuits.preparation.formulas import from_infix

    gates = [
        (name, qubits, tuple(from_infix(a) if isinstance(a, str) else a for a in angles))
        for name, qubits, angles in old["gates"]
    ]
    return _record("gate list", old, gates=gates)


def _feature_map(old: Fields) -> Record:
    return _record("feature map", old, listed=_gate_list(old))


def _with_circuits(value: Any) -> Any:
    """Parameters or attributes, among which any value may be a user's circuit."""
    if isinstance(value, Fields) and list(value) == ["feature map"]:
        return Record("users circuit", Fields(feature_map=_feature_map(value["feature map"])))
    return map_items(_with_circuits, value)


def _encoder(old: Fields) -> Record:
    if old["kind"] != "feature map":
        return _named(old)
    scaling, feature_map = _named(old["scaling"]), _feature_map(old["feature_map"])
    return Record("mapped features", Fields(scaling=scaling, feature_map=feature_map))


def _centroids(old: Fields) -> Record:
    basis = _named(old["basis"])
    if old["kind"] == "matrices":
        return _record("matrices", old, basis=basis)
    return _record("weighted states", old, basis=basis, states=_named(old))


def _measurement(old: Fields) -> Record:
    basis = _named(old["basis"])
    if "root" not in old:
        return _record("measurement", old, basis=basis, outcomes=old["vectors"])
    kind = "whitened coordinates" if "columns" in old else "whitened overlaps"
    outcomes = _record(kind, old, basis=basis, root=_named(old["root"]))
    return _record("measurement", old, basis=basis, outcomes=outcomes)


def _preparation(old: Fields) -> Record:
    match old["kind"]:
        case "feature map":
            return _feature_map(old)
        case "circuits":
            return _record("circuits", old, gates=_gate_list(old))
    return _record("tree", old, is_mixed=old["kind"] == "purified")


def _device(old: Fields) -> Fields:
    return Fields(old, plain=old["placement"] == "format 1", patches=1, other_patches=[])


# What becomes of each field of a model.
_FIELDS = {
    "encoder": _encoder,
    "basis": _named,
    "centroids": _centroids,
    "measurement": _measurement,
    "preparation": _preparation,
    "gates": lambda old: _record("compiled", old),
    "device": _device,
}


def migrate(old: Fields, device: Any) -> Fields:
    fields, attributes = Fields(old["model"]), _with_circuits(old["attributes"])
    for name, change in _FIELDS.items():
        if fields.get(name) is not None:
            fields[name] = change(fields[name])
    attributes["present"] = fields.get("present")
    model: Fields | Record = fields
    match old["estimator"]:
        case "HelstromClassifierCV":
            model = migrate(fields["best_estimator"], device)
        case "AerHelstromClassifier":
            model = Fields(fields, other_tables=[], ideal_weights=None, register=None)
        case "HelstromClassifier":
            found = _record("discrimination", fields, success=attributes["success_probability"])
            model = _record("exact", fields, discrimination=found)
        case "QuantumNearestMeanClassifier":
            model = Record("nearest mean", fields)
    parameters = _with_circuits(old["parameters"])
    return Fields(old, parameters=parameters, attributes=attributes, model=model)
