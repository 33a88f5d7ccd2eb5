"""Qiskit's synthesis of a measurement's unitary, repaired where it is only approximate."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.synthesis import OneQubitEulerDecomposer, qs_decomposition

from ...maths.linalg import matmul
from ...maths.measurements.measurement import Measurement
from ...maths.memory import format_count
from ...progress import step
from .compiled import CompiledMeasurement
from .dilation import dilate, n_strings_needed, polished, qubits_for
from .multiplexor import gray_code_steps
from .verification import TOLERANCE, realises_unitary

MAX_QUBITS = 9
# Among the thousands of blocks of a larger unitary, Qiskit nearly always rounds one.
_MAX_QUBITS_AT_ONCE = 8
# For the forecast: the time for each entry of the unitary.
_SECONDS_PER_ENTRY = 3e-5


def require_generic(n_qubits: int) -> None:
    """Refuse a size that would take too many gates."""
    if n_qubits > MAX_QUBITS:
        raise ValueError(
            f"Generic synthesis on {n_qubits:,} qubits would need about "
            f"{format_count(4**n_qubits * 11 // 24)} two-qubit gates, and the limit is "
            f"{MAX_QUBITS} qubits. Use fewer copies or features, or max_gates. Real, pure states "
            'can also take synthesis="short".'
        )


def _rotate_top(circuit: QuantumCircuit, rotate: Callable, angles: np.ndarray) -> None:
    top = circuit.num_qubits - 1
    for angle, control in gray_code_steps(angles):
        rotate(angle, top)
        circuit.cx(control, top)


def _append_selected(circuit: QuantumCircuit, first: np.ndarray, second: np.ndarray) -> None:
    """Apply `first` to the lower qubits where the top one is 0, and `second` where it is 1."""
    triangle, after = scipy.linalg.schur(first @ second.conj().T, output="complex")
    phases = np.angle(np.diag(triangle))
    before = np.exp(0.5j * phases)[:, None] * (after.conj().T @ second)
    lower = range(circuit.num_qubits - 1)
    circuit.compose(_exact_circuit(before), lower, inplace=True)
    _rotate_top(circuit, circuit.rz, -phases)
    circuit.compose(_exact_circuit(after), lower, inplace=True)


def _qiskit_circuit(unitary: np.ndarray) -> QuantumCircuit | None:
    """Qiskit's circuit if it is exact: it rounds two-qubit blocks that lie near simpler ones."""
    # Qiskit fails on a matrix that is unitary only to 1e-13. One Newton step repairs that.
    cleaned = 1.5 * unitary - 0.5 * matmul(unitary, matmul(unitary.conj().T, unitary))
    try:
        circuit = qs_decomposition(cleaned)
    except BaseException as error:
        # A failure in its Rust code has a type that cannot be imported, and is no `Exception`.
        if isinstance(error, QiskitError) or type(error).__name__ == "PanicException":
            return None
        raise
    plain = all(instruction.is_standard_gate() for instruction in circuit.data)
    return circuit if plain and realises_unitary(circuit, unitary, TOLERANCE / 10) else None


def _exact_circuit(unitary: np.ndarray) -> QuantumCircuit:
    """Qiskit's circuit, or else one step of the Shannon decomposition and four smaller tries."""
    n_qubits, half = qubits_for(len(unitary)), len(unitary) // 2
    if n_qubits == 1:
        return OneQubitEulerDecomposer("U")(unitary)
    if n_qubits <= _MAX_QUBITS_AT_ONCE and (circuit := _qiskit_circuit(unitary)) is not None:
        return circuit
    after, angles, before = scipy.linalg.cossin(unitary, p=half, q=half, separate=True)
    circuit = QuantumCircuit(n_qubits)
    _append_selected(circuit, *before)
    _rotate_top(circuit, circuit.ry, 2 * angles)
    _append_selected(circuit, *after)
    return circuit


def synthesize_generic(measurement: Measurement) -> CompiledMeasurement:
    """A verified circuit for `measurement` on the whole register space. Vectors may be complex.

    It takes about 0.46 · 4^N two-qubit gates on N qubits, and more than `MAX_QUBITS` are refused.
    """
    require_generic(qubits_for(len(measurement.vectors)))
    n_qubits = qubits_for(n_strings_needed(polished(measurement)[0]))
    require_generic(n_qubits)
    unitary, class_weights = dilate(measurement)
    circuit = QuantumCircuit(n_qubits)
    with step(f"Synthesising {n_qubits} qubits", forecast=_SECONDS_PER_ENTRY * unitary.size):
        circuit.compose(_exact_circuit(unitary.astype(complex)), inplace=True)
    if not realises_unitary(circuit, unitary, 4 * TOLERANCE):
        raise RuntimeError(f"The generic circuit on {n_qubits} qubits failed its verification.")
    return CompiledMeasurement(circuit, class_weights, "generic")
