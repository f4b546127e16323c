"""Solving the optimal control problem: one QP for a linear model, and a sequence of them for any other."""

from functools import partial

import numpy as np

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.planning import sqp, within_limits
from dmctrl.planning.impulse import ImpulseResponses
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sqp import Iteration, Result
from dmctrl.types import Progress, no_progress

MAX_FORCES = 8000  # the dense Hessian then takes 0.5 GB
MOST_ITERATIONS = 100


def solve(
    problem: Problem,
    guess: Motion | None = None,
    most_iterations: int = MOST_ITERATIONS,
    progress: Progress = no_progress,
) -> Result:
    """Raises NoSolutionError unless the motion obeys the model and keeps every limit."""
    if (forces := problem.periods * problem.system.actuator_count) > MAX_FORCES:
        raise InputError(
            f"the plan has {forces} forces to choose; the limit is {MAX_FORCES}. "
            "Use fewer steps or a longer control.period."
        )
    if problem.system.is_linear:
        responses = ImpulseResponses(problem)
        progress(0.5)
        answer = within_limits.solve(problem, responses)
        report = [Iteration(problem.value(answer.motion), 0, answer.miss, 1)]
        result = Result(answer.motion, report, answer.iterations, answer.multipliers != 0)
    else:
        # The defect falls by about twelve decades in all.
        result = sqp.solve(
            problem, guess, most_iterations, lambda line: progress(-np.log10(min(line.defect + 1e-12, 1)) / 12)
        )
    values = problem.limited_values(result.motion.states)
    find = partial(problem.state_limits.breach, values, problem.times, within_limits.TOLERANCE)
    if breach := find(result.binding) or find():  # the search stops once those in hand cannot be met
        raise NoSolutionError(
            f"the problem is infeasible{'' if problem.system.is_linear else ', at least near the motions tried'}: the "
            f"closest motion misses {breach}. Loosen that, allow more time or force, or add an actuator."
        )
    moves = problem.limits.enforce(
        result.motion.moves, np.zeros(problem.system.actuator_count)
    )  # the solver's tolerance
    return result._replace(motion=result.motion._replace(moves=moves))
