"""Planning on a reduced model, and verifying the forces on the whole one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sqp import Result
from dmctrl.planning.within_limits import TOLERANCE
from dmctrl.systems.system import System

_ROUNDS = 4
_ROOM = 1.25  # a limit is drawn in by this many times what the modes that are left out add to its row


class Reduced(NamedTuple):
    system: System
    lift: Array  # its state to the whole model's
    projection: Array  # and back


def solve(
    problem: Problem, reduced: Reduced, guess: Motion | None, planner: Callable[[Problem, Motion | None], Result]
) -> tuple[Result, float]:
    """The whole model's motion under the forces planned on `reduced`, and the cost that the latter foresaw."""
    system, lift, projection = reduced
    outputs, limits = problem.cost.outputs @ lift, problem.state_limits
    cost = problem.cost._replace(
        outputs=sparse.eye_array(system.state_size, format="csr"),
        metric=sparse.csr_array(outputs.T @ (problem.cost.metric @ outputs)),
    )
    small = replace(
        problem,
        system=system,
        start=projection @ problem.start,
        cost=cost,
        target=problem.target @ projection.T,
        state_limits=limits._replace(rows=sparse.csr_array(limits.rows @ lift)),
    )
    guess = guess and guess._replace(states=guess.states @ projection.T)
    for _ in range(_ROUNDS):
        result = planner(small, guess)
        moves = result.motion.moves
        states = problem.system.rollout(problem.start, problem.held(moves), problem.start_s)
        values = problem.limited_values(states)
        if not (breach := limits.breach(values, problem.times, TOLERANCE)):
            return result._replace(motion=Motion(moves, states)), small.value(result.motion)
        errors = np.abs(values - small.limited_values(result.motion.states))
        room = _ROOM * np.where(np.isfinite(limits.excess(values, problem.times)), errors, 0).max(axis=0)
        drawn_in = small.state_limits
        lower, upper = np.maximum(drawn_in.lower, limits.lower + room), np.minimum(drawn_in.upper, limits.upper - room)
        if (lower > upper).any():
            break
        small, guess = replace(small, state_limits=drawn_in._replace(lower=lower, upper=upper)), result.motion
    raise NoSolutionError(
        f"the plan keeps its limits on the reduced model, but on the full one it misses {breach}. Raise plan.modes, or "
        "loosen that."
    )
