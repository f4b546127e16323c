"""A linear problem with its states eliminated through the impulse responses, which leaves it dense in the forces."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.errors import InputError
from dmctrl.planning.problem import Motion, Problem
from dmctrl.qp.solver import cholesky
from dmctrl.types import Array

MAX_RESPONSE_VALUES = 100_000_000


class ImpulseResponses:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        system, cost, hold, steps = problem.system, problem.cost, problem.steps_per_period, problem.steps
        width = system.actuator_count
        if steps * width * system.state_size > MAX_RESPONSE_VALUES:
            raise InputError(
                f"steps x nodes x actuators is past the limit of {MAX_RESPONSE_VALUES // 2:,}. Use fewer steps."
            )
        free = system.rollout(problem.start, np.zeros((steps, width)), problem.start_s)
        self._responses = _pulse_responses(problem)
        outputs = cost.outputs @ self._responses.reshape(steps * width, -1).T
        seen, weighed = (each.T.reshape(steps, width, -1) for each in (outputs, cost.metric @ outputs))
        errors = (problem.weights[:, None] * problem.errors(free))[1:]
        gradient = np.concatenate(
            [np.einsum("kiq,kq->i", weighed[: steps - at], errors[at:]) for at in range(0, steps, hold)]
        )
        # The weight is `settled` on all steps, corrected on those before it applies.
        hessian = cost.settled * _overlaps(seen, weighed, steps, hold)
        early = (cost.early - cost.settled) * _overlaps(seen, weighed, cost.settle - 1, hold)
        hessian[: len(early), : len(early)] += early
        held_steps = np.minimum(hold, steps - hold * np.arange(problem.periods))
        hessian[np.diag_indices_from(hessian)] += np.outer(held_steps, cost.effort).ravel()
        self._root = cholesky(hessian) * np.sqrt(2)  # upper triangular
        self._best = linalg.cho_solve((self._root, False), -2 * gradient)

    def motion(self, v: Array) -> Motion:
        problem = self._problem
        moves = (self._best + linalg.solve_triangular(self._root, v)).reshape(problem.periods, -1)
        return Motion(moves, problem.system.rollout(problem.start, problem.held(moves), problem.start_s))

    def move_rows(self) -> Array:
        return linalg.solve_triangular(self._root, np.eye(len(self._root)))

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        by_moves = np.zeros((len(rows), len(self._root)))
        for result, row, state in zip(by_moves, rows, at, strict=True):
            if state > 0:
                used = np.flatnonzero(row)
                values = (self._responses[state - 1 :: -self._problem.steps_per_period, :, used] @ row[used]).ravel()
                result[: len(values)] = values
        return linalg.solve_triangular(self._root, by_moves.T, trans="T").T


def _pulse_responses(problem: Problem) -> Array:
    """steps x actuators x states: the motion after a unit force on each actuator for one period."""
    system, width = problem.system, problem.system.actuator_count
    responses = np.empty((problem.steps, width, system.state_size))
    state: Array = np.zeros((system.state_size, width))
    with np.errstate(all="ignore"):
        for step in range(problem.steps):
            state = system.at_rest.deviate(state, np.eye(width) * (step < problem.steps_per_period))
            responses[step] = state.T
    return responses


def _overlaps(left: Array, right: Array, steps: int, hold: int) -> Array:
    """The inner products, over the first `steps` steps, of the responses to each period's pulse.

    Pulses i and j overlap as i + 1 and j + 1 do, plus one more period at the end. So one Gram matrix of
    period-long pieces, summed along its diagonals, gives them all.
    """
    _, width, size = left.shape
    periods = max(0, -(-steps // hold))

    def pieces(responses: Array) -> Array:
        padded = np.zeros((periods * hold, width, size))
        padded[: max(steps, 0)] = responses[: max(steps, 0)][::-1]
        return padded.reshape(periods, hold, width, size).transpose(0, 2, 1, 3).reshape(periods * width, hold * size)

    with np.errstate(all="ignore"):
        overlaps = pieces(left) @ pieces(right).T
        for row in range((periods - 2) * width, -1, -width):
            overlaps[row : row + width, :-width] += overlaps[row + width : row + 2 * width, width:]
    return overlaps
