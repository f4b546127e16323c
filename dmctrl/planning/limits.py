"""What the actuators may do."""

from dataclasses import dataclass

import numpy as np

from dmctrl.types import Array


@dataclass(frozen=True)
class ForceLimits:
    """One entry an actuator; infinity where there is no limit."""

    force: Array  # N
    change: Array  # N from one period to the next: the slew limit times the period

    def enforce(self, forces: Array, before: Array) -> Array:
        """Finite `forces` (periods x actuators), clipped to both limits. `before` precedes the first row."""
        forces = np.minimum(np.maximum(forces, -self.force), self.force)
        if np.isinf(self.change).all() or (np.abs(np.diff(forces, axis=0, prepend=[before])) <= self.change).all():
            return forces
        for row in forces:
            row[:] = before = np.minimum(np.maximum(row, before - self.change), before + self.change)
        return forces
