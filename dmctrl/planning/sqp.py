"""Sequential quadratic programming for a nonlinear model.

The states stay variables, as in eq. (12), so an iterate need not obey the model until the last. Each iteration solves
the problem linearised along the iterate, and then searches along that step on an exact penalty function.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics.linearization import LinearSteps
from dmctrl.planning import within_limits
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sweep import Sweep
from dmctrl.planning.within_limits import TOLERANCE, Answer
from dmctrl.types import Array

MAX_VALUES = 60_000_000  # steps x states^2; about 2 GB while it is solved
_DEFECT_TOLERANCE, _COST_TOLERANCE = 1e-11, 1e-9
_SUFFICIENT, _SHORTEST = 1e-4, 1e-3  # of the expected fall; of the full step
_LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e8


class Iteration(NamedTuple):
    """A line of the convergence report."""

    cost: float
    defect: float  # how far the motion is from obeying the model: the worst step's error, over the largest state
    miss: float  # of the state limits, over the motion's size
    step: float  # the fraction of the QP's step that was taken


class Result(NamedTuple):
    motion: Motion
    report: list[Iteration]
    qp_iterations: int


def solve(problem: Problem, guess: Motion | None, most_iterations: int, tell: Callable[[Iteration], None]) -> Result:
    """The state limits are missed in the result if they cannot be met. Raises NoSolutionError unless it converges."""
    system = problem.system
    if problem.steps * system.equations.known**2 > MAX_VALUES:
        raise InputError(
            f"a nonlinear plan on this grid is limited to {MAX_VALUES // system.equations.known**2:,} steps. Use "
            "fewer nodes, or fewer and longer steps with scheme: midpoint."
        )
    search, report = _Search(problem, guess), list[Iteration]()
    with np.errstate(all="ignore"):
        while len(report) < most_iterations and not search.is_stuck:
            report.append(search.iterate())
            tell(report[-1])
            if search.has_converged:
                return Result(search.motion, report, search.qp_iterations)
    last = report[-1]
    mend = "Start from the plan of a milder case" + ("" if search.is_stuck else ", or raise plan.max_iterations")
    raise NoSolutionError(
        f"the plan did not converge: {'it stalled ' if search.is_stuck else ''}after {len(report)} iterations, its "
        f"cost is {last.cost:.9g} and it breaks the equations of motion by {last.defect:.2g} of its size. {mend}."
    )


class _Search:
    def __init__(self, problem: Problem, guess: Motion | None) -> None:
        self._problem, system = problem, problem.system
        # With no guess, the first QP is that of the model linearised at rest, and its whole step is taken.
        self._is_cold = guess is None
        rest = np.zeros(system.state_size) if system.rest is None else system.rest
        still = Motion(np.zeros((problem.periods, system.actuator_count)), np.tile(rest, (problem.steps + 1, 1)))
        self.motion = guess or still
        self._costates: Array | None = None
        self._watched: np.ndarray | None = None
        self._penalties, self._miss_penalty, self._damping = np.zeros((problem.steps, system.state_size)), 0.0, 0.0
        self.has_converged = self.is_stuck = False
        self.qp_iterations = 0

    def _excess(self, motion: Motion) -> Array:
        problem = self._problem
        return np.maximum(problem.state_limits.excess(problem.limited_values(motion.states), problem.times), 0)

    def _subproblem(self) -> tuple[LinearSteps, Sweep]:
        """With the exact Hessian where that has a minimum, and otherwise Gauss-Newton's."""
        problem, motion = self._problem, self.motion
        try:
            steps = problem.system.linearize_along(motion.states, problem.held(motion.moves), problem.start_s)
            if self._costates is not None and not problem.system.equations.is_affine:
                try:
                    return steps, Sweep(problem, motion, steps, steps.curvature(self._costates), self._damping)
                except np.linalg.LinAlgError:
                    pass
            return steps, Sweep(problem, motion, steps, None, self._damping)
        except np.linalg.LinAlgError:
            raise NoSolutionError(
                "the plan did not converge: the model is singular, or blows up, along the motion that was tried. Use a "
                "smaller model.step or a larger weight c, or start from the plan of a milder case."
            ) from None

    def iterate(self) -> Iteration:
        problem, before = self._problem, self.motion
        steps, sweep = self._subproblem()
        answer = within_limits.solve(problem, sweep, self._watched)
        self.qp_iterations += answer.iterations
        self._watched = answer.multipliers != 0
        costates = sweep.costates(answer.motion, answer.multipliers @ problem.state_limits.rows)
        fraction, defects = self._line_search(steps, answer, costates)
        self._costates = costates if answer.miss <= TOLERANCE and not self._is_cold else None
        self._is_cold, was_damped = False, self._damping > 0
        if fraction == 1:
            self._damping = self._damping / 10 if self._damping > _LEAST_DAMPING else 0.0
        elif fraction < 0.1:
            self._damping = max(10 * self._damping, _LEAST_DAMPING)
        self.is_stuck = self._damping > _MOST_DAMPING

        cost, size = problem.value(self.motion), np.abs(self.motion.states).max() or 1.0
        line = Iteration(
            cost, float(np.abs(defects).max() / size), float(self._excess(self.motion).max(initial=0)), fraction
        )
        is_still = abs(cost - problem.value(before)) <= _COST_TOLERANCE * abs(cost) and not was_damped
        is_exact = problem.system.equations.is_affine
        self.has_converged = fraction == 1 and (is_exact or (line.defect <= _DEFECT_TOLERANCE and is_still))
        if answer.miss > TOLERANCE:  # a miss that no longer shrinks is as close as it gets
            self.has_converged |= line.defect <= TOLERANCE and answer.miss > 0.99 * line.miss
        return line

    def _line_search(self, steps: LinearSteps, answer: Answer, costates: Array) -> tuple[float, Array]:
        """Moves `motion`. Returns the fraction of the step, and the defects there."""
        problem, start, goal = self._problem, self.motion, answer.motion
        # A penalty above its multiplier makes the step go downhill. It falls only slowly, as Powell's does.
        wanted = 2 * np.abs(costates)
        self._penalties = np.maximum(wanted, (self._penalties + wanted) / 2)
        miss_penalty = 2 * np.abs(answer.multipliers * problem.state_limits.scale).sum()
        self._miss_penalty = max(miss_penalty, (self._miss_penalty + miss_penalty) / 2)

        def merit(motion: Motion, defects: Array | float) -> float:
            miss = self._miss_penalty * self._excess(motion).max(initial=0)
            return float(problem.value(motion) + (self._penalties * np.abs(defects)).sum() + miss)

        present = merit(start, steps.defects)
        expected = max(present - merit(goal, 0.0), 0.0)
        noise = 1e-13 * (abs(present) + (self._penalties * np.abs(start.states[1:])).sum())
        fraction = 1.0
        while fraction >= _SHORTEST:
            trial = Motion(*(old + fraction * (new - old) for old, new in zip(start, goal, strict=True)))
            defects = steps.defects_of(trial.states, problem.held(trial.moves))
            value = merit(trial, defects)
            if value <= present - _SUFFICIENT * fraction * expected + noise or (self._is_cold and value < np.inf):
                self.motion = trial
                return fraction, defects
            fraction /= 2
        return 0.0, steps.defects
