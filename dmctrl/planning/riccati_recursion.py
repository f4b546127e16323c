"""A problem linearised along a motion, factorised by a Riccati recursion back through time.

Each move is a feedback on the state plus a variable of its own. That keeps the problem well conditioned even where
the linearised motion is unstable, which it often is.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from dmctrl.core.types import Array
from dmctrl.planning.block_recursion import MOST_GROWTH, block_periods
from dmctrl.planning.problem import Motion, Problem, Stage
from dmctrl.systems.linearization import LinearSteps

_SYMMETRISE_EVERY = 4  # steps; round-off leaves a skew part, which an unstable motion makes grow


class RiccatiRecursion:
    """It works in changes z = (dx, df) from `around`. Raises LinAlgError if the cost has no minimum."""

    def __init__(
        self,
        problem: Problem,
        around: Motion,
        steps: LinearSteps,
        curvature: tuple[Array, Array] | None,
        damping: float,
    ) -> None:
        """`curvature` adds a Hessian and a gradient at each step. `damping` adds so much of the cost's Hessian."""
        if (rows := problem.cost.roughness) is not None:
            hessians, gradients = curvature or (np.zeros((problem.steps, 1, 1)), 0.0)
            curvature = hessians + 2 * (1 + damping) * rows.T @ rows, gradients + 2 * problem.roughness(around) @ rows
        self._problem, self._around, self._steps, self._curvature = problem, around, steps, curvature
        cost, hold, size = problem.cost, problem.steps_per_period, problem.system.state_size
        self._width = width = problem.system.actuator_count
        weigh = 2 * cost.outputs.T @ cost.metric
        self._state_hessian = (1 + damping) * (weigh @ cost.outputs).toarray()
        self._state_gradients = problem.weights[:, None] * (weigh @ problem.errors(around.states).T).T
        self._force_gradients = 2 * cost.effort * problem.held(around.moves)
        force_hessian = np.diag(2 * (1 + damping) * cost.effort)

        # The cost from a step on is z' hessian z / 2 + gradient' z. A move is chosen at its period's first step.
        self._gains = np.empty((problem.periods, width, size))
        self._spreads = np.empty((problem.periods, width, width))  # the move, by its own part of v
        self._hessians_after = []  # for each step, from the last
        hessian = problem.weights[-1] * self._state_hessian
        for step in reversed(range(problem.steps)):
            self._hessians_after.append(hessian)
            hessian = self._hessian_before(step, hessian)
            if curvature is not None:
                hessian += curvature[0][step]
            hessian[size:, size:] += force_hessian
            if step % hold == 0:
                spread = self._spreads[step // hold] = _inverse_root(hessian[size:, size:])
                whitened = spread.T.dot(hessian[size:, :size])
                self._gains[step // hold] = -spread.dot(whitened)
                hessian = hessian[:size, :size] - whitened.T.dot(whitened)
            hessian[:size, :size] += problem.weights[step] * self._state_hessian
            if step % _SYMMETRISE_EVERY == 0:
                hessian = (hessian + hessian.T) / 2
        if not np.isfinite(self._gains).all():
            raise np.linalg.LinAlgError
        self.take_defects(steps.defects)

    def _transition(self, step: int, rows: int) -> Array:
        """With more rows than states, the force is held on into the next step."""
        transition, size = self._steps.transitions[step], self._problem.system.state_size
        return transition if rows == size else np.vstack([transition, np.eye(self._width, rows, size)])

    def _hessian_before(self, step: int, hessian: Array) -> Array:
        """A linkage's transition has a low rank, so it is applied a factor at a time."""
        left, right = self._steps.factors
        if left is None or len(hessian) > left.shape[2]:
            transition = self._transition(step, len(hessian))
            return transition.T @ (hessian @ transition)
        return right[step].T.dot(left[step].dot(hessian).dot(left[step].T).dot(right[step]))

    def take_defects(self, defects: Array) -> None:
        """Make it the problem with these in place of the linearisation's. It needs no new factorisation."""
        problem, size = self._problem, self._problem.system.state_size
        self._defects, self._offsets = defects, np.empty((problem.periods, self._width))
        stages = np.hstack([self._state_gradients[:-1], self._force_gradients])
        if self._curvature is not None:
            stages += self._curvature[1]
        gradient = self._state_gradients[-1]
        for step, hessian in zip(reversed(range(problem.steps)), self._hessians_after, strict=True):
            transition = self._transition(step, len(hessian))
            gradient = (gradient + hessian[:, :size] @ defects[step]) @ transition + stages[step]
            period, into = divmod(step, problem.steps_per_period)
            if into == 0:
                self._offsets[period] = -self._spreads[period] @ (gradient[size:] @ self._spreads[period])
                gradient = gradient[:size] + gradient[size:] @ self._gains[period]

    def motion(self, v: Array) -> Motion:
        problem = self._problem
        moves = self._offsets + (self._spreads @ v.reshape(problem.periods, -1, 1))[..., 0]
        states = np.empty_like(self._around.states)
        states[0] = problem.start - self._around.states[0]
        for step, transition in enumerate(self._steps.transitions):
            period, into = divmod(step, problem.steps_per_period)
            if into == 0:
                moves[period] += self._gains[period].dot(states[step])
            states[step + 1] = transition.dot(np.concatenate((states[step], moves[period]))) + self._defects[step]
        return Motion(self._around.moves + moves, self._around.states + states)

    def move_rows(self, periods: NDArray[np.intp]) -> Array:
        width, size = self._width, self._problem.system.state_size
        rows = np.tile(np.eye(width, size + width, size), (len(periods), 1))
        return self._by_v(rows, np.repeat(periods * self._problem.steps_per_period, width))

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        return self._by_v(self._before(rows, at), at - 1)

    def _before(self, rows: Array, at: NDArray[np.intp]) -> Array:
        """Rows on the states numbered `at`, as rows on the z of the step before each."""
        result = np.zeros((len(rows), self._steps.transitions.shape[2]))
        for state in np.unique(at[at > 0]):
            result[at == state] = rows[at == state] @ self._steps.transitions[state - 1]
        return result

    def _pulled_back(self, by_state: Array, step: int) -> Array:
        """Rows on the state after a step, as rows on its z."""
        left, right = self._steps.factors
        return (by_state if left is None else by_state.dot(left[step].T)).dot(right[step])

    def _by_v(self, rows: Array, steps: NDArray[np.intp]) -> Array:
        """Rows that are given by the z of one step each."""
        problem, size, order = self._problem, self._problem.system.state_size, np.argsort(-steps, kind="stable")
        result, rows = np.zeros((problem.periods, len(rows), self._width)), rows[order]
        later = np.searchsorted(-steps[order], -np.arange(steps.max(initial=0) + 1), "right").tolist()
        by_state, by_move = rows[:0, :size], np.zeros(result.shape[1:])  # the latter over the steps of one period
        for step, count in reversed(list(enumerate(later))):
            by_z = np.concatenate((self._pulled_back(by_state, step), rows[len(by_state) : count]))
            by_state, (period, into) = by_z[:, :size], divmod(step, problem.steps_per_period)
            by_move[:count] += by_z[:, size:]
            if into == 0:
                result[period] = by_move.dot(self._spreads[period])
                by_state = by_move[:count].dot(self._gains[period]) + by_state
                by_move[:count] = 0
        return result.swapaxes(0, 1)[np.argsort(order)].reshape(len(rows), -1)

    def stages(self) -> list[Stage]:
        return self._stages[0]

    @cached_property
    def _stages(self) -> tuple[list[Stage], list[int]]:
        """With the first step of each. One ends early where the motion within it grows too much."""
        problem, width, size = self._problem, self._width, self._problem.system.state_size
        hold, most, roots = problem.steps_per_period, block_periods(problem), np.linalg.inv(self._spreads)
        stages, firsts = list[Stage](), [0]
        while (step := firsts[-1]) < problem.steps:
            state, whitening = np.eye(size, size + most * width), list[Array]()
            while step < problem.steps and len(whitening) < most and np.abs(state.diagonal()).max() < MOST_GROWTH:
                move = np.eye(width, state.shape[1], size + len(whitening) * width)
                whitening.append(roots[step // hold] @ (move - self._gains[step // hold] @ state))
                for transition in self._steps.transitions[step : step + hold]:
                    state, step = transition @ np.concatenate((state, move)), step + 1
            known = size + len(whitening) * width
            stages.append(Stage(state[:, :known].copy(), np.vstack(whitening)[:, :known].copy(), step - firsts[-1]))
            firsts.append(step)
        return stages, firsts

    def stage_rows(self, number: int, rows: Array, at: NDArray[np.intp]) -> Array:
        (stages, firsts), size, width = self._stages, self._problem.system.state_size, self._width
        result = np.zeros((len(rows), stages[number].transition.shape[1]))
        for step in reversed(range(firsts[number], at.max(initial=0))):
            result[at == step + 1, :size] = rows[at == step + 1]
            by_z = self._pulled_back(result[:, :size], step)
            place = size + (step - firsts[number]) // self._problem.steps_per_period * width
            result[:, :size] = by_z[:, :size]
            result[:, place : place + width] += by_z[:, size:]
        return result

    def costates(self, solution: Motion, of_limits: Array) -> Array:
        """The cost's gradient by the state after each step. `of_limits` is that of the limits, by each state."""
        problem, size = self._problem, self._problem.system.state_size
        changes = solution.states - self._around.states
        gradients = self._state_gradients + of_limits + problem.weights[:, None] * (changes @ self._state_hessian)
        if self._curvature is not None:
            z = np.hstack([changes[:-1], problem.held(solution.moves - self._around.moves)])
            gradients[:-1] += (self._curvature[0][:, :size] @ z[..., None])[..., 0] + self._curvature[1][:, :size]
        for step in reversed(range(problem.steps)):
            gradients[step] += gradients[step + 1] @ self._steps.transitions[step, :, :size]
        return gradients[1:]


def _inverse_root(matrix: Array) -> Array:
    """S with S S' = matrix^-1."""
    root, failed = lapack.dpotrf(matrix)
    if failed:
        raise np.linalg.LinAlgError
    return lapack.dtrtri(root)[0]
