"""The guards that a rig's run gets."""

import math

import numpy as np

from dmctrl.jobs.link import watched_sensors
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.guards.channels import Guard, HeatGuard, SensorGuard

_STUCK_S = 0.2
_STUCK_SHARE = 0.8  # of the watchdog time less the round trip; the rest is for frames that the line loses


def guards(rig: Rig) -> list[Guard]:
    chosen: list[Guard] = []
    if np.isfinite(rig.rms_limits).any():
        units = {name: each.unit for name, each in rig.actuators.items()}
        chosen.append(HeatGuard(units, rig.rms_limits, rig.rms_window))
    if not (sensors := watched_sensors(rig)):
        return chosen
    chosen.append(SensorGuard(sensors, _stuck_samples(rig)))
    return chosen


def _stuck_samples(rig: Rig) -> int:
    """A vibration that clips leaves the range within half its period. But the stop is due within the watchdog time."""
    clipping = max(math.ceil(min(rig.vibration_period_s / 2, _STUCK_S) / rig.period), 3)
    return min(clipping, max(int(_STUCK_SHARE * (rig.watchdog_samples - rig.file.control.delay)), 1))
