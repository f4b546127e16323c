"""Solving a rig's optimal control problem: on its full model or on its lowest modes, and in the least time."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Progress, no_progress
from dmctrl.models.model_set import FULL_MODES
from dmctrl.planning import planner, posing
from dmctrl.planning.known_loads import KnownLoads
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.posing import Posed
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sqp import Result
from dmctrl.planning.within_limits import TOLERANCE
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

_FOR_A_LINKAGE = 300  # iterations: it starts far from its answer
_NOTABLE = 2.0  # the full model's cost over the reduced one's
_ROUNDS = 4
_ROOM = 1.25  # a limit is drawn in by this many times what the modes that are left out add to its row
_BOLDEST = 0.7  # a nonlinear search needs a start nearby, so no plan is tried below this share of the last


class Solved(NamedTuple):
    result: Result  # on the full model
    reduction: dict[str, Any] | None  # the modes that it was planned on, and the cost there
    warnings: list[str]


def _modes(plant: Plant, problem: Problem, count: int | None) -> int | None:
    system = plant.system
    if count:
        plant.check_reducible("plan")
    elif plant.model.has_modal_form and system.is_linear and planner.is_large(problem) and system.rest is not None:
        count = FULL_MODES
    return count if count and count < plant.structure.coordinate_count else None


def solve(
    plant: Plant,
    section: PlanOptions | None,
    problem: Problem,
    key: str,
    guess: Motion | None = None,
    progress: Progress = no_progress,
) -> Solved:
    """`key` of the `plan` section is to blame if the problem is too large."""
    usual = _FOR_A_LINKAGE if plant.model.has_large_motion else planner.MOST_ITERATIONS
    iterations = (section and section.max_iterations) or usual

    def plan(posed: Problem, start: Motion | None) -> Result:
        with plant.source.blaming("plan", key):
            return planner.solve(posed, start, iterations, progress)

    if (count := _modes(plant, problem, section.modes if section else None)) is None:
        return Solved(plan(problem, guess), None, [])
    model, warnings = plant.grid_model_set(count).nominal, []
    loads = problem.loads and problem.loads._replace(system=plant.grid_model_set(count, with_loads=True).nominal.system)
    result, foreseen = _solve_reduced(problem, model, loads, guess, plan)
    if model.system.is_linear and not plant.system.is_linear:
        warnings.append(
            f"on this grid {count} modes are too many to stay nonlinear, so the plan is linear. Give fewer."
        )
    if (cost := problem.value(result.motion)) > _NOTABLE * foreseen:
        warnings.append(
            f"the cost is {foreseen:.4g} on the lowest {count} modes, and {cost:.4g} on the full model, where the "
            "others keep moving. Raise plan.modes or plan.cost.c."
        )
    return Solved(result, {"modes": count, "cost": foreseen}, warnings)


def _solve_reduced(
    problem: Problem,
    reduced: SampledModel,
    loads: KnownLoads | None,
    guess: Motion | None,
    plan: Callable[[Problem, Motion | None], Result],
) -> tuple[Result, float]:
    """The whole model's motion under the forces planned on `reduced`, and the cost that the latter foresaw."""
    system, lift, projection = reduced.system, reduced.lift, reduced.projection
    outputs, limits = problem.cost.outputs @ lift, problem.state_limits
    metric = sparse.csr_array(outputs.T @ (problem.cost.metric @ outputs))
    cost = problem.cost._replace(outputs=sparse.eye_array(system.state_size, format="csr"), metric=metric)
    start, target = projection @ problem.start, problem.target @ projection.T
    state_limits = limits._replace(rows=sparse.csr_array(limits.rows @ lift))
    small = replace(
        problem, system=system, start=start, cost=cost, target=target, state_limits=state_limits, loads=loads
    )
    guess = guess and guess._replace(states=guess.states @ projection.T)
    for _ in range(_ROUNDS):
        result = plan(small, guess)
        moves = result.motion.moves
        states = problem.rollout(moves)
        values = problem.limited_values(states)
        if not (breach := limits.breach(values, problem.times, TOLERANCE)):
            return result._replace(motion=Motion(moves, states)), small.value(result.motion)
        errors = np.abs(values - small.limited_values(result.motion.states))
        room = _ROOM * np.where(np.isfinite(limits.excess(values, problem.times)), errors, 0).max(axis=0)
        drawn_in = small.state_limits
        lower, upper = np.maximum(drawn_in.lower, limits.lower + room), np.minimum(drawn_in.upper, limits.upper - room)
        if (lower > upper).any():
            break
        small, guess = replace(small, state_limits=drawn_in._replace(lower=lower, upper=upper)), result.motion
    raise NoSolutionError(
        f"the plan keeps its limits on the reduced model, but on the full one it misses {breach}. Raise plan.modes, or "
        "loosen that."
    )


def shortest(plant: Plant, section: PlanOptions, guess: Motion | None, progress: Progress) -> tuple[Posed, Solved]:
    """`plan.minimum_time`, by bisection from `plan.steps` down. On a nonlinear model the minimum is local."""
    hold, known = plant.steps_per_period, len(plant.start.levels) + 1
    if not math.isfinite(plant.limits.force.sum()):
        raise plant.source.error(
            "plan.minimum_time", "with an unlimited force there is none. Give each actuator a 'limit'."
        )

    def attempt(steps: int, earlier: tuple[Posed, Solved] | None) -> tuple[Posed, Solved]:
        posed = posing.pose(plant, section.model_copy(update={"steps": steps, "settle_step": steps}))
        start = guess if earlier is None else posing.time_scaled(plant, posed.problem, earlier[1].result.motion)
        return posed, solve(plant, section, posed.problem, "steps", start)

    best = attempt(section.steps, None)
    too_few, enough = math.ceil((known - 1) / hold) - 1, best[0].problem.periods
    first_gap = enough - too_few
    while enough - too_few > 1:
        progress(1 - math.log(enough - too_few) / math.log(first_gap))
        periods = max((too_few + enough) // 2, 0 if plant.system.is_linear else int(_BOLDEST * enough))
        try:
            best, enough = attempt(known + periods * hold, best), periods
        except NoSolutionError:
            too_few = periods
    return best
