"""The one way to solve a QP: checked data, two exact shortcuts, and then a solver."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.qp.pivoting import pivot
from dmctrl.qp.problem import QuadraticProgram, Solution, Solver, SolverName

DIRECT = "solved directly"
_UNBOUNDED = 1e30  # what both solvers take for infinity


def cholesky(hessian: Array) -> Array:
    """The upper triangular factor."""
    try:
        return linalg.cholesky(hessian)
    except (linalg.LinAlgError, ValueError):
        raise no_minimum() from None


def no_minimum() -> NoSolutionError:
    return NoSolutionError("the cost has no single minimum to working precision. Raise the weight c on the forces.")


class QpSolver:
    def __init__(self, program: QuadraticProgram, name: SolverName) -> None:
        self._program, self._name = program, name
        self._factor = cholesky(program.hessian)
        self._inverse: Array | None = None
        self._backend_is_stale = False
        self._size, self._has_rows = len(program.hessian), len(program.rows) > 0
        self._none_active = np.zeros(self._size + len(program.rows))

    def __getstate__(self) -> dict[str, object]:
        """The solvers' own memory cannot be pickled, so a copy sets its solver up when it first needs it."""
        return {name: value for name, value in vars(self).items() if name != "_backend"}

    def update(self) -> bool:
        """Take up a change made to the program's Hessian. False if the cost no longer has a minimum."""
        try:
            self._factor, self._inverse, self._backend_is_stale = cholesky(self._program.hessian), None, True
        except NoSolutionError:
            return False
        return True

    def warm_up(self, lower: Array, upper: Array) -> None:
        """For a program that is solved again and again: do every first-time job now."""
        inverse = linalg.cho_solve((self._factor, False), np.eye(self._size))
        self._inverse = np.ascontiguousarray(inverse + inverse.T) / 2
        for distance in (2.0, 20.0, 0.0):  # a few bounds are active, then most, then none
            goal = distance * np.cos(np.arange(self._size))
            self.nearest(goal, lower, upper)
            self.solve_by_backend(-self._program.hessian @ goal, lower, upper)

    @cached_property
    def _backend(self) -> Solver:
        """Set up at first use: many problems never need it."""
        if self._name == "osqp":
            from dmctrl.qp.osqp_solver import OsqpSolver

            return OsqpSolver(self._program)
        from dmctrl.qp.daqp_solver import DaqpSolver

        return DaqpSolver(self._program)

    def solve(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None = None) -> Solution:
        """`guess` is a nearby problem's solution. Bounds may be infinite."""
        self._program.check(gradient, lower, upper)
        lower, upper = lower.astype(float), upper.astype(float)
        x = lapack.dpotrs(self._factor, -gradient)[0]
        if not np.isfinite(x).all():  # one NaN would spoil OSQP's later solves
            return Solution.failure("the data are not finite")
        values = np.concatenate([x, self._program.rows @ x])
        if (lower <= values).all() and (values <= upper).all():
            return Solution(x, self._none_active, 0, DIRECT)
        return self.nearest(x, lower, upper, guess)

    def nearest(self, goal: Array, lower: Array, upper: Array, guess: Solution | None = None) -> Solution:
        """The same, from the unconstrained optimum `goal`, which must be finite."""
        if np.count_nonzero(lower <= upper) < len(lower):  # OSQP would drop the update in silence
            return Solution.failure("infeasible: the bounds cross")
        if solution := self._pivoted(goal, lower, upper, guess):
            return solution
        return self.solve_by_backend(-self._program.hessian.dot(goal), lower, upper, guess)

    def _pivoted(self, goal: Array, lower: Array, upper: Array, guess: Solution | None) -> Solution | None:
        """The optimum within the simple bounds, if it is found and keeps the rows too."""
        size, rows = self._size, self._program.rows
        sides = np.sign(self._none_active if guess is None or guess.multipliers is None else guess.multipliers)
        if self._has_rows and sides[size:].any():  # a row is likely to be active again, and the solver is warm
            return None
        solution = pivot(self._program.hessian, self._inverse, goal, lower[:size], upper[:size], sides[:size])
        if not self._has_rows or solution is None or solution.x is None or solution.multipliers is None:
            return solution
        values = rows @ solution.x
        if (lower[size:] <= values).all() and (values <= upper[size:]).all():
            return solution._replace(multipliers=np.concatenate([solution.multipliers, self._none_active[size:]]))
        return None

    def solve_by_backend(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None = None) -> Solution:
        """With no shortcut and no check."""
        backend = self._backend
        if self._backend_is_stale:
            backend.update(self._program.hessian)
            self._backend_is_stale = False
        bounds = np.maximum(lower, -_UNBOUNDED, dtype=float), np.minimum(upper, _UNBOUNDED, dtype=float)
        return backend.solve(np.ascontiguousarray(gradient, dtype=float), *bounds, guess)
