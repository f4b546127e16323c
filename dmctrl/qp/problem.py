"""What a QP solver is given and what it answers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from dmctrl.core.types import Array

SolverName: TypeAlias = Literal["osqp", "daqp"]


@dataclass(frozen=True)
class QuadraticProgram:
    """Minimise x' hessian x / 2 + gradient' x subject to lower <= (x, rows x) <= upper.

    These two matrices are set up once, and the first may change in place; the gradient and the bounds come with each
    solve. Solvers' tolerances are absolute, so scale the problem until its bounds and mean diagonal are near one.
    """

    hessian: Array  # positive definite
    rows: Array  # general constraints, after the simple bounds on x; may have no rows

    def check(self, gradient: Array, lower: Array, upper: Array) -> None:
        """The solvers read their buffers without looking at lengths."""
        size = len(self.hessian)
        if gradient.shape != (size,) or not lower.shape == upper.shape == (size + len(self.rows),):
            raise ValueError("the gradient or the bounds do not fit the quadratic program")


class Solution(NamedTuple):
    x: Array | None  # None if the solve failed
    multipliers: Array | None  # one a constraint: positive at an upper bound, negative at a lower one
    iterations: int
    status: str

    @staticmethod
    def failure(status: str, iterations: int = 0) -> "Solution":
        return Solution(None, None, iterations, status)


class Solver(Protocol):
    def update(self, hessian: Array) -> None: ...

    def solve(self, gradient: Array, lower: Array, upper: Array, guess: Solution | None) -> Solution:
        """Called with finite, contiguous float64 data and lower <= upper."""
