"""A problem linearised along a motion, factorised by a Riccati recursion back through time.

Each move is a feedback on the state plus a variable of its own. That keeps the problem well conditioned even where
the linearised motion is unstable, which it often is.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from dmctrl.core.types import Array
from dmctrl.planning.problem import Motion, Problem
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
            transition = self._transition(step, len(hessian))
            hessian = transition.T @ (hessian @ transition)
            if curvature is not None:
                hessian += curvature[0][step]
            hessian[size:, size:] += force_hessian
            if step % hold == 0:
                spread = self._spreads[step // hold] = _inverse_root(hessian[size:, size:])
                whitened = spread.T @ hessian[size:, :size]
                self._gains[step // hold] = -spread @ whitened
                hessian = hessian[:size, :size] - whitened.T @ whitened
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
                moves[period] += self._gains[period] @ states[step]
            states[step + 1] = transition @ np.concatenate([states[step], moves[period]]) + self._defects[step]
        return Motion(self._around.moves + moves, self._around.states + states)

    def move_rows(self, periods: NDArray[np.intp]) -> Array:
        problem, width, size = self._problem, self._width, self._problem.system.state_size
        rows = np.zeros((problem.periods * width,) * 2)
        z = np.zeros((size + width, len(rows)))
        for step, transition in enumerate(self._steps.transitions):
            period, into = divmod(step, problem.steps_per_period)
            move, known = slice(period * width, (period + 1) * width), slice((period + 1) * width)
            if into == 0:
                z[size:, known] = self._gains[period] @ z[:size, known]
                z[size:, move] = self._spreads[period]
                rows[move] = z[size:]
            z[:size, known] = transition @ z[:, known]
        return rows.reshape(problem.periods, width, -1)[periods].reshape(-1, len(rows))

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        problem, size = self._problem, self._problem.system.state_size
        result = np.zeros((len(rows), problem.periods, self._width))
        by_z = np.zeros((len(rows), size + self._width))
        for step in reversed(range(at.max(initial=0))):
            by_z[at == step + 1, :size] = rows[at == step + 1]
            held = by_z[:, size:]
            by_z = by_z[:, :size] @ self._steps.transitions[step]
            by_z[:, size:] += held
            period, into = divmod(step, problem.steps_per_period)
            if into == 0:
                result[:, period] = by_z[:, size:] @ self._spreads[period]
                by_z[:, :size] += by_z[:, size:] @ self._gains[period]
                by_z[:, size:] = 0
        return result.reshape(len(rows), -1)

    def costates(self, solution: Motion, pressures: Array) -> Array:
        """The cost's gradient by the state after each step. `pressures` is that of the limits, by each state."""
        problem, size = self._problem, self._problem.system.state_size
        changes = solution.states - self._around.states
        gradients = self._state_gradients + pressures + problem.weights[:, None] * (changes @ self._state_hessian)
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
