"""A wiring test: one actuator held or pulsed at a small force, while the sensors are watched."""

import numpy as np

from dmctrl.control.controller import LARGEST_WINDOW, Controller, Measurement
from dmctrl.core.types import Array


class Bench(Controller):
    """Zero for `quiet` periods, then `forces`: for good, or on and off for `pulse` periods each."""

    feedback = False

    def __init__(self, forces: Array, quiet: int, pulse: int | None, sensors: int) -> None:
        self._forces, self._quiet, self._pulse = forces, quiet, pulse
        self.latest: Measurement | None = None
        self.lowest, self.highest = np.full(sensors, np.inf), np.full(sensors, -np.inf)
        self._sums, self._counts = np.zeros((2, sensors)), [0, 0]  # with the force off, and on

    def _is_on(self, periods: np.ndarray) -> np.ndarray:
        since = periods - self._quiet
        return (since >= 0) & (self._pulse is None or since // self._pulse % 2 == 0)

    def _from(self, first: int) -> Array:
        return np.outer(self._is_on(np.arange(first, first + LARGEST_WINDOW)), self._forces)

    def opening(self) -> Array:
        return self._from(0)

    def observe(self, measurement: Measurement) -> None:
        if measurement.sensors is not None:
            self.latest = measurement
            self.lowest = np.minimum(self.lowest, measurement.sensors)
            self.highest = np.maximum(self.highest, measurement.sensors)
            was_on = int(self._is_on(np.array(measurement.index - 1)))
            self._sums[was_on] += measurement.sensors
            self._counts[was_on] += 1

    def update(self, measurement: Measurement) -> Array:
        self.observe(measurement)
        return self._from(measurement.index + len(measurement.pending))

    def mean(self, force_on: bool) -> Array | None:
        return self._sums[int(force_on)] / self._counts[force_on] if self._counts[force_on] else None
