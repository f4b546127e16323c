"""DAQP: a dual active-set method. Exact, and quick on the dense problems that condensing gives."""

import daqp
import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.qp.problem import QuadraticProgram, Solution

_OPTIMAL = 1
_FAILURES = {  # by exit flag
    4: "DAQP cannot meet the limits to working precision",
    -1: "infeasible",
    -2: "DAQP cycles, on a cost that is nearly singular",
    -4: "DAQP reached its iteration limit",
}
_ACTIVE, _AT_LOWER = 1, 2  # bits of a constraint's sense
_SOLVED = "solved by DAQP"
_ITERATIONS_PER_CONSTRAINT = 50


class DaqpSolver:
    def __init__(self, program: QuadraticProgram) -> None:
        size, count = len(program.hessian), len(program.hessian) + len(program.rows)
        # DAQP keeps pointers into these.
        self._matrices = np.array(program.hessian, order="C"), np.array(program.rows, order="C")
        self._vectors = np.zeros(size), np.ones(count), -np.ones(count)
        self._none_active = np.zeros(count, dtype=np.intc)
        self._failed, self._changes = False, dict[str, Array]()
        self._model = daqp.Model()
        flag, _ = self._model.setup(self._matrices[0], self._vectors[0], self._matrices[1], *self._vectors[1:])
        if flag < 0:
            raise NoSolutionError(f"DAQP cannot set up the problem (exit flag {flag}). Raise the weight c.")
        self._model.settings = {"iter_limit": _ITERATIONS_PER_CONSTRAINT * count + 100, "primal_tol": 1e-9}

    def update(self, hessian: Array) -> None:
        self._matrices[0][:] = hessian
        self._changes = {"H": self._matrices[0]}

    def solve(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None) -> Solution:
        """Starts from the active set of the last solve, or from that of a `guess` that another method found."""
        for buffer, values in zip(self._vectors, (gradient, upper, lower), strict=True):
            buffer[:] = values
        f, bupper, blower = self._vectors
        sense = self._none_active.copy() if self._failed else None
        if guess is not None and guess.multipliers is not None and guess.status != _SOLVED:
            sense = (_ACTIVE * (guess.multipliers != 0) + _AT_LOWER * (guess.multipliers < 0)).astype(np.intc)
        flag = self._model.update(f=f, bupper=bupper, blower=blower, sense=sense, **self._changes)
        self._changes = {}
        if flag >= 0:
            x, _, flag, info = self._model.solve()
        self._failed = flag != _OPTIMAL
        if self._failed:
            return Solution.failure(_FAILURES.get(flag, f"DAQP's exit flag {flag}"))
        return Solution(x, info["lam"], info["iterations"], _SOLVED)
