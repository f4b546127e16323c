"""Prediction across the loop's delay."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem


def predictor(model: LinearSystem, delay: int) -> Array:
    """From the present state and the `delay` forces under way, oldest first, to the state that they lead to.

    A law multiplies its gain into this once, so that a tick needs one product.
    """
    ahead = np.eye(len(model.A))
    for _ in range(delay):
        ahead = np.hstack([model.A @ ahead, model.B])
    return ahead
