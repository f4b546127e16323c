"""Sequential quadratic programming for a nonlinear model.

The states stay variables, so an iterate need not obey the model until the last. Each iteration solves
the problem linearised along the iterate, and then searches along that step on an exact penalty function.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.planning import within_limits
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.riccati_recursion import RiccatiRecursion
from dmctrl.planning.within_limits import TOLERANCE, Answer
from dmctrl.systems.linearization import LinearSteps

MAX_VALUES = 60_000_000  # steps x states^2; about 2 GB while it is solved
_DEFECT_TOLERANCE, _COST_TOLERANCE = 1e-11, 1e-9
_ROUND_OFF = 1e-8  # a defect below this that no longer shrinks is that of a stiff model's own steps
_SUFFICIENT, _HALVINGS = 1e-4, 11  # of the expected fall; of the step
_SHARES = (1.0, 1.0, 0.9, 0.7, 0.4, 0.15)  # of the exact curvature; from the second on, active limits are pinned
_PIN = 3.0  # a move by a whole limit across it costs about this many times the whole cost
_LEAST_DAMPING, _RESTORING_DAMPING, _MOST_DAMPING = 1e-2, 1e3, 1e8
_LEAST_PENALTY = 1e-100  # so that the defects still count where the cost, and so each multiplier, is zero
_LEVEL_TOLERANCE, _LEVEL_ITERATIONS = 1e-6, 6  # the cost is level if it changes less over so many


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
    active: NDArray[np.bool]  # states x state limits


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
                return Result(search.motion, report, search.qp_iterations, search.active)
    last = report[-1]
    fix = "Start from the plan of a milder case" + ("" if search.is_stuck else ", or raise plan.max_iterations")
    raise NoSolutionError(
        f"the plan did not converge: {'it stalled ' if search.is_stuck else ''}after {len(report)} iterations, its "
        f"cost is {last.cost:.9g} and it breaks the equations of motion by {last.defect:.2g} of its size. {fix}."
    )


class _Search:
    def __init__(self, problem: Problem, guess: Motion | None) -> None:
        self._problem, system = problem, problem.system
        # With no guess, the first QP is that of the model linearised at rest, and its whole step is taken.
        self._is_cold = guess is None
        self.motion = guess or problem.still_at(system.rest_or_zero)
        self._costates: Array | None = None
        self.active = np.zeros((problem.steps + 1, len(problem.state_limits.lower)), dtype=bool)
        self._penalties, self._miss_penalty, self._damping = np.zeros((problem.steps, system.state_size)), 0.0, 0.0
        self._recent_costs = deque([np.nan] * _LEVEL_ITERATIONS, _LEVEL_ITERATIONS)
        self.has_converged = self.is_stuck = self._is_level = False
        self.qp_iterations = self._attempt = 0
        self._last_defect = np.inf

    def _excess(self, motion: Motion) -> Array:
        problem = self._problem
        return np.maximum(problem.state_limits.excess(problem.limited_values(motion.states), problem.times), 0)

    def _saturated(self) -> np.ndarray:
        return np.abs(self.motion.moves) >= self._problem.limits.force * (1 - 1e-8)

    def _pin(self, steps: LinearSteps, hessians: Array, gradients: Array) -> None:
        """Stiffen the cost across the active limits. It need only curve upwards along them."""
        problem, limits = self._problem, self._problem.state_limits
        stiffness = _PIN * abs(problem.value(self.motion))
        periods, actuators = np.nonzero(self._saturated())
        places = problem.system.state_size + actuators
        hessians[periods * problem.steps_per_period, places, places] += stiffness / problem.limits.force[actuators] ** 2
        for step in np.flatnonzero(self.active[1:].any(axis=1)):
            active = self.active[step + 1]
            rows = limits.rows[active].toarray() / limits.scale[active, None]
            moved = rows @ steps.transitions[step]
            hessians[step] += stiffness * moved.T @ moved
            gradients[step] += stiffness * (rows @ steps.defects[step]) @ moved

    def _subproblem(self) -> tuple[LinearSteps, RiccatiRecursion]:
        """With as much of the exact curvature as leaves it a minimum. With none, it is Gauss-Newton's."""
        problem, motion = self._problem, self.motion
        try:
            steps = problem.linearize_along(motion)
            if self._costates is not None and not problem.system.equations.is_affine:
                hessians, gradients = steps.curvature(self._costates)
                for attempt in range(max(self._attempt - 1, 0), len(_SHARES)):
                    self._attempt, curvature = attempt, (hessians, gradients)
                    if attempt > 0:
                        curvature = _SHARES[attempt] * hessians, _SHARES[attempt] * gradients
                        self._pin(steps, *curvature)
                    with suppress(np.linalg.LinAlgError):
                        return steps, RiccatiRecursion(problem, motion, steps, curvature, self._damping)
            return steps, RiccatiRecursion(problem, motion, steps, None, self._damping)
        except np.linalg.LinAlgError:
            raise NoSolutionError(
                "the plan did not converge: the model is singular, or blows up, along the motion that was tried. Use a "
                "smaller model.step or a larger weight c, or start from the plan of a milder case."
            ) from None

    def iterate(self) -> Iteration:
        problem, before, pins = self._problem, self.motion, (self._saturated(), self.active)
        steps, riccati = self._subproblem()
        answer = within_limits.solve(problem, riccati, self.active)
        self.qp_iterations += answer.iterations
        self.active = answer.multipliers != 0
        costates = riccati.costates(answer.motion, answer.multipliers @ problem.state_limits.rows)
        fraction, defects = self._line_search(steps, riccati, answer, costates)
        cost, size = problem.value(self.motion), np.abs(self.motion.states).max() or 1.0
        miss = float(self._excess(self.motion).max(initial=0))
        line = Iteration(cost, float(np.abs(defects).max() / size), miss, fraction)

        is_still = abs(cost - problem.value(before)) <= _COST_TOLERANCE * abs(cost) and not self._damping
        if self._attempt > 0:  # a pinned limit lets go only slowly
            is_still &= all(map(np.array_equal, pins, (self._saturated(), self.active)))
        is_done = line.defect <= _DEFECT_TOLERANCE and (is_still or self._is_level)
        self.has_converged = fraction == 1 and (is_done or problem.system.equations.is_affine)
        self.has_converged |= is_still and self._last_defect / 2 < line.defect <= _ROUND_OFF
        self._last_defect = line.defect
        if answer.miss > TOLERANCE:  # a miss that no longer shrinks is as close as it gets
            self.has_converged |= line.defect <= TOLERANCE and answer.miss > 0.99 * miss
        self._costates = costates if answer.miss <= TOLERANCE and not self._is_cold else None
        self._is_cold = False
        self._adapt_damping(line)
        return line

    def _adapt_damping(self, line: Iteration) -> None:
        """Along a level valley, such as that of a motion that could as well start later, only the defects are left."""
        self._recent_costs.append(line.cost if line.defect <= TOLERANCE and self._damping <= 1 else np.nan)
        if np.ptp(self._recent_costs) <= _LEVEL_TOLERANCE * abs(line.cost):
            self._is_level, self._damping = True, _RESTORING_DAMPING
        elif line.step == 1 and not self._is_level:
            self._damping = self._damping / 10 if self._damping > _LEAST_DAMPING else 0.0
        elif line.step < 0.1:
            self._damping = max(10 * self._damping, _LEAST_DAMPING)
        self.is_stuck = self._damping > _MOST_DAMPING

    def _line_search(
        self, steps: LinearSteps, riccati: RiccatiRecursion, answer: Answer, costates: Array
    ) -> tuple[float, Array]:
        """Moves `motion`. Returns the fraction of the step, and the defects there."""
        problem, start, goal = self._problem, self.motion, answer.motion
        # A penalty above its multiplier makes the step go downhill. It falls only slowly, as Powell's does.
        wanted = 2 * np.abs(costates) + _LEAST_PENALTY
        self._penalties = np.maximum(wanted, (self._penalties + wanted) / 2)
        miss_penalty = 2 * np.abs(answer.multipliers * problem.state_limits.scale).sum()
        self._miss_penalty = max(miss_penalty, (self._miss_penalty + miss_penalty) / 2)

        def merit(motion: Motion, defects: Array | float) -> float:
            miss = self._miss_penalty * self._excess(motion).max(initial=0)
            return float(problem.value(motion) + (self._penalties * np.abs(defects)).sum() + miss)

        present = merit(start, steps.defects)
        expected = max(present - merit(goal, 0.0), 0.0)
        noise = 1e-13 * (abs(present) + (self._penalties * np.abs(start.states[1:])).sum())
        for fraction, (moves, states) in self._trials(steps, riccati, goal):
            trial = Motion(moves, problem.system.on_constraints(states))
            defects = steps.defects_of(trial.states, problem.held(trial.moves))
            ceiling = np.inf if self._is_cold else present - _SUFFICIENT * fraction * expected + noise
            if merit(trial, defects) < ceiling:
                self.motion = trial
                return fraction, defects
        return 0.0, steps.defects

    def _trials(self, steps: LinearSteps, riccati: RiccatiRecursion, goal: Motion) -> Iterator[tuple[float, Motion]]:
        """The whole step, and then ever less of it: along an arc, and straight.

        A step along a curved valley leaves defects of second order, which alone would reject it. Solving the QP again
        with them gives the arc's end. Each trial is a mean of motions within the limits, and so is within them too.
        """
        yield 1.0, goal
        ends = [goal]
        reached = self._problem.system.on_constraints(goal.states)
        if np.isfinite(left := steps.defects_of(reached, self._problem.held(goal.moves))).all():
            riccati.take_defects(steps.defects + left)
            with suppress(NoSolutionError):
                ends.insert(0, within_limits.solve(self._problem, riccati, self.active).motion)
        for fraction in 0.5 ** np.arange(_HALVINGS):
            for end in ends:
                parts = zip(self.motion, goal, end, strict=True)
                trial = Motion(*(old + fraction * (new - old + fraction * (bent - new)) for old, new, bent in parts))
                yield float(fraction), trial
