"""Solving a rig's optimal control problem on its full model, or on its lowest modes."""

from typing import Any, NamedTuple

from dmctrl.core.types import Progress, no_progress
from dmctrl.models.model_set import FULL_MODES
from dmctrl.planning import planner, reduced
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sqp import Result
from dmctrl.plant.plant import Plant

_FOR_A_LINKAGE = 300  # iterations: it starts far from its answer
_NOTABLE = 2.0  # the full model's cost over the reduced one's


class Solved(NamedTuple):
    result: Result  # on the full model
    reduction: dict[str, Any] | None  # the modes that it was planned on, and the cost there
    warnings: list[str]


def _modes(plant: Plant, problem: Problem, count: int | None) -> int | None:
    can_reduce = plant.model.has_modal_form
    if count:
        plant.check_reducible("plan")
    if (
        not count
        and can_reduce
        and plant.system.is_linear
        and planner.is_large(problem)
        and plant.system.rest is not None
    ):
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
    result, foreseen = reduced.solve(problem, reduced.Reduced(model.system, model.lift, model.projection), guess, plan)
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
