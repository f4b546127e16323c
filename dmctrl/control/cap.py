"""How much of its feedback a controller may apply."""

import numpy as np

from dmctrl.core.types import Array


class Cap:
    """Feedback's force stays within `bound` of `centre`. The C core shares these arrays, so change them in place."""

    def __init__(self, actuators: int) -> None:
        self.centre, self.bound = np.zeros(actuators), np.full(actuators, np.inf)
        self.asked = np.zeros(actuators)  # the furthest that feedback would have gone, since this was last cleared

    def allowed(self, forces: Array, planned: Array | None) -> Array:
        """Of these, periods x actuators, of which `planned` is no feedback. What is not finite stays so."""
        centre = self.centre if planned is None else planned + self.centre
        np.fmax(self.asked, np.abs(forces - centre)[0], out=self.asked)
        capped = np.minimum(np.maximum(forces, centre - self.bound), centre + self.bound)
        return np.where(np.isfinite(forces), capped, forces)
