"""Damping that leaves the modes as they are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core.errors import InputError
from dmctrl.systems.modes import Vibration

MOST_COORDINATES = 1500  # under `ratios`, whose matrix is dense


class Damping(NamedTuple):
    """C = mass M + stiffness K, with M and K taken at u = 0, and then a further ratio for each mode."""

    mass: float = 0.0  # 1/s
    stiffness: float = 0.0  # s
    ratios: tuple[float, ...] = ()  # of the modes that vibrate, from the lowest. The last serves for the rest

    @property
    def is_present(self) -> bool:
        return any((self.mass, self.stiffness, *self.ratios))

    def modal_matrix(self, vibration: Vibration, stiffness: sparse.csr_array) -> sparse.csr_array:
        """Of `ratios`. `stiffness` covers the shakers' coordinates too, whose static shapes are not damped."""
        if not any(self.ratios):
            return sparse.csr_array(stiffness.shape)
        moving = vibration.moving
        if len(vibration.coefficients) > 3:
            raise InputError("a density in u_tt has no modes to give damping.ratios to. Use damping.mass instead.")
        if len(moving) > MOST_COORDINATES:
            raise InputError(
                f"damping.ratios couples every coordinate to every other, and this grid has {len(moving)}, where the "
                f"limit is {MOST_COORDINATES}. Use fewer nodes, or damping.mass and damping.stiffness."
            )
        modes = vibration.without_gyroscopy().modes(int(moving.sum()))
        vibrates = modes.frequencies_hz > 0
        shapes, omegas = modes.amplitudes[moving][:, vibrates], 2 * np.pi * modes.frequencies_hz[vibrates]
        amplitudes = shapes.T @ stiffness[moving] / omegas[:, None] ** 2  # of each mode, from the coordinates
        amplitudes[:, moving] = shapes.T @ vibration.mass  # the same, without the cancellation
        ratios = np.pad(self.ratios, (0, len(omegas)), "edge")[: len(omegas)]
        return sparse.csr_array(amplitudes.T * (2 * ratios * omegas) @ amplitudes)
