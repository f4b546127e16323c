"""Move blocking: while a constraint is active, the QP chooses fewer moves, and holds the later ones ever longer."""

import numpy as np
from scipy import linalg

from dmctrl.control.laws.mpc.force_program import ForceProgram
from dmctrl.core.types import Array
from dmctrl.qp.problem import Solution, SolverName
from dmctrl.systems.limits import ForceLimits


def move_lengths(horizon: int, moves: int) -> np.ndarray:
    """In periods: one, and then growing by a constant ratio, so that 2 <= `moves` < `horizon` of them fill it."""
    from scipy import optimize  # slow to load

    powers = np.arange(moves)
    ratio = optimize.brentq(lambda ratio: (ratio**powers).sum() - horizon, 1, horizon ** (1 / (moves - 1)))
    return np.sort(np.diff(np.floor(np.cumsum(ratio**powers) + 0.5).astype(int), prepend=0))


class BlockedProgram(ForceProgram):
    """For a constant Hessian. The free optimum is not blocked, so the gain and the stability check are unchanged."""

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
