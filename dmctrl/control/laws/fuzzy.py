"""One fuzzy controller from a sensor to each actuator.

The error and its rate each belong to seven triangular sets, which overlap by half. The outermost ones start where the
gain kp or kd would give the force limit. A rule takes set i of the error and set j of its rate to the force's set
i + j, or to the last that there is. Rules fire by the product of their memberships, and the force is their centroid.

So near rest it is the PID of the same gains, which is what the stability check takes.
"""

from typing import Any

import numpy as np

from dmctrl.control.laws.pid import Pid
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant

_PEAKS = np.linspace(-1, 1, 7)
_RULES = np.clip(_PEAKS[:, None] + _PEAKS, -1, 1)


def _memberships(values: Array) -> Array:
    return np.maximum(1 - np.abs(np.clip(values, -1, 1)[:, None] - _PEAKS) / (_PEAKS[1] - _PEAKS[0]), 0)


class Fuzzy(Pid):
    if_unstable = "these fuzzy controllers are unstable on the full model. Change control.kp, ki and kd, or use 'mpc'."

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        for name in np.array(list(plant.actuators))[np.isinf(plant.limits.force)]:
            raise plant.source.error(("actuators", str(name)), "its fuzzy sets span its 'limit'. Add one.")

    def feedback(self, error: Array, rate: Array) -> tuple[Array, Array]:
        """The integral fades out towards the outermost sets, so a long move does not wind it up."""
        (kp, _, kd), limits = self.gains, self.plant.limits.force
        share = kp * error / limits
        forces = limits * (_memberships(share) @ _RULES * _memberships(kd * rate / limits)).sum(axis=1)
        return forces, error * np.maximum(1 - np.abs(share), 0)
