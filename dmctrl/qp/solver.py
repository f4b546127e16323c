"""The one way to solve a QP: checked data, the unconstrained optimum if it is feasible, else a solver."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from dmctrl.errors import NoSolutionError
from dmctrl.qp.problem import QuadraticProgram, Solution, Solver, SolverName
from dmctrl.types import Array

DIRECT = "solved directly"
_UNBOUNDED = 1e20


def cholesky(hessian: Array) -> Array:
    """The upper triangular factor."""
    try:
        return linalg.cholesky(hessian)
    except (linalg.LinAlgError, ValueError):
        raise NoSolutionError(
            "the cost has no single minimum to working precision. Raise the weight c on the forces."
        ) from None


class QpSolver:
    def __init__(self, program: QuadraticProgram, name: SolverName) -> None:
        self._program, self._name = program, name
        self._factor = cholesky(program.hessian)
        self._backend_is_stale = False

    def update(self) -> bool:
        """Take up a change made to the program's Hessian. False if the cost no longer has a minimum."""
        try:
            self._factor, self._backend_is_stale = cholesky(self._program.hessian), True
        except NoSolutionError:
            return False
        return True

    @cached_property
    def backend(self) -> Solver:
        """Set up at first use: many problems never need it."""
        if self._name == "osqp":
            from dmctrl.qp.osqp_solver import OsqpSolver

            return OsqpSolver(self._program)
        from dmctrl.qp.daqp_solver import DaqpSolver

        return DaqpSolver(self._program)

    def solve(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None = None) -> Solution:
        """`guess` is a nearby problem's solution. Bounds may be infinite."""
        self._program.check(gradient, lower, upper)
        # One NaN would spoil OSQP's later solves, and it drops an update with crossed bounds in silence.
        if not np.isfinite(gradient).all():
            return Solution.failure("the data are not finite")
        if not (lower <= upper).all():
            return Solution.failure("infeasible: the bounds cross")
        x = lapack.dpotrs(self._factor, -gradient)[0]
        values = np.concatenate([x, self._program.rows @ x])
        if (lower <= values).all() and (values <= upper).all():
            return Solution(x, np.zeros(len(values)), 0, DIRECT)
        backend = self.backend
        if self._backend_is_stale:
            backend.update(self._program.hessian)
            self._backend_is_stale = False
        return backend.solve(
            np.ascontiguousarray(gradient, dtype=float),
            np.maximum(lower, -_UNBOUNDED, dtype=float),
            np.minimum(upper, _UNBOUNDED, dtype=float),
            guess,
        )
