"""Solving a rig's optimal control problem on its full model, or on its lowest modes."""

from typing import Any, NamedTuple

from dmctrl.control import design
from dmctrl.core.types import Progress, no_progress
from dmctrl.models.field.model import FieldRig
from dmctrl.planning import planner, reduced
from dmctrl.planning.problem import Motion, Problem
from dmctrl.planning.sqp import Result
from dmctrl.rigfile.rig import Rig

_FOR_A_LINKAGE = 300  # iterations: it starts far from its answer
_NOTABLE = 2.0  # the full model's cost over the reduced one's


class Solved(NamedTuple):
    result: Result  # on the full model
    reduction: dict[str, Any] | None  # the modes that it was planned on, and the cost there
    warnings: list[str]


def _modes(rig: Rig, problem: Problem) -> int | None:
    count, can_reduce = rig.file.plan and rig.file.plan.modes, rig.has_modal_form
    if count:
        design.check_reducible(rig, "plan")
    if not count and can_reduce and rig.system.is_linear and planner.is_large(problem) and rig.system.rest is not None:
        count = design.FULL_MODES
    return count if count and count < rig.structure.coordinate_count else None


def solve(
    rig: Rig,
    problem: Problem,
    key: str,
    guess: Motion | None = None,
    progress: Progress = no_progress,
) -> Solved:
    """`key` of the `plan` section is to blame if the problem is too large."""
    iterations = (rig.file.plan and rig.file.plan.max_iterations) or (
        planner.MOST_ITERATIONS if isinstance(rig, FieldRig) else _FOR_A_LINKAGE
    )

    def plan(posed: Problem, start: Motion | None) -> Result:
        with rig.source.blaming("plan", key):
            return planner.solve(posed, start, iterations, progress)

    if (count := _modes(rig, problem)) is None:
        return Solved(plan(problem, guess), None, [])
    model, warnings = design.grid_models(rig, count).nominal, []
    result, foreseen = reduced.solve(problem, reduced.Reduced(model.system, model.lift, model.projection), guess, plan)
    if model.system.is_linear and not rig.system.is_linear:
        warnings.append(
            f"on this grid {count} modes are too many to stay nonlinear, so the plan is linear. Give fewer."
        )
    if (cost := problem.value(result.motion)) > _NOTABLE * foreseen:
        warnings.append(
            f"the cost is {foreseen:.4g} on the lowest {count} modes, and {cost:.4g} on the full model, where the "
            "others keep moving. Raise plan.modes or plan.cost.c."
        )
    return Solved(result, {"modes": count, "cost": foreseen}, warnings)
