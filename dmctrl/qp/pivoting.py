"""An exact shortcut for a QP with simple bounds: guess the active set, solve for the rest, and fix the guess.

On a receding horizon the last solution's guess is right, or nearly so. An answer meets every optimality condition.
The search can cycle, so it may give none. It runs in the C core (dm_qp.c) where that is compiled.
"""

import numpy as np
from scipy.linalg import blas, lapack

from dmctrl.core import c_core
from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.qp.problem import Solution

PIVOTED = "solved by pivoting"
_TOLERANCE = 1e-9
MOST_PASSES = 40
# A pass fixes the faults that are at least this share of the worst of their kind. Fixing them all at once
# cycles in one saturated tick out of thirteen on paper_mpc.
JOINING_SHARE, RELEASING_SHARE = 0.4, 0.5
PATIENCE = 0.95  # what is left of (1 - share) after a pass, so that a long search ends up fixing one at a time


def pivot(
    hessian: Array, inverse: Array | None, goal: Array, lower: Array, upper: Array, sides: Array
) -> Solution | None:
    """The point within the bounds that is nearest to `goal`, in the Hessian's measure.

    `sides` is +1 where the upper bound is guessed to be active, -1 for the lower, else 0. It may be changed.
    With the Hessian's `inverse`, each pass factorises the smaller of the active and the free part.
    """
    sides[np.where(sides > 0, upper, -lower) == np.inf] = 0
    if core := c_core.library():
        return _pivot_in_c(core, hessian, inverse, goal, lower, upper, sides)
    size = len(sides)
    for passes in range(1, MOST_PASSES + 1):
        active = sides.nonzero()[0]
        if not len(active):
            x, multipliers = goal, np.zeros(size)
        elif inverse is not None and 2 * len(active) < size:
            rows, held = inverse.take(active, 0), np.where(sides > 0, upper, lower)[active]
            if (pushes := _divided(rows.take(active, 1), goal[active] - held)) is None:
                return None
            x, multipliers = goal - pushes.dot(rows), np.zeros(size)
            x[active], multipliers[active] = held, pushes
        else:
            x, free = np.where(sides > 0, upper, lower), (sides == 0).nonzero()[0]
            if len(free):
                rows, x[free] = hessian.take(free, 0), 0
                if (values := _divided(rows.take(free, 1), rows.dot(goal - x))) is None:
                    return None
                x[free] = values
            multipliers = blas.dsymv(1.0, hessian.T, goal - x)
            multipliers[free] = 0

        outside, pressing = np.maximum(x - upper, lower - x), sides * multipliers
        farthest, hardest = outside.item(outside.argmax()), -pressing.item(pressing.argmin())
        if farthest <= _TOLERANCE and hardest <= _TOLERANCE:
            return Solution(x, multipliers, passes, PIVOTED)
        left = PATIENCE ** (passes - 1)
        if hardest > _TOLERANCE:
            sides[pressing <= -hardest * (1 - left * (1 - RELEASING_SHARE))] = 0
        if farthest > _TOLERANCE:
            joining = (outside >= farthest * (1 - left * (1 - JOINING_SHARE))).nonzero()[0]
            sides[joining] = np.sign(x[joining] - upper[joining])
    return None


def _pivot_in_c(
    core: Library, hessian: Array, inverse: Array | None, goal: Array, lower: Array, upper: Array, sides: Array
) -> Solution | None:
    memory, state = c_core.Memory(core), c_core.qp_state(len(sides), inverse is not None)
    hessian, *vectors = (np.ascontiguousarray(values, float) for values in (hessian, goal, lower, upper))
    qp = memory.new("dm_qp", size=len(sides), most_passes=MOST_PASSES, hessian=hessian, inverse=inverse)
    state["sides"][:] = sides
    passes = core.c.dm_qp_solve(qp, memory.new("dm_qp_state", **state), *memory.pointer(vectors))
    return Solution(state["x"], state["multipliers"], passes, PIVOTED) if passes > 0 else None


def _divided(matrix: Array, vector: Array) -> Array | None:
    """Both are overwritten. The transpose of the symmetric `matrix` is in LAPACK's order, which saves a copy."""
    _, quotient, failed = lapack.dposv(matrix.T, vector, 1, 1, 1)
    return None if failed else quotient
