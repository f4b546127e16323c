"""Open-loop control: stored forces, then zeros."""

import numpy as np

from dmctrl.control.controller import Controller, Measurement
from dmctrl.core.types import Array

_ZERO_PERIODS = 256  # at least as many as any device can hold


class Replay(Controller):
    """With no rows of forces, this is the controller `none`, which only records."""

    feedback = False

    def __init__(self, forces: Array) -> None:
        """`forces` is periods x actuators (N)."""
        self._end = len(forces)
        self._forces = np.pad(forces, ((0, _ZERO_PERIODS), (0, 0)))

    def opening(self) -> Array:
        return self._forces

    def update(self, measurement: Measurement) -> Array:
        return self._forces[min(measurement.index + len(measurement.pending), self._end) :]
