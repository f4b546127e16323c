"""The optimal control problem, eq. (11)-(12), for a linear System.

The displacements are eliminated through the impulse responses, which leaves a dense problem in the forces.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics.system import System
from dmctrl.planning.force_program import ForceProgram
from dmctrl.planning.limits import ForceLimits
from dmctrl.qp.problem import Solution
from dmctrl.types import Array, Progress, no_progress

MAX_FORCES = 8000  # the dense Hessian then takes 0.5 GB
MAX_RESPONSE_VALUES = 50_000_000


@dataclass(frozen=True)
class DisplacementCost:
    """Eq. (11): a sum U^2 before the settle step, b sum U^2 from it on, and c sum F^2 with F = -h force."""

    a: float
    b: float
    c: float


@dataclass(frozen=True)
class Problem:
    system: System
    start: Array  # the state between levels 1 and 2
    first_level: Array  # the coordinates at k = 1
    steps: int  # K
    settle_step: int  # kappa
    cost: DisplacementCost
    limits: ForceLimits
    steps_per_period: int  # one force is held this long

    @property
    def periods(self) -> int:
        """How many forces cover k = 2..K-1. The last may be cut short."""
        return -(-(self.steps - 2) // self.steps_per_period)

    @property
    def weights(self) -> Array:
        """The weight on the displacement at k = 1..K."""
        return np.where(np.arange(1, self.steps + 1) < self.settle_step, self.cost.a, self.cost.b)


@dataclass(frozen=True)
class Optimum:
    force: Array  # K x actuators (N); the first and last rows are zero
    cost: float
    qp_iterations: int  # zero if no limit binds


def solve(problem: Problem, progress: Progress = no_progress) -> Optimum:
    system, hold, driven = problem.system, problem.steps_per_period, problem.steps - 2
    width = system.actuator_count
    _check_size(problem)
    responses = _pulse_responses(system, driven, hold)
    progress(0.2)
    free = _levels(problem, np.zeros((driven, width)))
    weighted = (problem.weights[:, None] * free)[2:]
    gradient = np.concatenate(
        [np.einsum("kiq,kq->i", responses[: driven - at], weighted[at:]) for at in range(0, driven, hold)]
    )
    # The weight is b on all steps, corrected to a on those before the settle step.
    hessian = problem.cost.b * _overlaps(responses, driven, hold)
    early = (problem.cost.a - problem.cost.b) * _overlaps(responses, problem.settle_step - 3, hold)
    hessian[: len(early), : len(early)] += early
    held_steps = np.minimum(hold, driven - hold * np.arange(problem.periods))
    hessian[np.diag_indices_from(hessian)] += np.repeat(problem.cost.c * system.step_s**2 * held_steps, width)
    progress(0.5)

    program = ForceProgram(hessian, problem.limits, "daqp", ends_at_zero=True)
    solution = _interruptibly(lambda: program.solve(gradient, before=np.zeros(width)))
    if solution.x is None:
        raise NoSolutionError(
            f"the planner's QP was not solved ({solution.status}). Raise the weight c, or loosen the limits."
        )
    moves = problem.limits.enforce(program.forces(solution.x), np.zeros(width))  # trims the solver's tolerance
    force = np.repeat(moves, hold, axis=0)[:driven]
    cost = problem.weights @ (_levels(problem, force) ** 2).sum(axis=1)
    cost += problem.cost.c * ((system.step_s * force) ** 2).sum()
    return Optimum(np.pad(force, ((1, 1), (0, 0))), float(cost), solution.iterations)


def _interruptibly(work: Callable[[], Solution]) -> Solution:
    """Python handles no signal inside DAQP, which can take minutes. So it runs in a thread that Ctrl-C abandons."""
    outcome: Future[Solution] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    return outcome.result()


def _check_size(problem: Problem) -> None:
    width = problem.system.actuator_count
    if problem.periods * width > MAX_FORCES:
        raise InputError(
            f"the plan has {problem.periods * width} forces to choose; the limit is {MAX_FORCES}. "
            "Use fewer steps or a longer control.period."
        )
    if problem.steps * width * len(problem.first_level) > MAX_RESPONSE_VALUES:
        raise InputError(
            f"steps x nodes x actuators is beyond the limit of {MAX_RESPONSE_VALUES:,}. Use fewer steps or nodes."
        )


def _levels(problem: Problem, forces: Array) -> Array:
    """The coordinates at k = 1..K under the forces at k = 2..K-1."""
    states = problem.system.rollout(problem.start, forces)
    return np.vstack([problem.first_level, states @ problem.system.coordinate_map.T])


def _pulse_responses(system: System, steps: int, hold: int) -> Array:
    """steps x actuators x coordinates: the motion after one newton on each actuator for `hold` steps."""
    width = system.actuator_count
    responses = np.empty((steps, width, system.coordinate_map.shape[0]))
    state: Array = np.zeros((system.state_size, width))
    with np.errstate(all="ignore"):
        for step in range(steps):
            state = system.at_zero.deviate(state, np.eye(width) * (step < hold))
            responses[step] = (system.coordinate_map @ state).T
    return responses


def _overlaps(responses: Array, steps: int, hold: int) -> Array:
    """The inner products, over the first `steps` steps, of the responses to each period's pulse.

    Pulses i and j overlap as i + 1 and j + 1 do, plus one more period at the end. So one Gram matrix of
    period-long pieces, summed along its diagonals, gives them all.
    """
    _, width, size = responses.shape
    periods = max(0, -(-steps // hold))
    padded = np.zeros((periods * hold, width, size))
    padded[: max(steps, 0)] = responses[: max(steps, 0)][::-1]
    pieces = padded.reshape(periods, hold, width, size).transpose(0, 2, 1, 3).reshape(periods * width, hold * size)
    overlaps = pieces @ pieces.T
    for row in range((periods - 2) * width, -1, -width):
        overlaps[row : row + width, :-width] += overlaps[row + width : row + 2 * width, width:]
    return overlaps
