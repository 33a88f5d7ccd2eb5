"""How much of a classifier's signal a device keeps."""

import numpy as np

# A device that keeps less of the contrast needs 400 times the shots for the same labels.
LEAST_CONTRAST = 0.05
# Leads this small are rounding error.
_NO_LEADS = 1e-20


def contrast(proba: np.ndarray, before: np.ndarray) -> float | None:
    """The slope of the leads over an even guess, against those without noise, if there were any."""
    leads, were = proba - 1 / proba.shape[1], before - 1 / proba.shape[1]
    scale = np.square(were).sum()
    return float((leads * were).sum() / scale) if scale > _NO_LEADS else None
