"""Damped least squares within the limits (Levenberg-Marquardt). compiled/descent.c does the same on a serial arm.

The damping is in proportion to the miss squared. So a step stays short near a singularity, and is Newton's at the end.
"""

from contextlib import suppress

import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.robots.compiled.recursion import CompiledRecursion
from dmctrl.mechanics.robots.ik.arm import Arm, Goal
from dmctrl.systems.compiled.binding import Struct

_TOLERANCE, _STRIDE = 1e-12, 1.0  # of the size


class Descent:
    def __init__(self, arm: Arm, iterations: int, progress: float) -> None:
        """It gives up at a step that lowers the miss by less than the share `progress`."""
        self._arm, self._iterations, self._progress, self._size = arm, iterations, progress, arm.loops.cut.size

    def __call__(self, q: Array, goal: Goal) -> tuple[Array, float]:
        """Where it ends, and the miss there (m)."""
        arm, free, weights = self._arm, self._arm.independent, self._arm.weights(goal)
        units, lower, upper = arm.loops.cut.units[free], arm.lower[free], arm.upper[free]
        error, caution = weights * arm.error(q, goal), 0.1
        for _ in range(self._iterations):
            if not ((miss := float(np.linalg.norm(error))) > _TOLERANCE * self._size and caution < 1e12):
                break
            columns = weights[:, None] * arm.jacobian(q) * units
            columns *= np.where(error @ columns > 0, q[free] < upper, q[free] > lower)
            damping = caution * (miss / self._size) ** 2 + 1e-14
            step = np.linalg.solve(columns @ columns.T + damping * np.eye(6), error) @ columns
            step /= max(np.abs(step).max() / (_STRIDE * self._size), 1.0)
            caution *= 8
            with suppress(NoSolutionError):
                trial = arm.loops.reached(q, free, np.clip(q[free] + units * step, lower, upper))
                gain = 1 - np.linalg.norm(reached := weights * arm.error(trial, goal)) / miss
                if gain > 0 and arm.is_within(trial):
                    q, error, caution = trial, reached, caution / 16
                    if gain < self._progress:
                        break
        return q, float(np.linalg.norm(error))


class _CompiledDescent(Descent):
    def __init__(self, arm: Arm, iterations: int, progress: float, recursion: CompiledRecursion) -> None:
        super().__init__(arm, iterations, progress)
        self._q, self._goal, self._tree = np.zeros(len(arm.lower)), np.eye(4), recursion.struct
        self._struct = Struct(
            recursion.library,
            "dm_descent",
            link=arm.link,
            iterations=iterations,
            length=self._size,
            tolerance=_TOLERANCE * self._size,
            progress=progress,
            stride=_STRIDE * self._size,
            local=arm.local,
            goal=self._goal,
            lower=arm.lower,
            upper=arm.upper,
            units=arm.loops.cut.units,
            q=self._q,
            work=np.zeros(7 * len(self._q)),
        )

    def __call__(self, q: Array, goal: Goal) -> tuple[Array, float]:
        self._q[:], self._goal[:], self._struct.pointer.rows = q, goal.pose, goal.rows
        miss = self._struct.c.dm_descend(self._tree.pointer, self._struct.pointer)
        return self._q.copy(), miss


def descent_of(arm: Arm, iterations: int, progress: float) -> Descent:
    if arm.is_serial and isinstance(recursion := arm.loops.recursion, CompiledRecursion):
        return _CompiledDescent(arm, iterations, progress, recursion)
    return Descent(arm, iterations, progress)
