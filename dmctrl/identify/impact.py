"""The force window of impact testing.

Between blows a hammer touches nothing, so what its channel shows then is its own ringing. Taken for a force, that
ringing has a notch in its spectrum, which the structure seems to fill with a mode.
"""

import numpy as np
from scipy.ndimage import binary_dilation, label

from dmctrl.core.types import Array

_BLOW = 0.1  # of the largest value
_MOST_SHARE = 0.02  # of the record, that blows fill
_LEAST_ENERGY = 0.7  # of the channel's, that blows hold
_MARGIN_SAMPLES = 3


def windowed(force: Array) -> Array:
    """Zero between the blows. Any other excitation stays as it is."""
    swing = force - np.median(force)
    swing = swing / (peak := swing[np.abs(swing).argmax()])
    is_blow = swing > _BLOW
    if not (blows := label(is_blow)[1]) or is_blow.mean() > _MOST_SHARE:
        return force
    window = binary_dilation(is_blow, iterations=_MARGIN_SAMPLES + int(is_blow.sum() / blows))
    # A burst, or a pulse that is followed by its opposite, swings both ways.
    if np.sum(swing[window] ** 2) < _LEAST_ENERGY * np.sum(swing**2) or swing.min() < -0.5:
        return force
    return peak * swing * window
