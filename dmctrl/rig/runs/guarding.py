"""The guards that a rig's run gets."""

import math

import numpy as np

from dmctrl.control import sign_test
from dmctrl.control.controller import Controller
from dmctrl.errors import DmctrlError
from dmctrl.rig.designs import design
from dmctrl.rig.rig import Rig
from dmctrl.rig.runs.link import watched_sensors
from dmctrl.runtime.guards import ClippingGuard, GrowthGuard, Guard, HeatGuard, SensorGuard, SignGuard

_STUCK_S = 0.2
_STUCK_SHARE = 0.8  # of the watchdog time less the round trip; the rest is for frames that the line loses
_SIGN_MODES, _SIGN_WINDOWS = 16, range(24, 4001)  # samples
_LEAK = 1.4  # modes up to this far above the sign test's band still show in it


def guards(rig: Rig, controller: Controller) -> list[Guard]:
    chosen: list[Guard] = []
    if np.isfinite(rig.rms_limits).any():
        units = {name: each.unit for name, each in rig.actuators.items()}
        chosen.append(HeatGuard(units, rig.rms_limits, rig.rms_window))
    if not (sensors := watched_sensors(rig)):
        return chosen
    chosen.append(SensorGuard(sensors, _stuck_samples(rig)))
    if controller.feedback and controller.regulates:
        if test := _sign_test(rig):
            chosen.append(SignGuard(test, list(rig.actuators), len(sensors)))
        cycle = max(round(rig.vibration_period_s / rig.period), 4)
        chosen += [GrowthGuard(sensors, controller.expected, cycle), ClippingGuard(sensors, cycle)]
    return chosen


def _stuck_samples(rig: Rig) -> int:
    """A vibration that clips leaves the range within half its period. But the stop is due within the watchdog time."""
    clipping = max(math.ceil(min(rig.vibration_period_s / 2, _STUCK_S) / rig.period), 3)
    return min(clipping, max(int(_STUCK_SHARE * (rig.watchdog_samples - rig.file.control.delay)), 1))


def _sign_test(rig: Rig) -> sign_test.SignTest | None:
    """It needs a linear model that vibrates, and enough samples in a period of that."""
    window = round(sign_test.CYCLES * rig.vibration_period_s / rig.period)
    is_plain = rig.system.is_linear and rig.has_modal_form and not rig.modes.growth
    if not (is_plain and rig.actuators and window in _SIGN_WINDOWS):
        return None
    try:
        models = design.models(rig, _SIGN_MODES)
    except DmctrlError:  # it has no state of rest
        return None
    count = int((models.omegas * rig.vibration_period_s / (2 * np.pi) <= _LEAK * sign_test.HIGHEST).sum())
    ranges, noises = np.array([(each.range, each.noise) for each in watched_sensors(rig)]).T
    floor = max(float(np.linalg.norm(noises / ranges)), 1e-3)
    return sign_test.SignTest(
        [models.matrices(each, count) for each in sign_test.STIFFNESSES], window, 1 / ranges, floor
    )
