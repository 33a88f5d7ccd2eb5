"""A circuit in a target's gates, with its qubit i starting on the target's qubit i."""

from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Parameter, SessionEquivalenceLibrary
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Operator
from qiskit.transpiler import Target, generate_preset_pass_manager
from qiskit.transpiler.passes import (
    BasisTranslator,
    GateDirection,
    Optimize1qGatesSimpleCommutation,
)

from ..steps import Step
from .program import Placed
from .targets import GATES, TILTING, entangling, has_pairs, restrict

# Saving pulses takes time quadratic in the gates, and no device keeps a signal through more.
_MOST_CX_TO_TIDY = 300


def transpile_for_device(circuit: QuantumCircuit, target: Target) -> Placed:
    """Level 1, also for pairs with gates of different kinds, and with fewer pulses around CX."""
    if not has_pairs(target):
        return transpile_plainly(circuit, target)
    if len(entangling(target.operation_names)) > 1:
        # Where some pairs have CX and others ECR, Qiskit's own pipeline fails to turn gates round.
        routed, final = transpile_plainly(circuit, _both_ways(target))
        result = transpile_plainly(GateDirection(None, target)(routed), target).circuit
    else:
        result, final = transpile_plainly(circuit, target)
    has_pulses = {"sx", "rz"} <= set(target.operation_names)
    if has_pulses and 0 < result.count_ops().get("cx", 0) <= _MOST_CX_TO_TIDY:
        # SX passes through a CX's target, and RZ through its control, to join the next rotation.
        result = Optimize1qGatesSimpleCommutation(target=target, run_to_completion=True)(result)
    return Placed(result, final)


def translate(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """`circuit`, which is on physical qubits, with each gate that `target` lacks spelled out."""
    return BasisTranslator(SessionEquivalenceLibrary, [], target)(circuit)


def in_standard_gates(steps: list[Step], vendors: set[str]) -> list[Step]:
    """`steps` for Aer, with the `vendors` gates replaced by their maker's own rules."""
    translator, standard = BasisTranslator(SessionEquivalenceLibrary, list(GATES)), []
    for operation, qubits in steps:
        if operation.name not in vendors:
            standard.append(Step(operation, qubits))
        elif not operation.is_parameterized():
            standard.append(Step(UnitaryGate(Operator(operation)), qubits))
        else:
            alone = QuantumCircuit(len(qubits))
            alone.append(operation, alone.qubits)
            for part, own in Placed(translator(alone), []).steps():
                standard.append(Step(part, tuple(qubits[q] for q in own)))
    return standard


def _both_ways(target: Target) -> Target:
    """`target` with each two-qubit gate in the other direction too."""
    both = Target(num_qubits=target.num_qubits)
    for name, places in target.items():
        turned = {place[::-1]: details for place, details in places.items() if place}
        both.add_instruction(target.operation_from_name(name), turned | dict(places), name=name)
    return both


def transpile_plainly(circuit: QuantumCircuit, target: Target) -> Placed:
    """Level 1 with a fixed seed. Models in files of format 1 depend on its very gates."""
    # Qiskit's translator knows no way into RY and RZ alone, so U stands in and is spelled out.
    spell_out = TILTING.intersection(target.operation_names) == {"ry"}
    if spell_out:
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(GATES["u"])
    if "delay" in circuit.count_ops():
        target = restrict(target, range(target.num_qubits))
        target.add_instruction(Delay(Parameter("t")))
    # Higher levels approximate small rotations, and change the amount of noise.
    result = generate_preset_pass_manager(
        1, target=target, initial_layout=list(range(circuit.num_qubits)), seed_transpiler=0
    ).run(circuit)
    placed = Placed.of(result, circuit.num_qubits)
    if not spell_out:
        return placed
    spelled = result.copy_empty_like()
    for item in result.data:
        if item.name == "u":
            theta, phi, lam = item.params
            spelled.rz(lam, item.qubits)
            spelled.ry(theta, item.qubits)
            spelled.rz(phi, item.qubits)
        else:
            spelled.append(item)
    return Placed(spelled, placed.final)
