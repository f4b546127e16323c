"""Time levels as combinations of the blocks of a state, and of the state after it.

A state stands between levels -1 and 0. Its blocks are position and velocity there. With `reach` 2, for a density in
u_tt, acceleration and jerk follow, and it then fixes levels -2 to 1. Such a state is better conditioned than the levels
themselves, and means the same whatever the step.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from dmctrl.core.types import Array

_CANCELLED = 1e-13


class TimeStencil:
    def __init__(self, reach: int, step_s: float) -> None:
        self.reach, self.step_s, self.blocks = reach, step_s, 2 * reach
        h, unit = step_s, np.eye(2 * self.blocks)
        now, after = unit[: self.blocks], unit[self.blocks :]
        self.velocity, self.velocity_after = now[1], after[1]
        at = self._at = {-1: now[0] - h / 2 * now[1], 0: now[0] + h / 2 * now[1]}
        self.shifts = [after[0] - h / 2 * after[1] - at[0]]  # each is zero, since both states share these levels
        if reach == 1:
            at[1] = at[0] + h * after[1]
            return
        older, newer = now[2] - h / 2 * now[3], now[2] + h / 2 * now[3]  # the acceleration at levels -1 and 0
        at[-2] = at[-1] - h * now[1] + h**2 * older
        at[1] = at[0] + h * now[1] + h**2 * newer
        at[2] = at[1] + h * now[1] + h**2 * (2 * newer + h * after[3])
        self.shifts += [after[1] - now[1] - h * newer, after[2] - h / 2 * after[3] - newer]

    def combine(self, weights: Mapping[int, float], site: int = 0, order: int = 0) -> Array:
        """The sum of weight x level (site + offset), over h^order."""
        return cancelled(weight * self._at[site + offset] for offset, weight in weights.items()) / self.step_s**order

    def state_of(self, levels: Array) -> Array:
        """The state amid `blocks` levels, given on the second last axis."""
        h = self.step_s
        rows = [levels] if self.reach == 1 else [levels[..., 1:3, :], np.diff(levels, 2, axis=-2) / h**2]
        blocks = [part for pair in rows for part in (pair.mean(axis=-2), (pair[..., 1, :] - pair[..., 0, :]) / h)]
        return np.concatenate(blocks, axis=-1)


def cancelled(terms: Iterable[Array]) -> Array:
    """Their sum, with an exact zero wherever it is only round-off."""
    stacked = np.array(list(terms))
    total = stacked.sum(axis=0)
    return np.where(np.abs(total) > _CANCELLED * np.abs(stacked).sum(axis=0), total, 0.0)
