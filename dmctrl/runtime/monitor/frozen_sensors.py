"""A sensor that reads a constant, or only noise. So does one on a quiet rig, and only a push tells the two apart."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.channels.calibration import CalibratedSensor
from dmctrl.core.types import Array
from dmctrl.runtime.link import Fault
from dmctrl.runtime.monitor.governor import BLOCKS
from dmctrl.runtime.monitor.history import History
from dmctrl.systems.linear import LinearSystem

_IMPROBABLE = 1e-7
_BAND = 7.0  # the noise's peak to peak, over its rms
_MOVING, _NUDGE, _LEAST_NUDGE = 10, 3, 2  # over that band
_MOST_NUDGE, _BACKOFF = 8.0, 4
_UNAIDED = 8 * BLOCKS  # the wait, where there is no nudge


class Nudge(NamedTuple):
    force: Array  # it is steady
    band: float  # it moves the sensor by far more than this, peak to peak
    most: float  # the multiple of it that is tried last


def nudges(
    model: LinearSystem, sensors: Sequence[CalibratedSensor], limits: Array, steps: Array, periods: int
) -> list[Nudge | None]:
    """For each sensor, a small force that plainly moves it in so many periods, or None.

    `steps` are those of the actuators' outputs.
    """
    state, peaks = np.zeros(model.B.shape), np.full((len(sensors), len(limits)), 1e-300)
    for _ in range(periods):
        state = model.A @ state + model.B
        peaks = np.maximum(peaks, np.abs(model.C @ state))
    chosen: list[Nudge | None] = []
    for sensor, peak in zip(sensors, peaks, strict=True):
        best, band = int((peak * np.minimum(limits, 1e30)).argmax()), _BAND * sensor.noise
        force = min(max(_NUDGE * band / peak[best], 4 * steps[best]), limits[best])
        is_over_noise, most = force * peak[best] >= _LEAST_NUDGE * band, min(_MOST_NUDGE, limits[best] / force)
        nudge = Nudge(force * np.eye(len(limits))[best], band * is_over_noise, most)
        is_plain = force * peak[best] >= _LEAST_NUDGE * 1.5 * sensor.quantum and peak[best] > 1e-6 * peaks.max()
        chosen.append(nudge if is_plain else None)
    return chosen


def _noise_patience(sensor: CalibratedSensor) -> float:
    """So many equal readings are improbable with the stated noise. But an encoder at rest holds its count."""
    spread = math.sqrt(max((sensor.noise / sensor.quantum) ** 2 - 1 / 12, 0))
    if spread < 0.25 or sensor.is_encoder:
        return math.inf
    return 1 + math.log(_IMPROBABLE) / math.log(math.erf(0.5 / (spread * math.sqrt(2))))


class FrozenSensors:
    def __init__(
        self,
        sensors: Sequence[CalibratedSensor],
        nudges: Sequence[Nudge | None],
        history: History,
        block: int,
        lag: int,
    ) -> None:
        """`lag` is the number of blocks until a force is fully applied."""
        self._sensors, self._nudges, self._history, self._block, self._lag = sensors, nudges, history, block, lag
        self._moving = np.array([_MOVING * _BAND * sensor.noise for sensor in sensors])
        self._bands = np.array([nudge.band if nudge else 0.0 for nudge in nudges])
        self._by_noise = [_noise_patience(sensor) for sensor in sensors]
        # A point of a plucked string stays still for up to half of each cycle.
        self._by_motion = [max(3 * block, 8) if nudge else math.inf for nudge in nudges]
        self._constant, self._still = np.zeros((2, len(sensors)), dtype=int)  # samples; the second within its band
        self._was_moving = np.zeros(len(sensors), dtype=bool)
        self.nudge: Array | None = None  # the force to add now
        self.has_reference = False  # a sensor that is held on its target stands still

    def watch(self) -> Iterator[None]:
        """Each step takes a block. Raises Fault."""
        while True:
            yield
            if (place := self._suspect()) is not None:
                yield from self._probe(place)

    def _spread(self, periods: int) -> Array:
        """Peak to peak. It is NaN if every sample was lost."""
        readings = self._history.last(periods).readings
        return np.fmax.reduce(readings) - np.fmin.reduce(readings)

    def _suspect(self) -> int | None:
        """A sensor that has been still for longer than its noise, or the rig's motion, allows."""
        spread = self._spread(self._block + 1)
        self._still = (self._still + self._block) * (spread <= self._bands)
        self._constant = (self._constant + self._block) * (spread == 0)
        if not self._still.any():
            self._was_moving[:] = False
            return None
        cycle = self._history.last(BLOCKS * self._block)
        self._was_moving = (self._was_moving | (np.ptp(cycle.errors, axis=0) > self._moving).any()) & (self._still > 0)
        for place, sensor in enumerate(self._sensors):
            if abs(cycle.readings[-1, place]) > sensor.clips_at / 2 and self._still[place] < len(cycle.readings):
                continue  # a large motion may be clipped
            is_stopped = self._was_moving[place] and self._still[place] >= self._by_motion[place]
            is_on_target = self.has_reference and abs(cycle.errors[-1, place]) < self._moving[place]
            if (is_stopped and not is_on_target) or self._constant[place] >= self._by_noise[place]:
                return place
        return None

    def _probe(self, place: int) -> Iterator[None]:
        """First a quarter of the nudge, which moves most sensors. Then all of it, and last more than it needs."""
        nudge, band = self._nudges[place], self._bands[place] * (self._constant[place] < self._still[place])
        shares = [0.25] * (1 + self._lag) + [-1.0] * (BLOCKS + self._lag) if nudge else [0.0] * _UNAIDED
        shares += [nudge.most] * BLOCKS if nudge and nudge.most > 2 else []
        periods = self._block
        for share in shares:
            self.nudge = nudge and share * nudge.force
            yield
            periods += self._block
            if self._spread(periods)[place] > band:
                break
        else:
            readings = self._history.last(periods).readings[:, place]
            if np.isnan(readings).mean() < 0.5:
                raise _fault(self._sensors[place], float(np.nanmean(readings)), nudge is not None)
        if self._constant[place] >= self._by_noise[place]:  # it has less noise than stated
            self._by_noise[place] = math.inf
        self._by_motion[place] *= _BACKOFF
        self.nudge, self._still[place], self._constant[place] = None, 0, 0


def _fault(sensor: CalibratedSensor, reading: float, was_nudged: bool) -> Fault:
    why = "even under a force that should move it" if was_nudged else "with none of its stated noise"
    return Fault(
        "sensor_frozen",
        f"sensor '{sensor.name}' keeps reading {reading:.4g} {sensor.unit}, {why}. Check its power, wires and channel"
        + (", and that the amplifiers are on." if was_nudged else "."),
    )
