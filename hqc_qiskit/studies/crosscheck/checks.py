"""The checks. A new one is a function, a row here, and a field and a line of the report."""

from collections.abc import Callable

from . import agreement, counts, encoding, gates, joint, outputs, training, witnesses
from .trial import Finding, Trial

# By the report's field. A check that does not apply, or would take too long, gives None.
CHECKS: dict[str, Callable[[Trial], Finding | None]] = {
    "encoding_error": encoding.encoding_error,
    "success_error": witnesses.success_error,
    "formula_error": witnesses.formula_error,
    "centroid_distance": agreement.centroid_distance,
    "bound_difference": agreement.bound_difference,
    "max_probability_difference": agreement.max_probability_difference,
    "training_difference": training.training_difference,
    "tomography_error": training.tomography_error,
    "silent_difference": gates.silent_difference,
    "published_difference": gates.published_difference,
    "two_qubit_gates": gates.two_qubit_gates,
    "joint_probability_difference": joint.joint_probability_difference,
    "joint_counts_p_value": counts.joint_counts_p_value,
    "counts_p_value": counts.counts_p_value_of,
    "misspent_rows": outputs.misspent_rows,
    "output_difference": outputs.output_difference,
}
# A verdict without these would mean nothing. Others give way to the memory limit.
ESSENTIAL = ("bound_difference", "max_probability_difference", "output_difference")
