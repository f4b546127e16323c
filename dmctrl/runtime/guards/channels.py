"""The guards of single channels: trip levels, stuck sensors, and an actuator's heat."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from dmctrl.channels.calibration import CalibratedSensor
from dmctrl.core.types import Array
from dmctrl.runtime.link import Fault, Sample


class Guard(Protocol):
    is_urgent: bool  # it sees a sample before that is answered. One that weighs many samples can wait until after

    def check(self, sample: Sample) -> None:
        """Raises Fault."""


class SensorGuard:
    """A sensor past its trip level, or at its full range for `patience` samples running, lost ones included."""

    is_urgent = True

    def __init__(self, sensors: Sequence[CalibratedSensor], patience: int) -> None:
        self._sensors, self._patience = sensors, patience
        self._at_range_since = [math.inf] * len(sensors)
        self.trips = np.array([sensor.trip for sensor in sensors], float)
        self._is_idle = self._has_no_trips = bool(np.isinf(self.trips).all())

    def check(self, sample: Sample) -> None:
        was_idle, self._is_idle = self._is_idle, self._has_no_trips and True not in sample.at_range
        if was_idle and self._is_idle:
            return
        for place, (sensor, value) in enumerate(zip(self._sensors, sample.sensors.tolist(), strict=True)):
            # A sensor at its range may be anywhere beyond it, so that passes any trip level.
            if abs(value) > sensor.trip or (sample.at_range[place] and math.isfinite(sensor.trip)):
                raise Fault(
                    "trip",
                    f"sensor '{sensor.name}' read {value:.4g} {sensor.unit}, "
                    f"{'the end of its range, which may hide' if sample.at_range[place] else 'past'} "
                    f"its trip level of {sensor.trip:g} {sensor.unit}. "
                    "Let the rig come to rest and inspect it before the next run.",
                )
            since = min(self._at_range_since[place], sample.index) if sample.at_range[place] else math.inf
            self._at_range_since[place] = since
            if sample.index - since + 1 >= self._patience:
                raise Fault(
                    "sensor_stuck",
                    f"sensor '{sensor.name}' has been stuck at its range of {sensor.range:g} {sensor.unit} for "
                    f"{self._patience} samples. Check its wiring and alignment, or use a smaller motion.",
                )


class HeatGuard:
    """An actuator whose applied force, as an rms over the last `window` periods, is past its `rms_limit`."""

    is_urgent = False

    def __init__(self, units: Mapping[str, str], rms_limits: Array, window: int) -> None:
        """`units` has each actuator's, by name."""
        self._units, self._limits = list(units.items()), rms_limits
        self._squares, self._total = np.zeros((window, len(units))), np.zeros(len(units))
        self._index = 0

    def check(self, sample: Sample) -> None:
        window = len(self._squares)
        for period in range(self._index, sample.index):  # a lost sample's force counts as this one's
            self._total += sample.applied**2 - self._squares[period % window]
            self._squares[period % window] = sample.applied**2
        self._index = sample.index
        if (hot := self._total > window * self._limits**2).any():
            (name, unit), limit = self._units[hot.argmax()], self._limits[hot.argmax()]
            raise Fault(
                "rms_limit",
                f"actuator '{name}' has passed its rms_limit of {limit:g} {unit}. "
                "Let it cool, then lower its limit or raise the weight c on the forces.",
            )
