"""Rotations whose angle depends on the bits of other qubits."""

import numpy as np
import scipy.linalg


def gray_code_steps(angles: np.ndarray) -> list[tuple[float, int]]:
    """A rotation by `angles[j]` where the controls read j, as alternating rotations and flips.

    Each step rotates the target, then reverses its sense of rotation under the control with the
    given position. There must be at least one control. The last step names the highest.
    """
    size = len(angles)
    walsh = scipy.linalg.hadamard(size, dtype=float) @ angles / size
    codes = [step ^ (step >> 1) for step in range(size)]
    return [
        (float(walsh[code]), (code ^ following).bit_length() - 1)
        for code, following in zip(codes, [*codes[1:], 0], strict=True)
    ]
