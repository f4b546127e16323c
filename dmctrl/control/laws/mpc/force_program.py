"""MPC's QP: a quadratic cost on a sequence of forces, under force and slew limits."""

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.qp.problem import QuadraticProgram, Solution, SolverName
from dmctrl.qp.solver import QpSolver
from dmctrl.systems.limits import ForceLimits


class ForceProgram:
    """Minimise f' hessian f / 2 + gradient' f, where f lists every actuator's force for each period in turn.

    The solver sees each force as a fraction of its limit, and each change as a fraction of the slew limit.
    """

    def __init__(
        self, hessian: Array, limits: ForceLimits, solver: SolverName, lengths: np.ndarray | None = None
    ) -> None:
        """`lengths` says for how many periods each move is held, shortest first. By default that is one."""
        self._limits, self._width = limits, len(limits.force)
        size = len(hessian)
        periods = size // self._width
        lengths = np.ones(periods, dtype=int) if lengths is None else lengths
        unit = limits.unit
        self._unit = np.tile(unit, periods)
        self._largest, self._steepest = np.tile(limits.force, lengths.sum()), np.tile(limits.change, lengths.sum())

        self._upper = np.tile(limits.force / unit, periods)
        slewed = np.flatnonzero(np.tile(np.isfinite(limits.change), periods - 1))
        rows = np.zeros((len(slewed), size))
        steepness = np.tile(unit / limits.change, periods)[slewed]
        rows[np.arange(len(slewed)), slewed] = -steepness
        rows[np.arange(len(slewed)), slewed + self._width] = steepness
        self._upper = np.concatenate([self._upper, np.ones(len(slewed))])
        self._lower = -self._upper

        self._program = QuadraticProgram(np.empty((size, size)), rows)
        self._take(hessian)
        self._solver = QpSolver(self._program, solver)
        # Each variable's and constraint's place one period later, for a warm start on a receding horizon.
        single, slewing = int((lengths == 1).sum()), int(np.isfinite(limits.change).sum())
        self._later = np.concatenate(
            [_one_later(size, self._width, single), size + _one_later(len(slewed), slewing, single)]
        )

    def _take(self, hessian: Array) -> None:
        self._hessian, scaled = hessian, hessian * self._unit * self._unit[:, None]
        self._cost_unit = scaled.diagonal().mean()
        self._program.hessian[:] = scaled / self._cost_unit

    def allows(self, forces: Array, before: Array) -> bool:
        """Whether they are strictly within every limit, which no NaN is."""
        if np.count_nonzero(np.abs(forces) < self._largest) < len(forces):
            return False
        if not self._limits.has_slew:
            return True
        changes = forces - np.concatenate((before, forces[: -self._width]))
        return np.count_nonzero(np.abs(changes) < self._steepest) == len(forces)

    def solve(
        self,
        gradient: Array,
        before: Array,
        earlier: Solution | None = None,
        hessian: Array | None = None,
        within: Array | None = None,
    ) -> Solution:
        """`before` is the force that precedes the first; `earlier` is the solution of one period ago.

        `within` has a lowest and a highest value for each force, to keep as soon as the slew limits let it.
        """
        last_unit = self._cost_unit
        if hessian is not None and hessian is not self._hessian:
            self._take(hessian)
            if not self._solver.update():
                self._hessian = np.zeros(0)
                return Solution.failure("the cost has no minimum")
        if earlier is not None and earlier.multipliers is not None:
            earlier = earlier._replace(multipliers=earlier.multipliers * (last_unit / self._cost_unit))
        bounds = self._bounds(before) if within is None else self._narrowed(before, within)
        return self._solver.solve(gradient * self._unit / self._cost_unit, *bounds, self._guess(earlier))

    def nearest(self, free: Array, before: Array, earlier: Solution | None) -> Solution:
        """The same with the present Hessian, from the forces `free` that would be best with no limits."""
        if np.count_nonzero(np.isfinite(free)) < len(free):
            return Solution.failure("the data are not finite")
        return self._solver.nearest(free / self._unit, *self._bounds(before), self._guess(earlier))

    def _bounds(self, before: Array) -> tuple[Array, Array]:
        if not self._limits.has_slew:
            return self._lower, self._upper
        lower, upper, first = self._lower.copy(), self._upper.copy(), slice(self._width)
        lower[first] = np.maximum(lower[first], (before - self._limits.change) / self._unit[first])
        upper[first] = np.minimum(upper[first], (before + self._limits.change) / self._unit[first])
        return lower, upper

    def _narrowed(self, before: Array, within: Array) -> tuple[Array, Array]:
        lower, upper = (side.copy() for side in self._bounds(before))
        size = len(self._unit)
        reach = np.outer(np.arange(1, size // self._width + 1), self._limits.change)
        lower[:size] = np.maximum(lower[:size], np.minimum(within[0], (before + reach).ravel()) / self._unit)
        upper[:size] = np.minimum(upper[:size], np.maximum(within[1], (before - reach).ravel()) / self._unit)
        return lower, upper

    def _guess(self, earlier: Solution | None) -> Solution | None:
        if earlier is None or earlier.x is None or earlier.multipliers is None:
            return None
        return Solution(earlier.x[self._later[: len(self._unit)]], earlier.multipliers[self._later], 0, earlier.status)

    def forces(self, x: Array) -> Array:
        """A solution's `x` in newtons, periods x actuators."""
        return (x * self._unit).reshape(-1, self._width)

    def warm_up(self) -> None:
        """Now, rather than in the first tick where a constraint is active."""
        self._solver.warm_up(self._lower, self._upper)


def _one_later(size: int, width: int, moves: int) -> np.ndarray:
    """Only the first so many moves pass in one period."""
    places = np.arange(size)
    return np.where(places < min(size - width, moves * width), places + width, places)


def move_lengths(horizon: int, moves: int) -> np.ndarray:
    """In periods: one, and then growing by a constant ratio, so that 2 <= `moves` < `horizon` of them fill it."""
    from scipy import optimize  # slow to load

    powers = np.arange(moves)
    ratio = optimize.brentq(lambda ratio: (ratio**powers).sum() - horizon, 1, horizon ** (1 / (moves - 1)))
    return np.sort(np.diff(np.floor(np.cumsum(ratio**powers) + 0.5).astype(int), prepend=0))


class BlockedProgram(ForceProgram):
    """Move blocking: while a constraint is active, the QP chooses fewer moves, and holds the later ones ever longer.

    For a constant Hessian. The free optimum is not blocked, so the gain and the stability check are unchanged.
    """

    def __init__(self, hessian: Array, limits: ForceLimits, solver: SolverName, moves: int) -> None:
        width = len(limits.force)
        self._lengths = move_lengths(len(hessian) // width, moves)
        spread = np.kron(np.repeat(np.eye(moves), self._lengths, axis=0), np.eye(width))
        blocked = spread.T @ hessian @ spread
        self._to_moves = linalg.solve(blocked, spread.T @ hessian, assume_a="pos")
        super().__init__(blocked, limits, solver, self._lengths)

    def nearest(self, free: Array, before: Array, earlier: Solution | None) -> Solution:
        return super().nearest(self._to_moves.dot(free), before, earlier)

    def forces(self, x: Array) -> Array:
        return super().forces(x).repeat(self._lengths, axis=0)
