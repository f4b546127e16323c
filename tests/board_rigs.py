"""A small rig whose controller fits a board."""

import dmctrl

FREQUENCIES_HZ, DAMPING = (12.0, 41.0), 0.004
LIMIT, WATCHDOG_S, PERIOD_S = 0.4, 0.1, 2e-3


def two_modes(**overrides):
    """With the lags, the sensor's bias and its modes, its observer has seven states. Dots in keys are written __."""
    shapes = {"coil": 1.9, "probe": 2.4}, {"coil": -2.2, "probe": -1.3}
    modes = [{"frequency": hz, "damping": DAMPING, "shape": at} for hz, at in zip(FREQUENCIES_HZ, shapes, strict=True)]
    keys = {
        "format": 1,
        "model": {"type": "modal", "step": PERIOD_S, "modes": modes},
        "initial": {"displacement": {"probe": 2e-3, "coil": 1.8e-3}},
        "actuators": {"coil": {"point": "coil", "limit": LIMIT, "full_scale": 0.5, "bandwidth": 200, "bits": 10}},
        "sensors": {"probe": {"point": "probe", "range": 4e-3, "noise": 2e-6, "bandwidth": 200, "bits": 10}},
        "link": {"watchdog": WATCHDOG_S},
    }
    return dmctrl.load_rig(keys, {key.replace("__", "."): value for key, value in overrides.items()})
