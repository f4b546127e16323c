"""The discrete algebraic Riccati equation, by doubling.

SciPy's Schur method fails on undamped structures, whose eigenvalues all lie on the unit circle.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array

# Each pass doubles the horizon. An undamped mode that is not controllable adds to the cost for ever, but not to the
# gain, so the horizon stops at 2^24 periods.
_DOUBLINGS = 24
_TOLERANCE = 1e-13


class Weights(NamedTuple):
    """The cost x' Q x + f' R f a period; for an observer, the covariances of process and sensor noise."""

    Q: Array
    R: Array


class Regulator(NamedTuple):
    cost_to_go: Array  # P
    gain: Array  # f = -gain x


def solve_riccati(A: Array, B: Array, weights: Weights) -> Regulator:
    Q, R = weights
    transition, gramian, cost = A, B @ np.linalg.solve(R, B.T), Q
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            try:
                solved = np.linalg.solve(np.eye(len(A)) + gramian @ cost, np.hstack([transition, gramian]))
            except np.linalg.LinAlgError:
                raise _unstable() from None
            closed, spread = np.hsplit(solved, 2)
            more = transition.T @ cost @ closed
            gramian = _symmetric(gramian + transition @ spread @ transition.T)
            cost, transition = _symmetric(cost + more), transition @ closed
            if not np.isfinite(cost).all():
                raise _unstable()
            if (np.abs(more.diagonal()) <= _TOLERANCE * np.abs(cost.diagonal())).all():
                break
    return Regulator(cost, np.linalg.solve(R + B.T @ cost @ B, B.T @ cost @ A))


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2


def _unstable() -> NoSolutionError:
    return NoSolutionError(
        "no feedback can hold this model: a growing mode is not controllable, or not observable. 'dmctrl check' "
        "lists the modes that each actuator moves and each sensor sees."
    )
