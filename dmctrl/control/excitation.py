"""`control.excite` as a test signal."""

import numpy as np

from dmctrl.control import excite
from dmctrl.control.stability import check_channels
from dmctrl.jobs.link import watched_sensors
from dmctrl.rigfile.rig import Rig

_SIGNAL_CYCLES, _MOST_SIGNAL_PERIODS = 100, 2**18  # of the fundamental, until the test signal repeats


def excitation(rig: Rig) -> excite.Excite:
    section, key, width = rig.file.control.excite, ("control", "excite"), len(rig.actuators)
    check_channels(rig, "a test signal", needs_sensors=True)
    if np.isinf(rig.limits.force).any():
        raise rig.source.error(("actuators",), "a test signal needs a 'limit' on each. Add it.")
    nyquist_hz, cycle = 0.5 / rig.period, rig.vibration_period_s / rig.period
    low, high = section.band or (
        0.5 / rig.vibration_period_s,
        min(1.3 * rig.modes.frequencies_hz[-1], 0.8 * nyquist_hz),
    )
    count = int(np.clip(_SIGNAL_CYCLES * cycle, 64 * width, _MOST_SIGNAL_PERIODS))
    if not low + 4 * nyquist_hz / count <= high <= nyquist_hz:
        raise rig.source.error(
            (*key, "band"),
            f"{low:.4g} to {high:.4g} Hz is too narrow, or past half the sample rate, {nyquist_hz:g} Hz. Give another.",
        )
    band = low * rig.period, high * rig.period
    signal = (excite.chirp if section.signal == "chirp" else excite.multisine)(count, band, width)
    # A chirp is hottest while it has its turn, and a second of a multisine can be well above its mean.
    by_slew, by_heat = rig.limits.change / np.abs(np.diff(signal, axis=0)).max(axis=0), 0.95 * rig.rms_limits
    peaks = np.min([section.level * rig.limits.force, by_slew, by_heat], axis=0)
    ceilings = np.array([min(each.range, each.trip) for each in watched_sensors(rig)])
    return excite.Excite(signal * peaks, ceilings, max(cycle, 1.0))
