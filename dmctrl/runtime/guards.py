"""Watchers that end a run when the samples say that something is wrong."""

import math
import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np

from dmctrl.control.sign_test import SignTest
from dmctrl.runtime.hardware import Fault, Sample
from dmctrl.types import Array


class Guard(Protocol):
    is_urgent: bool  # it sees a sample before that is answered. One that judges many samples can wait until after

    def check(self, sample: Sample) -> None:
        """Raises Fault."""


class WatchedSensor(NamedTuple):
    name: str
    trip: float  # infinite if there is none
    range: float
    noise: float  # rms, quantisation included
    unit: str = "m"


class SensorGuard:
    """A sensor past its trip level, or at its full range for `patience` samples running, lost ones included."""

    is_urgent = True

    def __init__(self, sensors: Sequence[WatchedSensor], patience: int) -> None:
        self._sensors, self._patience = sensors, patience
        self._at_range_since = [math.inf] * len(sensors)

    def check(self, sample: Sample) -> None:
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


class _Streak:
    """Consecutive rises in an rms, from each block of `size` windows to the next.

    A pluck is a jump. It raises at most two blocks, the one that it falls in and the next, so the two largest
    rises of a streak never count. Longer blocks fluctuate less, so less growth is enough in them.
    """

    def __init__(self, size: int) -> None:
        self.size, self._growth = size, 1 + 0.2 / math.sqrt(size)
        self._block: list[float] = []
        self._last_rms = math.inf
        self.rises: deque[float] = deque(maxlen=1000)

    def is_growth(self, mean_square: float) -> bool:
        self._block.append(mean_square)
        if len(self._block) < self.size:
            return False
        rms = math.sqrt(sum(self._block) / self.size)
        if rms > self._last_rms:
            self.rises.append(rms / self._last_rms)
        else:
            self.rises.clear()
        self._block, self._last_rms = [], rms
        return len(self.rises) >= 5 and math.prod(sorted(self.rises)[:-2]) >= self._growth


class GrowthGuard:
    """Under feedback: an error from the reference that keeps growing, quickly or slowly.

    The error is taken about its mean over each vibration period, so an offset or a steady drift is not growth.
    """

    is_urgent = False

    def __init__(self, sensors: Sequence[WatchedSensor], expected: Callable[[int], Array | float], window: int) -> None:
        """`window` is the fundamental's period, in samples."""
        self._expected, self._window = expected, window
        self._weights = np.array([1 / sensor.range for sensor in sensors])
        # Too small to tell from noise, stated or not.
        self._floor = max(5 * math.hypot(*(sensor.noise / sensor.range for sensor in sensors)), 0.01) ** 2
        self._sums, self._squares, self._count = [0.0] * len(sensors), 0.0, 0
        self._streaks = [_Streak(size) for size in (1, 4, 16)]

    def check(self, sample: Sample) -> None:
        errors = ((sample.sensors - self._expected(sample.index)) * self._weights).tolist()
        self._sums = list(map(operator.add, self._sums, errors))
        self._squares += math.hypot(*errors) ** 2
        self._count += 1
        if self._count < self._window:
            return
        variance = (self._squares - math.hypot(*self._sums) ** 2 / self._count) / self._count
        self._sums, self._squares, self._count = [0.0] * len(errors), 0.0, 0
        for streak in self._streaks:
            if streak.is_growth(max(variance, self._floor)):
                raise Fault(
                    "growth",
                    f"under feedback the vibration has grown for {len(streak.rises) * streak.size} of its periods, "
                    f"by a factor of {math.prod(streak.rises):.2g}. Unless something kept exciting the rig, check "
                    "the sign of each actuator and sensor (gain: -1 if it is reversed), then the model's parameters.",
                )


class SignGuard:
    """Under feedback: an actuator that acts the wrong way round, in two windows running.

    The fits of a window are spread over the ticks after it, one each.
    """

    is_urgent = False

    def __init__(self, test: SignTest, actuators: Sequence[str], sensors: int) -> None:
        self._test, self._names, self._sensors = test, actuators, sensors
        self._ring = np.zeros((test.window, sensors + len(actuators)))  # a reading, and the force that followed it
        self._window, self._fits = self._ring.copy(), list[Any]()
        self._index, self._due, self._suspected = 0, test.window, False

    def check(self, sample: Sample) -> None:
        test, ring, split = self._test, self._ring, self._sensors
        for index in range(self._index, sample.index + 1):  # a lost sample counts as this one
            ring[(index - 1) % test.window, split:] = sample.applied
            ring[index % test.window, :split] = sample.sensors
        self._index = sample.index + 1
        if sample.at_range.count(True):
            self._due, self._fits = sample.index + test.window, []  # a clipped reading fits nothing
        if self._index < self._due:
            return
        if not self._fits:
            self._window = np.roll(ring, -self._index, axis=0)
        self._fits.append(test.fit(len(self._fits), self._window[:, :split], self._window[:, split:]))
        if len(self._fits) < test.fits:
            return
        wrong = test.reversed_actuators(self._fits)
        if wrong is not None and self._suspected:
            names = " and ".join(f"'{name}'" for name in compress(self._names, wrong))
            raise Fault(
                "reversed",
                f"the rig moves against the force of actuator {names}, so feedback drives it. The sign is wrong: swap "
                "those wires, or give gain: -1. If every actuator is named, the sensors' sign may be wrong instead.",
            )
        self._fits, self._suspected = [], wrong is not None
        self._due = self._index + test.window // (8 if self._suspected else 2)


class ClippingGuard:
    """Under feedback: sensors that keep reaching their range, and no less often as time goes on.

    Clipped readings hide growth and a wrong sign. But the time spent at the range rises and falls with the amplitude,
    so feedback that works shortens it from each block to the next. A pluck raises at most two blocks, and the third
    that fails to fall is a fault. No count can fall for ever, so the other guards cannot be kept blind.
    """

    is_urgent = False
    _BLOCK_CYCLES, _CLEAR_CYCLES, _SETBACKS = 8, 3, 3

    def __init__(self, sensors: Sequence[WatchedSensor], cycle: int) -> None:
        """`cycle` is the fundamental's period, in samples."""
        self._sensors, self._cycle = sensors, cycle
        self._index, self._last_clipped = -1, -math.inf
        self._begin_spell(0)

    def _begin_spell(self, index: int) -> None:
        self._began, self._counts = index, [0]  # of clipped samples in each block

    def check(self, sample: Sample) -> None:
        periods, self._index = sample.index - self._index, sample.index  # a lost sample counts as this one
        if True not in sample.at_range:
            return
        if sample.index - self._last_clipped > self._CLEAR_CYCLES * self._cycle:  # the sign test has had its window
            self._begin_spell(sample.index)
        self._last_clipped, counts = sample.index, self._counts
        if sample.index - self._began >= len(counts) * self._BLOCK_CYCLES * self._cycle:
            if sum(map(operator.ge, counts[1:], counts)) >= self._SETBACKS:
                sensor = self._sensors[sample.at_range.index(True)]
                raise Fault(
                    "clipping",
                    f"under feedback, sensor '{sensor.name}' has kept reaching its range of {sensor.range:g} "
                    f"{sensor.unit} for {len(counts) * self._BLOCK_CYCLES} periods of the vibration, which is not "
                    "dying down. Check the sign of each actuator and sensor (gain: -1 if it is reversed). If they are "
                    "right, use a smaller motion or a wider range.",
                )
            counts.append(0)
        counts[-1] += periods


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
