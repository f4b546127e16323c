"""A linear problem with its states eliminated through the impulse responses, which leaves it dense in the forces."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from dmctrl.core.types import Array, Progress
from dmctrl.planning.problem import Motion, Problem, Size, Stage
from dmctrl.qp.solver import no_minimum

_PANEL = 256  # rows of a product whose upper triangle alone is needed
_STEP_OPERATIONS = 600_000  # what the calls of one step cost, over all the passes through time


def size(problem: Problem) -> Size:
    system, forces = problem.system, problem.periods * problem.system.actuator_count
    overlaps = forces**2 * problem.steps_per_period * problem.cost.outputs.shape[0]
    responses = problem.steps * system.actuator_count * system.state_size
    return Size(forces**3 / 3 + overlaps + _STEP_OPERATIONS * problem.steps, forces**2 + 5 * responses)


class ImpulseResponses:
    def __init__(self, problem: Problem, progress: Progress) -> None:
        self._problem = problem
        with np.errstate(all="ignore"):
            self._responses, free = _responses(problem)
            gradient = _gradient(problem, free)
            progress(0.1)
            hessian = _hessian(problem, self._responses)
        progress(0.4)
        # LAPACK reads the transpose in place, so this is the lower triangular factor.
        self._root, failed = lapack.dpotrf(hessian.T, lower=1, clean=0, overwrite_a=1)
        self._best = lapack.dpotrs(self._root, -gradient, lower=1)[0]
        if failed or not np.isfinite(self._best).all():
            raise no_minimum()
        progress(0.9)

    def motion(self, v: Array) -> Motion:
        problem = self._problem
        moves = (self._best + blas.dtrsv(self._root, v, lower=1, trans=1)).reshape(problem.periods, -1)
        return Motion(moves, problem.rollout(moves))

    def _by_v(self, by_moves: Array) -> Array:
        return blas.dtrsm(1.0, self._root, by_moves.T, lower=1, overwrite_b=1).T

    def move_rows(self, periods: NDArray[np.intp]) -> Array:
        width = self._problem.system.actuator_count
        chosen = (periods[:, None] * width + np.arange(width)).ravel()
        return self._by_v((chosen[:, None] == np.arange(len(self._root))).astype(float))

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        return self._by_v(self.stage_rows(0, rows, at))

    def stages(self) -> list[Stage]:
        """Only one, whose start no force moves."""
        return [Stage(np.zeros((0, len(self._root))), np.triu(self._root.T), self._problem.steps)]

    def stage_rows(self, number: int, rows: Array, at: NDArray[np.intp]) -> Array:
        by_moves = np.zeros((len(rows), len(self._root)))
        for result, row, state in zip(by_moves, rows, at, strict=True):
            if state > 0:
                used = np.flatnonzero(row)
                values = (self._responses[state - 1 :: -self._problem.steps_per_period, :, used] @ row[used]).ravel()
                result[: len(values)] = values
        return by_moves


def _responses(problem: Problem) -> tuple[Array, Array]:
    """The motion after a unit force on each actuator for one period (steps x actuators x states), and the free one."""
    system, width, step = problem.system, problem.system.actuator_count, problem.system.at_rest
    motions = np.zeros((problem.steps + 1, width + 1, system.state_size))
    motions[0, -1], drift = problem.start, step.solve(step.c)
    pulses, none = np.eye(width, width + 1), np.zeros((width, width + 1))
    for done in range(problem.steps):
        motions[done + 1] = step.deviate(motions[done].T, pulses if done < problem.steps_per_period else none).T
        motions[done + 1, -1] += drift
    if not (finite := np.einsum("kji,kji->k", motions, motions) < np.inf).all():
        raise system.overflow(problem.times[finite.argmin()])
    return motions[1:, :-1], motions[:, -1]


def _gradient(problem: Problem, free: Array) -> Array:
    cost, step = problem.cost, problem.system.at_rest
    by_states = (cost.outputs.T @ (cost.metric @ (2 * problem.weights * problem.errors(free).T))).T
    by_forces = np.zeros((problem.periods * problem.steps_per_period, problem.system.actuator_count))
    costate: Array = np.zeros(problem.system.state_size)
    for at in reversed(range(problem.steps)):
        costate, by_forces[at] = step.pull_back(costate + by_states[at + 1])
    return by_forces.reshape(problem.periods, problem.steps_per_period, -1).sum(axis=1).ravel()


def _hessian(problem: Problem, responses: Array) -> Array:
    """Its upper triangle. The weight is `settled` on all steps, corrected on those before it applies."""
    cost, hold, (steps, width, _) = problem.cost, problem.steps_per_period, responses.shape
    outputs = cost.outputs @ responses.reshape(steps * width, -1).T
    seen, weighed = (values.T.reshape(steps, width, -1) for values in (outputs, 2 * cost.metric @ outputs))
    hessian, early_steps = _overlaps(seen, weighed, steps, hold), min(max(cost.settle - 1, 0), steps)
    if (steps - early_steps) % hold:
        early = _overlaps(seen, weighed, early_steps, hold)
    else:  # a shorter plan overlaps as the end of this one does
        skipped = (steps - early_steps) // hold * width
        early = hessian[skipped:, skipped:]
    for row, values in enumerate(hessian):  # each row of `early` is read before it changes
        more = (cost.early - cost.settled) * early[row, row:] if row < len(early) else values[:0]
        values[row:] *= cost.settled
        values[row : len(early)] += more
    hessian[np.diag_indices_from(hessian)] += 2 * np.outer(problem.held_steps, cost.effort).ravel()
    return hessian


def _overlaps(left: Array, right: Array, steps: int, hold: int) -> Array:
    """The inner products, over the first `steps` steps, of the responses to each period's pulse: the upper triangle.

    Pulses i and j overlap as i + 1 and j + 1 do, plus one more period at the end. So one Gram matrix of
    period-long pieces, summed along its diagonals, gives them all.
    """
    _, width, size = left.shape
    periods = -(-steps // hold)

    def pieces(responses: Array) -> Array:
        padded = np.zeros((periods * hold, width, size))
        padded[:steps] = responses[:steps][::-1]
        return padded.reshape(periods, hold, width, size).transpose(0, 2, 1, 3).reshape(periods * width, hold * size)

    left, right, overlaps = pieces(left), pieces(right), np.zeros((periods * width,) * 2)
    for row in range(0, len(overlaps), _PANEL):
        np.matmul(left[row : row + _PANEL], right[row:].T, out=overlaps[row : row + _PANEL, row:])
    for row in range((periods - 2) * width, -1, -width):
        overlaps[row : row + width, row:-width] += overlaps[row + width : row + 2 * width, row + width :]
    return overlaps
