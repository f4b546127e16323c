"""The QP: the best motion of a problem with linear steps that keeps its limits.

Limits join only once a solution breaks them, so a plan that touches none needs no solver. Those on the state are
elastic, so that an infeasible problem gives its closest motion rather than nothing. DAQP solves it exactly, as a
dense QP. In a long plan with many limits in hand, the interior-point method takes its place.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.planning import staged_limits
from dmctrl.planning.problem import Motion, Problem, Quadratic
from dmctrl.qp.problem import QuadraticProgram, Solution
from dmctrl.qp.solver import QpSolver
from dmctrl.systems.limits import StateLimits, peaks

TOLERANCE = 1e-6  # of the motion's size; a state limit that is missed by less is met
MAX_STATE_ROWS = 6000
MAX_ROW_VALUES = 100_000_000
_ALL_FORCES = 1000  # up to this many, every force limit joins as soon as one is broken
_DENSE_ROWS = 400  # in a longer plan, more limits than this in hand go to the interior-point method
_NEARLY_MET = 1e-2
_SURELY_MISSED, _CLOSEST_S = 1e-4, 20
_ROWS_A_ROUND = 400
_NEAR = 0.05  # of a limit's scale. A row more costs the interior-point method far less than a round more
# A slack moves its row this much, beside the most that a unit of v moves any. Each pass then takes up what the last
# one left (the method of multipliers). A smaller scale is tried only where that is not enough.
_SLACK_SCALES, _PASSES = (3e-5, 3e-7, 3e-9, 3e-11), 12


class Answer(NamedTuple):
    motion: Motion
    multipliers: Array  # states x state limits; zero where one is not active
    miss: float  # of the state limits, over their scale
    iterations: int  # the solver's; zero if no constraint is active


def solve(problem: Problem, quadratic: Quadratic, watched: NDArray[np.bool] | None = None) -> Answer:
    """`watched` marks the state limits (states x limits) to start with."""
    limits = problem.state_limits
    v = np.zeros(problem.periods * problem.system.actuator_count)
    free = quadratic.motion(v)
    free_values = problem.limited_values(free.states)
    answer = Answer(free, np.zeros(free_values.shape), 0.0, 0)
    hard, elastic = _Rows.none(len(v)), _Rows.none(len(v))
    at = row = np.zeros(0, dtype=np.intp)
    limited = np.zeros(problem.periods, dtype=bool)  # the periods whose force limits are in hand
    may_stage = len(v) > _ALL_FORCES
    while True:
        excess = limits.excess(problem.limited_values(answer.motion.states), problem.times)
        answer = answer._replace(miss=float(excess.max(initial=0)))
        joining = _periods_to_limit(problem, answer.motion.moves, limited)
        # Once the limits in hand cannot be met, more would not help.
        hopeless = excess[at, row].max(initial=0) > TOLERANCE
        excess[at, row] = -np.inf
        new_at, new_row = np.nonzero(_worst(limits, excess) if watched is None else watched | _worst(limits, excess))
        if not joining.any() and (hopeless or not len(new_at)):
            return answer
        limited |= joining
        in_hand = limited.sum() * free.moves.shape[1] + len(at) + len(new_at)
        if may_stage and in_hand > _DENSE_ROWS:
            held = (excess > 0) if watched is None else (excess > 0) | watched
            held[at, row] = held[new_at, new_row] = True
            if staged := _by_stages(problem, quadratic, free, held):
                return staged._replace(iterations=answer.iterations + staged.iterations)
            may_stage = False
        if in_hand * len(v) > MAX_ROW_VALUES:
            raise NoSolutionError(
                "the limits are active at too many places and times for so long a plan. Plan fewer steps, lengthen "
                "control.period, or raise the weight c."
            )
        if joining.any():
            hard = hard.joined(_force_rows(problem, quadratic, free.moves, np.flatnonzero(joining)))
        if len(new_at):
            scale, values = limits.scale[new_row], free_values[new_at, new_row]
            matrix = quadratic.state_rows(limits.rows[new_row].toarray(), new_at) / scale[:, None]
            bounds = ((bound[new_row] - values) / scale for bound in (limits.lower, limits.upper))
            elastic = elastic.joined(_Rows(matrix, *bounds))
            at, row, watched = np.concatenate([at, new_at]), np.concatenate([row, new_row]), None
        if len(at) > MAX_STATE_ROWS:
            raise NoSolutionError(f"the limits are active at over {MAX_STATE_ROWS} places and times. Plan fewer steps.")
        v, row_multipliers, iterations = _least_distance(hard, elastic)
        multipliers = np.zeros(free_values.shape)
        multipliers[at, row] = row_multipliers / limits.scale[row]
        answer = Answer(quadratic.motion(v), multipliers, 0.0, answer.iterations + iterations)


def _by_stages(problem: Problem, quadratic: Quadratic, free: Motion, held: NDArray[np.bool]) -> Answer | None:
    """`held` marks the state limits to start with. None where round-off defeats it, or they take too much memory."""
    limits, iterations = problem.state_limits, 0
    longest = max(stage.transition.shape[1] for stage in quadratic.stages())
    while held.sum() * longest <= MAX_ROW_VALUES:
        at, row = np.nonzero(held)
        staged = staged_limits.solve(problem, quadratic, free, at, row, TOLERANCE / 100)
        if staged is None or TOLERANCE / 10 < staged.miss < _NEARLY_MET:
            break
        motion = quadratic.motion(staged.v)
        multipliers = np.zeros(held.shape)
        iterations += staged.iterations
        excess = limits.excess(problem.limited_values(motion.states), problem.times)
        multipliers[at, row] = staged.row_multipliers
        if staged.miss > TOLERANCE or not (excess[~held] > TOLERANCE / 10).any():
            return Answer(motion, multipliers, float(excess.max(initial=0)), iterations)
        held = held | (excess > -_NEAR)
    return None


def _worst(limits: StateLimits, excess: Array) -> NDArray[np.bool]:
    if not (broken := excess > TOLERANCE / 10).any():
        return broken
    chosen = broken & peaks(excess)
    if chosen.sum() > _ROWS_A_ROUND:
        chosen &= excess >= np.sort(excess[chosen])[-_ROWS_A_ROUND]
    if broken[-1].any():  # a terminal state is active everywhere
        chosen[-1] |= broken[-1] | (np.isfinite(excess[-1]) & (limits.lower == limits.upper))
    return chosen


class _Rows(NamedTuple):
    matrix: Array
    lower: Array
    upper: Array

    @staticmethod
    def none(size: int) -> "_Rows":
        return _Rows(np.zeros((0, size)), np.zeros(0), np.zeros(0))

    def joined(self, other: "_Rows") -> "_Rows":
        return _Rows(*map(np.concatenate, zip(self, other, strict=True)))


def _periods_to_limit(problem: Problem, moves: Array, limited: NDArray[np.bool]) -> NDArray[np.bool]:
    """None while no limit is broken. A period has its force, and the changes into it and out of the last."""
    changes = (np.abs(problem.changes(moves)) / problem.limits.change).max(axis=1)
    loads = np.maximum((np.abs(moves) / problem.limits.force).max(axis=1), changes[:-1])
    loads[-1] = max(loads[-1], changes[-1])
    loads[limited] = 0
    if not loads.max() > 1:
        return np.zeros_like(limited)
    if moves.size <= _ALL_FORCES:
        return ~limited
    # What a limit takes from one period goes to those around it. Reaching ever further keeps the rounds few.
    broken = np.flatnonzero(loads > 1)
    reach, count = max(len(broken), int(limited.sum())) // 2 + 1, np.arange(len(loads))
    return ~limited & (np.searchsorted(broken, count - reach) < np.searchsorted(broken, count + reach, "right"))


def _force_rows(problem: Problem, quadratic: Quadratic, free: Array, periods: NDArray[np.intp]) -> _Rows:
    """Each force and each change, as a fraction of its limit."""

    def within(matrix: Array, values: Array, limit: Array) -> _Rows:
        some = np.isfinite(limit)
        offset = (values[:, some] / limit[some]).ravel()
        return _Rows((matrix[:, some] / limit[some, None]).reshape(-1, free.size), -1 - offset, 1 - offset)

    needed = np.union1d(periods, periods[periods > 0] - 1) if problem.limits.has_slew else periods
    by_v = quadratic.move_rows(needed).reshape(len(needed), free.shape[1], -1)
    if not problem.limits.has_slew:
        return within(by_v, free[periods], problem.limits.force)
    places, is_last = np.searchsorted(needed, periods), periods == problem.periods - 1
    changes = np.vstack([by_v[places] - by_v[places - 1] * (periods > 0)[:, None, None], -by_v[places[is_last]]])
    values = problem.changes(free)[np.concatenate([periods, periods[is_last] + 1])]
    forces = within(by_v[places], free[periods], problem.limits.force)
    return forces.joined(within(changes, values, problem.limits.change))


def _least_distance(hard: _Rows, elastic: _Rows) -> tuple[Array, Array, int]:
    """The shortest v within the rows, the elastic ones' multipliers, and the solver's iterations."""
    count, split = len(elastic.matrix), len(hard.matrix)
    if 2 * (count + split) < hard.matrix.shape[1]:  # v is a combination of the rows
        basis, rows = linalg.qr(np.vstack([hard.matrix, elastic.matrix]).T, mode="economic", overwrite_a=True)
        v, row_multipliers, iterations = _least_distance(
            hard._replace(matrix=rows.T[:split]), elastic._replace(matrix=rows.T[split:])
        )
        return basis @ v, row_multipliers, iterations
    unit = 1 / (np.linalg.norm(elastic.matrix if count else hard.matrix, axis=1).max() or 1.0)
    hard, elastic = (part._replace(matrix=unit * part.matrix) for part in (hard, elastic))
    # A terminal state's rows are all but dependent. Turned to their singular vectors, they need far smaller slacks.
    equal, turn = np.flatnonzero(elastic.lower == elastic.upper), np.eye(count)
    if len(equal):
        turn[np.ix_(equal, equal)] = np.linalg.svd(elastic.matrix[equal])[0].T
        elastic = _Rows(*(array.copy() for array in elastic))
        for array in elastic:
            array[equal] = turn[np.ix_(equal, equal)] @ array[equal]
    try:
        v, row_multipliers, iterations, miss = _with_slacks(hard, elastic, _SLACK_SCALES[0])
    except NoSolutionError:  # as it does far from feasible, where the multipliers are huge
        if (closest := _closest(hard, elastic)) is None:
            raise
        (v, row_multipliers), iterations, miss = closest, 0, np.inf
    for slack_scale in _SLACK_SCALES[1:]:
        if not TOLERANCE / 10 < miss < _NEARLY_MET:
            break
        with suppress(NoSolutionError):
            if (firmer := _with_slacks(hard, elastic, slack_scale))[3] <= TOLERANCE / 10:
                v, row_multipliers, iterations, miss = firmer
    return unit * v, unit**2 * row_multipliers @ turn, iterations


def _closest(hard: _Rows, elastic: _Rows) -> tuple[Array, Array] | None:
    """The v with the least worst miss, by a linear program, and its multipliers. None unless there is such a miss."""
    from scipy import optimize  # it is slow to load

    blocks = (
        (hard, 0, hard.lower, hard.upper),
        (elastic, 1, elastic.lower, np.inf),
        (elastic, -1, -np.inf, elastic.upper),
    )
    rows = [
        optimize.LinearConstraint(np.column_stack([part.matrix, np.full(len(part.matrix), share)]), lower, upper)
        for part, share, lower, upper in blocks
    ]
    is_miss = np.arange(hard.matrix.shape[1] + 1) == hard.matrix.shape[1]
    bounds = optimize.Bounds(np.where(is_miss, 0, -np.inf))
    least = optimize.milp(is_miss, constraints=rows, bounds=bounds, options={"time_limit": _CLOSEST_S})
    if not (least.success and least.fun > _SURELY_MISSED):
        return None
    values = elastic.matrix @ least.x[:-1]
    return least.x[:-1], (values - np.clip(values, elastic.lower, elastic.upper)) / _SLACK_SCALES[0] ** 2


def _with_slacks(hard: _Rows, elastic: _Rows, slack_scale: float) -> tuple[Array, Array, int, float]:
    """The same, and by how much the elastic rows are missed."""
    count, size = elastic.matrix.shape
    lengths = np.hypot(np.linalg.norm(elastic.matrix, axis=1), slack_scale)
    widened = np.hstack([elastic.matrix, slack_scale * np.eye(count)]) / lengths[:, None]
    matrix = np.vstack([np.pad(hard.matrix, ((0, 0), (0, count))), widened])
    solver = QpSolver(QuadraticProgram(np.eye(size + count), matrix), "daqp")
    unbounded, iterations, last_miss = np.full(size + count, np.inf), 0, np.inf
    shift: Array = np.zeros(count)
    for _ in range(_PASSES):
        lower = np.concatenate([-unbounded, hard.lower, (elastic.lower + shift) / lengths])
        upper = np.concatenate([unbounded, hard.upper, (elastic.upper + shift) / lengths])
        solution = _interruptibly(solver.solve, np.zeros(size + count), lower, upper)
        if solution.x is None:
            raise NoSolutionError(
                f"the planner's QP was not solved ({solution.status}). Raise the weight c, or loosen the limits."
            )
        v, slack = solution.x[:size], slack_scale * solution.x[size:]
        miss, shift, iterations = np.abs(slack - shift).max(initial=0), slack, iterations + solution.iterations
        if miss <= TOLERANCE / 100 or miss > 0.98 * last_miss:
            break
        last_miss = miss
    return v, -slack / slack_scale**2, iterations, miss


def _interruptibly(work: Callable[..., Solution], *arguments: Array) -> Solution:
    """Python handles no signal inside DAQP, which can take minutes. So it runs in a thread that Ctrl-C abandons."""
    outcome: Future[Solution] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    return outcome.result()
