"""MPC's QP: a quadratic cost on a sequence of forces, under force and slew limits and some soft rows."""

from typing import NamedTuple

import numpy as np

from dmctrl.planning.limits import ForceLimits
from dmctrl.qp.problem import QuadraticProgram, Solution, SolverName
from dmctrl.qp.solver import QpSolver
from dmctrl.types import Array

# A soft row is stretched to this length, and its slack enters with the second weight. So it yields (GIVE / STRETCH)^2
# as much as the forces do. OSQP's fixed penalty acts on the stretched row.
_STRETCH, _GIVE = 10.0, 0.1


class SoftRows(NamedTuple):
    """lower <= matrix f <= upper, at a steep price. Scale them so that no matrix H^-1 matrix' is much over one."""

    matrix: Array
    lower: Array
    upper: Array
    multipliers: Array  # a guess


class ForceProgram:
    """Minimise f' hessian f / 2 + gradient' f, where f lists every actuator's force for each period in turn.

    The solver sees each force as a fraction of its limit, and each change as a fraction of the slew limit.
    """

    def __init__(self, hessian: Array, limits: ForceLimits, solver: SolverName, soft_rows: int = 0) -> None:
        self._limits, self._width, self._soft_rows = limits, len(limits.force), soft_rows
        size = self._size = len(hessian)
        periods = size // self._width
        finite = limits.force[np.isfinite(limits.force)]
        unit = np.where(np.isfinite(limits.force), limits.force, finite.max() if len(finite) else 1.0)
        self._unit = np.tile(unit, periods)
        self._cost_unit = (hessian.diagonal() * self._unit**2).mean()

        slewed = np.flatnonzero(np.tile(np.isfinite(limits.change), periods - 1))
        rows = np.zeros((len(slewed) + soft_rows, size + soft_rows))
        steepness = np.tile(unit / limits.change, periods)[slewed]
        rows[np.arange(len(slewed)), slewed] = -steepness
        rows[np.arange(len(slewed)), slewed + self._width] = steepness
        rows[len(slewed) :, size:] = _GIVE * np.eye(soft_rows)
        loose = np.full(soft_rows, np.inf)
        self._upper = np.concatenate([np.tile(limits.force / unit, periods), loose, np.ones(len(slewed)), loose])
        self._soft = slice(len(self._upper) - soft_rows, None)

        self._program = QuadraticProgram(np.eye(size + soft_rows), rows, varies=soft_rows > 0)
        self._program.hessian[:size, :size] = self._scaled(hessian)
        self._solver = QpSolver(self._program, solver)
        # Each variable's and constraint's place one period later, for a warm start on a receding horizon.
        self._later = np.arange(len(self._upper))
        self._later[:size] = _one_later(size, self._width)
        slews = slice(size + soft_rows, self._soft.start)
        self._later[slews] = slews.start + _one_later(len(slewed), np.isfinite(limits.change).sum())

    def _scaled(self, hessian: Array) -> Array:
        return hessian * self._unit * (self._unit[:, None] / self._cost_unit)

    def solve(
        self,
        gradient: Array,
        before: Array,
        earlier: Solution | None = None,
        hessian: Array | None = None,
        soft: SoftRows | None = None,
    ) -> Solution:
        """`before` is the force that precedes the first; `earlier` is the solution of one period ago."""
        lower, upper, first, size = -self._upper, self._upper.copy(), slice(self._width), self._size
        lower[first] = np.maximum(lower[first], (before - self._limits.change) / self._unit[first])
        upper[first] = np.minimum(upper[first], (before + self._limits.change) / self._unit[first])
        if earlier is not None and earlier.x is not None and earlier.multipliers is not None:
            x, multipliers = earlier.x[self._later[: len(earlier.x)]], earlier.multipliers[self._later]
            if soft is not None:
                multipliers[self._soft], x[size:] = soft.multipliers, -_GIVE * soft.multipliers
            earlier = earlier._replace(x=x, multipliers=multipliers)
        if hessian is not None:
            self._program.hessian[:size, :size] = self._scaled(hessian)
        if soft is not None:
            stretch = _STRETCH / np.sqrt(self._cost_unit)
            self._program.rows[-self._soft_rows :, :size] = soft.matrix * (stretch * self._unit)
            lower[self._soft], upper[self._soft] = stretch * soft.lower, stretch * soft.upper
        if (hessian is not None or soft is not None) and not self._solver.update():
            return Solution.failure("the cost has no minimum")
        scaled = np.zeros(size + self._soft_rows)
        scaled[:size] = gradient * self._unit / self._cost_unit
        return self._solver.solve(scaled, lower, upper, earlier)

    def forces(self, x: Array) -> Array:
        """A solution's `x` in newtons, periods x actuators."""
        return (x[: self._size] * self._unit).reshape(-1, self._width)

    def soft_multipliers(self, multipliers: Array) -> Array:
        return multipliers[self._soft]

    def warm_up(self) -> None:
        """Set the solver up now, rather than in the first tick where a limit binds."""
        _ = self._solver.backend


def _one_later(size: int, width: int) -> np.ndarray:
    places = np.arange(size)
    return np.where(places + width < size, places + width, places)
