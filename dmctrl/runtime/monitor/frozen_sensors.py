"""A sensor whose reading has stopped changing. So has that of a quiet rig, and only a push tells the two apart."""

import math
from collections.abc import Sequence

import numpy as np

from dmctrl.control.sampled import Matrices
from dmctrl.runtime.guards import WatchedSensor
from dmctrl.runtime.hardware import Fault
from dmctrl.runtime.monitor.history import History
from dmctrl.types import Array

_IMPROBABLE = 1e-7
_MOVING, _NUDGE, _LEAST_NUDGE = 20, 8, 3  # steps of the converter
_BACKOFF, _MOST_CYCLES = 4, 16


def nudges(model: Matrices, sensors: Sequence[WatchedSensor], limits: Array, periods: int) -> list[Array | None]:
    """For each sensor, a small steady force that plainly moves it in so many periods. None if there is no such force."""
    state, peaks = np.zeros(model.B.shape), np.full((len(sensors), len(limits)), 1e-300)
    for _ in range(periods):
        state = model.A @ state + model.B
        peaks = np.maximum(peaks, np.abs(model.C @ state))
    chosen: list[Array | None] = []
    for sensor, peak in zip(sensors, peaks, strict=True):
        best = int((peak * np.minimum(limits, 1e30)).argmax())
        force = min(_NUDGE * sensor.quantum / peak[best], limits[best])
        is_plain = force * peak[best] >= _LEAST_NUDGE * sensor.quantum and peak[best] > 1e-6 * peaks.max()
        chosen.append(force * np.eye(len(limits))[best] if is_plain else None)
    return chosen


def _noise_patience(sensor: WatchedSensor) -> float:
    """So many equal readings are improbable with the stated noise."""
    spread = math.sqrt(max((sensor.noise / sensor.quantum) ** 2 - 1 / 12, 0))
    if spread < 0.25:
        return math.inf
    return 1 + math.log(_IMPROBABLE) / math.log(math.erf(0.5 / (spread * math.sqrt(2))))


class FrozenSensors:
    def __init__(self, sensors: Sequence[WatchedSensor], history: History, block: int, cycle: int) -> None:
        self._sensors, self._history, self._block, self._cycle = sensors, history, block, cycle
        self._quanta = np.array([sensor.quantum for sensor in sensors])
        self._by_noise = [_noise_patience(sensor) for sensor in sensors]
        self._constant, self._caution = [0] * len(sensors), [1] * len(sensors)
        self._was_moving = [False] * len(sensors)

    def suspect(self) -> int | None:
        """Once a block: a sensor that has been constant for longer than its noise or the rig's motion allows."""
        readings = self._history.last(self._block + 1).readings
        has_changed = np.fmax.reduce(readings) != np.fmin.reduce(readings)
        if has_changed.all():
            self._constant = [0] * len(has_changed)
            return None
        errors = self._history.last(self._cycle).errors
        is_moving = np.ptp(errors, axis=0) > 2 * _MOVING * self._quanta
        for place, sensor in enumerate(self._sensors):
            self._was_moving[place] = is_moving.any() or (self._was_moving[place] and self._constant[place] > 0)
            self._constant[place] = 0 if has_changed[place] else self._constant[place] + self._block
            patience = min(self._by_noise[place], max(self._block, 4) if self._was_moving[place] else math.inf)
            if np.fmax.reduce(np.abs(readings[:, place])) > sensor.range / 2:  # a large motion may be clipped
                patience = max(patience, self._cycle)
            if self._constant[place] >= patience * self._caution[place]:
                return place
        return None

    def has_changed(self, place: int, periods: int) -> bool:
        """Or else too few samples have come to tell."""
        readings = self._history.last(periods).readings[:, place]
        received = readings[np.isfinite(readings)]
        return len(received) < periods / 2 or bool(np.ptp(received))

    def clear(self, place: int) -> None:
        self._constant[place], self._was_moving[place] = 0, False
        self._caution[place] *= _BACKOFF

    def fault(self, place: int, was_nudged: bool) -> Fault:
        sensor = self._sensors[place]
        reading = np.fmax.reduce(self._history.last(self._cycle).readings[:, place])
        why = "even under a force that should move it" if was_nudged else "with none of its stated noise"
        return Fault(
            "sensor_frozen",
            f"sensor '{sensor.name}' keeps reading {reading:.4g} {sensor.unit}, {why}. Check its power, wires and "
            "channel" + (", and that the amplifiers are on." if was_nudged else "."),
        )
