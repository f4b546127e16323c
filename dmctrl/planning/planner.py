"""Solving the optimal control problem: one QP for a linear model, and a sequence of them for any other."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.planning import block_recursion, impulse, sqp, within_limits
from dmctrl.planning.problem import Motion, Problem, Quadratic, Size
from dmctrl.planning.sqp import Iteration, Result

MAX_VALUES = 250_000_000  # that a linear method holds: 2 GB
MAX_NONLINEAR_FORCES = 8000
MOST_ITERATIONS = 100
_QUICK_OPERATIONS = 3e11


def solve(
    problem: Problem,
    guess: Motion | None = None,
    most_iterations: int = MOST_ITERATIONS,
    progress: Progress = no_progress,
) -> Result:
    """Raises NoSolutionError unless the motion obeys the model and keeps every limit."""
    if problem.system.is_linear:
        quadratic = _Superposed(problem, progress) if problem.loads else _factorised(problem, progress)
        answer = within_limits.solve(problem, quadratic)
        report = [Iteration(problem.value(answer.motion), 0, answer.miss, 1)]
        result = Result(answer.motion, report, answer.iterations, answer.multipliers != 0)
    elif (forces := problem.periods * problem.system.actuator_count) > MAX_NONLINEAR_FORCES:
        raise InputError(
            f"the plan has {forces} forces to choose; the limit on a nonlinear model is {MAX_NONLINEAR_FORCES}. "
            "Use fewer steps or a longer control.period."
        )
    else:
        # The defect falls by about twelve decades in all.
        result = sqp.solve(
            problem, guess, most_iterations, lambda line: progress(-np.log10(min(line.defect + 1e-12, 1)) / 12)
        )
    values = problem.limited_values(result.motion.states)
    find = partial(problem.state_limits.breach, values, problem.times, within_limits.TOLERANCE)
    if breach := find(result.active) or find():  # the search stops once those in hand cannot be met
        raise NoSolutionError(
            f"the problem is infeasible{'' if problem.system.is_linear else ', at least near the motions tried'}: the "
            f"closest motion misses {breach}. Loosen that, allow more time or force, or add an actuator."
        )
    # The solver keeps the limits only to its tolerance.
    moves = problem.limits.enforce(result.motion.moves, np.zeros(problem.system.actuator_count))
    return result._replace(motion=result.motion._replace(moves=moves))


class _Superposed:
    """A linear model's motion is that with no load, plus the loads' own from rest."""

    def __init__(self, problem: Problem, progress: Progress) -> None:
        unloaded, idle = replace(problem, loads=None), np.zeros((problem.periods, problem.system.actuator_count))
        self._response = problem.rollout(idle) - unloaded.rollout(idle)
        self._unloaded = _factorised(replace(unloaded, target=problem.target - self._response), progress)
        self.move_rows, self.state_rows = self._unloaded.move_rows, self._unloaded.state_rows
        self.stages, self.stage_rows = self._unloaded.stages, self._unloaded.stage_rows

    def motion(self, v: Array) -> Motion:
        moves, states = self._unloaded.motion(v)
        return Motion(moves, states + self._response)


def is_large(problem: Problem) -> bool:
    """Whether a linear problem's own model would take too much memory, or more than about ten seconds."""
    sizes = impulse.size(problem), block_recursion.size(problem)
    return not any(size.values <= MAX_VALUES and size.operations <= _QUICK_OPERATIONS for size in sizes)


def _factorised(problem: Problem, progress: Progress) -> Quadratic:
    """By the quicker method that fits. One grows with the cube of the forces, the other with that of the states."""
    methods: list[tuple[Size, Callable[[Problem, Progress], Quadratic]]] = [
        (impulse.size(problem), impulse.ImpulseResponses),
        (block_recursion.size(problem), block_recursion.BlockRecursion),
    ]
    if not (fitting := [method for method in methods if method[0].values <= MAX_VALUES]):
        least = min(size.values for size, _ in methods)
        raise InputError(
            f"this plan needs {8e-9 * least:.2g} GB, past the limit of {8e-9 * MAX_VALUES:g} GB. Use fewer steps or "
            "nodes, or a longer control.period."
        )
    return min(fitting, key=lambda method: method[0].operations)[1](problem, progress)
