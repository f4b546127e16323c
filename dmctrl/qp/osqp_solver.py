"""OSQP: operator splitting. Every iteration costs the same, so a cap on them bounds a tick."""

import ctypes
import io
import signal
import sys
from collections.abc import Callable

import numpy as np
import osqp
from osqp import SolverStatus
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.qp.problem import QuadraticProgram, Solution

_TOLERANCE = 1e-4
_MAX_ITERATIONS = 50
# On a receding horizon the next tick carries on from an iterate that the cap stopped, so it counts as an
# answer. Like any answer it may lie a little outside the bounds, and the caller clips it.
_ANSWERED = (SolverStatus.OSQP_SOLVED, SolverStatus.OSQP_SOLVED_INACCURATE, SolverStatus.OSQP_MAX_ITER_REACHED)


class OsqpSolver:
    def __init__(self, program: QuadraticProgram) -> None:
        size = len(program.hessian)
        self._upper_triangle = np.tril_indices(size)[::-1]  # column by column, as OSQP stores it, and with its zeros
        constraints = sparse.csc_matrix(np.vstack([np.eye(size), program.rows]))
        self._cold = np.zeros(size), np.zeros(constraints.shape[0])
        self._solver = osqp.OSQP()
        self._solver.setup(
            sparse.csc_matrix((program.hessian[self._upper_triangle], self._upper_triangle)),
            np.zeros(size),
            constraints,
            -np.ones(constraints.shape[0]),
            np.ones(constraints.shape[0]),
            verbose=False,
            rho=1.0,  # suits a scaled problem; adapting it would refactorise in the middle of a tick
            adaptive_rho=False,
            rho_is_vec=False,
            scaling=0,
            eps_abs=_TOLERANCE,
            eps_rel=0,
            check_dualgap=False,
            check_termination=10,
            max_iter=_MAX_ITERATIONS,
        )
        self._saw_ctrl_c = _interrupt_flag(self._solver.ext.__file__)

    def update(self, hessian: Array) -> None:
        self._solver.update(Px=hessian[self._upper_triangle])

    def solve(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None) -> Solution:
        self._solver.update(q=gradient, l=lower, u=upper)
        if guess is None or guess.x is None or guess.multipliers is None:
            self._solver.warm_start(*self._cold)
        else:
            self._solver.warm_start(np.ascontiguousarray(guess.x), np.ascontiguousarray(guess.multipliers))
        # It prints on Ctrl-C, verbose or not. A Ctrl-C inside redirect_stdout itself would leave stdout redirected.
        stdout = sys.stdout
        try:
            sys.stdout = io.StringIO()
            result = self._solver.solve(raise_error=False)
        finally:
            sys.stdout = stdout
        info = result.info
        if info.status_val == SolverStatus.OSQP_SIGINT or self._saw_ctrl_c():
            signal.raise_signal(signal.SIGINT)  # OSQP took the signal; hand it to the handler that it displaced
        # The status decides, never x: after an infeasible solve x holds large finite numbers.
        if info.status_val in _ANSWERED and np.isfinite(result.x).all():
            return Solution(np.array(result.x), np.array(result.y), info.iter, info.status)
        return Solution.failure(info.status, info.iter)


def _interrupt_flag(library: str) -> Callable[[], int]:
    """OSQP's status misses a Ctrl-C that comes after its last iteration; its own flag, if exported, has it."""
    try:
        return ctypes.CDLL(library).osqp_is_interrupted
    except (OSError, AttributeError):
        return lambda: 0
