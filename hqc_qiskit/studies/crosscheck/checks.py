"""The checks. A new one is a function, a row here, and a field and a line of the report."""

from collections.abc import Callable

from . import agreement, counts, gates, joint, outputs
from .trial import Finding, Trial

# By the report's field. A check that does not apply, or would take too long, gives None.
CHECKS: dict[str, Callable[[Trial], Finding | None]] = {
    "centroid_distance": agreement.centroid_distance,
    "bound_difference": agreement.bound_difference,
    "max_probability_difference": agreement.max_probability_difference,
    "silent_difference": gates.silent_difference,
    "joint_probability_difference": joint.joint_probability_difference,
    "joint_counts_p_value": counts.joint_counts_p_value,
    "counts_p_value": counts.counts_p_value_of,
    "misspent_rows": outputs.misspent_rows,
    "output_difference": outputs.output_difference,
}
