"""Rotations whose angle depends on the bits of other qubits."""

import numpy as np

from ...maths.linalg import apply_per_axis

_MEAN_AND_HALF_DIFFERENCE = np.array([[0.5, 0.5], [0.5, -0.5]])


def gray_code_steps(angles: np.ndarray) -> list[tuple[float, int]]:
    """A rotation by `angles[j]` where the controls read j, as alternating rotations and flips.

    Each step rotates the target, then reverses its sense of rotation under the control with the
    given position. There must be at least one control. The last step names the highest.
    """
    n_controls = len(angles).bit_length() - 1
    per_bit = angles.reshape((2,) * n_controls)
    walsh = apply_per_axis([_MEAN_AND_HALF_DIFFERENCE] * n_controls, per_bit).ravel()
    codes = [step ^ (step >> 1) for step in range(len(angles))]
    return [
        (float(walsh[code]), (code ^ following).bit_length() - 1)
        for code, following in zip(codes, [*codes[1:], 0], strict=True)
    ]
