"""Displacement limits in MPC. They are soft, since a disturbance can always put the rig past one.

Every place at every period would make the QP too large for a tick. So each tick takes those that the last
solution, shifted, would come closest to breaking.
"""

import numpy as np
from scipy import linalg

from dmctrl.control.force_program import SoftRows
from dmctrl.control.sampled import SampledModel
from dmctrl.errors import InputError
from dmctrl.planning.limits import StateLimits, peaks
from dmctrl.types import Array

_MAX_VALUES = 10_000_000


class SoftLimits:
    def __init__(self, limits: StateLimits, model: SampledModel, horizon: int, hessian: Array) -> None:
        self._limits, self._horizon, self.rows = limits, horizon, limits.rows.toarray()
        size, width = model.B.shape
        if horizon * len(self.rows) * (size + horizon * width) > _MAX_VALUES:
            raise InputError("MPC cannot hold limits at so many places over this horizon. Narrow them, or shorten it.")
        self.count = horizon * min(len(self.rows), 2)
        self._ahead_s = model.period_s * np.arange(1, horizon + 1) + model.step_s / 2

        # The linear model's values at the end of each period: periods x places, by the state and by the forces.
        self.by_state = np.empty((horizon, len(self.rows), size))
        self.by_forces = np.zeros((horizon, len(self.rows), horizon * width))
        seen = self.rows
        for period in range(horizon):
            self.by_forces[period, :, :width] = seen @ model.B
            if period:
                self.by_forces[period, :, width:] = self.by_forces[period - 1, :, :-width]
            seen = self.by_state[period] = seen @ model.A
        last = self.by_forces[-1]
        self._reach = np.sqrt((last.T * linalg.solve(hessian, last.T, assume_a="pos")).sum(axis=0).max()) or 1.0
        self._multipliers = np.zeros((horizon + 1, len(self.rows)))
        self._chosen = np.zeros(0, dtype=int), np.zeros(0, dtype=int)

    def choose(self, values: Array, by_forces: Array, forces: Array, t: float) -> SoftRows:
        """`values` (periods x places) are those under `forces`, over a horizon that starts at `t`."""
        limits = self._limits
        excess = limits.excess(values, t + self._ahead_s)
        pressed = self._multipliers[1:]
        rank = np.nan_to_num(np.arctan(excess)) + 4 * (peaks(excess) | (pressed != 0))
        self._chosen = periods, places = np.divmod(np.argsort(-rank, axis=None)[: self.count], len(self.rows))
        matrix = by_forces[periods, places]
        unforced = values[periods, places] - matrix @ forces
        room = np.where(np.isneginf(excess[periods, places]), np.inf, 0)
        lower, upper = limits.lower[places] - unforced - room, limits.upper[places] - unforced + room
        return SoftRows(matrix / self._reach, lower / self._reach, upper / self._reach, pressed[periods, places])

    def remember(self, multipliers: Array | None) -> None:
        """Those of the chosen rows, for the next tick."""
        self._multipliers[:] = 0
        if multipliers is not None:
            self._multipliers[self._chosen] = np.where(np.abs(multipliers) > 1e-9, multipliers, 0)
