"""The guards that a rig's run gets."""

import math
from collections.abc import Callable

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.runtime.guards.channels import Guard, HeatGuard, SensorGuard
from dmctrl.runtime.guards.loss import UPRIGHT, LossGuard
from dmctrl.runtime.job import Job
from dmctrl.runtime.link import Sample

_STUCK_S = 0.2
_STUCK_SHARE = 0.8  # of the watchdog time less the round trip; the rest is for frames that the line loses


def guards_of(job: Job) -> list[Guard]:
    plant, guards = job.plant, list[Guard]()
    if np.isfinite(plant.rms_limits).any():
        units = {name: actuator.unit for name, actuator in plant.actuators.items()}
        guards.append(HeatGuard(units, plant.rms_limits, plant.rms_window))
    if not plant.sensors:
        return guards
    guards.append(SensorGuard(plant.calibrated_sensors, _stuck_samples(plant, job.watchdog)))
    if job.compensator is not None:
        if plant.model.has_large_motion or not _is_stable(plant):
            guards.append(loss_guard(plant, job.controller.expected))
    elif job.controller.feedback and job.controller.regulates and plant.model.toppling_sensors:
        guards.append(_OnceUpright(plant))
    return guards


def _stuck_samples(plant: Plant, watchdog: int) -> int:
    """A vibration that clips leaves the range within half its period. But the stop is due within the watchdog time."""
    clipping = max(math.ceil(min(plant.vibration_period_s / 2, _STUCK_S) / plant.period), 3)
    return min(clipping, max(int(_STUCK_SHARE * (watchdog - plant.delay)), 1))


def loss_guard(plant: Plant, expected: Callable[[int], Array | float]) -> LossGuard:
    # A stable rig that is shaken may rightly keep its actuators at their limits.
    limits = np.full(len(plant.actuators), np.inf) if _is_stable(plant) else plant.limits.force
    return LossGuard(plant.calibrated_sensors, plant.model.toppling_sensors, expected, limits, round(plant.cycle))


def _is_stable(plant: Plant) -> bool:
    return plant.is_anchored and not plant.growth


class _OnceUpright:
    """A user's controller may swing the rig up. It is watched once the rig starts upright, or stays so for a cycle."""

    is_urgent = False

    def __init__(self, plant: Plant) -> None:
        self._plant, self._held = plant, plant.system.sensor_map @ plant.system.linearised_at
        self._cycle = round(plant.cycle)
        self._last_fallen = -np.inf
        self._guard: Guard | None = None

    def check(self, sample: Sample) -> None:
        if self._guard is not None:
            self._guard.check(sample)
            return
        toppling, reference = self._plant.model.toppling_sensors, sample.sensors.copy()
        tilts = np.angle(np.exp(1j * (sample.sensors - self._held)[toppling]))
        if np.abs(tilts).max() > UPRIGHT:
            self._last_fallen = sample.index
        elif sample.index - self._last_fallen > self._cycle:
            reference[toppling] -= tilts
            self._guard = loss_guard(self._plant, lambda _: reference)
