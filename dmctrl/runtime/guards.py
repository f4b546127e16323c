"""Watchers that end a run when the sensors say that something is wrong."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dmctrl.runtime.hardware import Fault, Sample
from dmctrl.types import Array


class Guard(Protocol):
    def check(self, sample: Sample) -> None:
        """Raises Fault."""


class WatchedSensor(NamedTuple):
    name: str
    trip: float  # m; infinite if there is none
    range: float  # m
    noise: float  # m rms, quantisation included


class SensorGuard:
    """A sensor past its trip level, or at its full range for `patience` samples running."""

    def __init__(self, sensors: Sequence[WatchedSensor], patience: int) -> None:
        self._sensors, self._patience = sensors, patience
        self._samples_at_range = [0] * len(sensors)

    def check(self, sample: Sample) -> None:
        for place, (sensor, value) in enumerate(zip(self._sensors, sample.sensors.tolist(), strict=True)):
            # A sensor at its range may be anywhere beyond it, so that passes any trip level.
            if abs(value) > sensor.trip or (sample.at_range[place] and math.isfinite(sensor.trip)):
                raise Fault(
                    "trip",
                    f"sensor '{sensor.name}' read {value:.4g} m, and its trip level is {sensor.trip:g} m. "
                    "Let the rig come to rest and inspect it before the next run.",
                )
            self._samples_at_range[place] = self._samples_at_range[place] + 1 if sample.at_range[place] else 0
            if self._samples_at_range[place] >= self._patience:
                raise Fault(
                    "sensor_stuck",
                    f"sensor '{sensor.name}' has been stuck at its range of {sensor.range:g} m for "
                    f"{self._patience} samples. Check its wiring and alignment, or use a smaller motion.",
                )


class GrowthGuard:
    """Under feedback: an error from the reference whose rms keeps rising from one vibration period to the next.

    A pluck is a jump. It raises at most two windows, the one that it falls in and the next, so the two
    largest rises of a streak never count.
    """

    RISES = 4
    GROWTH = 1.2  # over the streak, less its two largest rises
    NOISE_MARGIN = 5

    def __init__(self, sensors: Sequence[WatchedSensor], expected: Callable[[int], Array | float], window: int) -> None:
        """`window` is the fundamental's period, in samples."""
        self._expected, self._window = expected, window
        self._weights = np.array([1 / sensor.range for sensor in sensors])
        self._floor = self.NOISE_MARGIN * math.hypot(*(sensor.noise / sensor.range for sensor in sensors))
        self._squares, self._count, self._last_rms = 0.0, 0, math.inf
        self._rises: deque[float] = deque(maxlen=1000)

    def check(self, sample: Sample) -> None:
        error = (sample.sensors - self._expected(sample.index)) * self._weights
        self._squares += error @ error
        self._count += 1
        if self._count < self._window:
            return
        rms = max(math.sqrt(self._squares / self._count), self._floor)
        if rms > self._last_rms:
            self._rises.append(rms / self._last_rms)
        else:
            self._rises.clear()
        self._squares, self._count, self._last_rms = 0.0, 0, rms
        if len(self._rises) >= self.RISES and math.prod(sorted(self._rises)[:-2]) >= self.GROWTH:
            raise Fault(
                "growth",
                f"under feedback the vibration has grown for {len(self._rises)} periods running, by a factor of "
                f"{math.prod(self._rises):.2g}. Check the sign of each actuator and sensor (gain: -1 if it is "
                "reversed), then the model's parameters.",
            )
