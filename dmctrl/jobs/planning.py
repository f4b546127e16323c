"""The `plan` job."""

import math
import time
from contextlib import suppress
from typing import Any

import numpy as np

from dmctrl.core.errors import InputError, NoSolutionError, log_warnings
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.offline import left_out_loads
from dmctrl.planning import known_loads, motions, posing, solving
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.plant.plant import Plant
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.rigfile.schema import LinkOptions

TRACK_IT = "Track the plan by MPC: give control.type: mpc, or run it with --controller mpc."
NEEDS_FEEDBACK = f"a mode of this model grows, so replayed forces will leave the planned motion. {TRACK_IT}"
_DRAFT_TURN, _FEWEST_DRAFT_STEPS = 0.4, 75  # rad a step, of the quickest mode
_SHORT_SHARE, _NO_MISS = 0.02, 1e-4  # of the furthest that a plan is from its target; and in m or rad


def plan(rig: RigLike, *, start_from: Plan | StrPath | None = None, progress: Progress = no_progress) -> Plan:
    """The forces that minimise `plan.cost` within every limit. Raises NoSolutionError if none is found.

    `start_from` is an earlier plan on the same grid, from which the search on a nonlinear model begins.
    """
    rig = load_rig(rig)
    section = rig.file.plan
    if section is None:
        raise rig.source.error((), "it has no 'plan' section. Add one, such as plan: {steps: 300, settle_step: 200}.")
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, so there is nothing to plan. Add an actuator.")
    plant = rig.plant.smoothed()
    earlier = start_from if start_from is None or isinstance(start_from, Plan) else load_plan(start_from)
    with rig.source.blaming("plan", "steps"):
        motions.check_size(plant, section.steps)
    plant.check_loads((section.steps - 1) * plant.step_s)
    with one_thread():  # on products this small, numpy's and SciPy's threads mostly wait for each other
        began = time.perf_counter()
        posed = posing.pose(plant, section)
        guess = posing.guess(plant, posed.problem, earlier or _draft(rig, section, progress))
        is_replayed = rig.file.control.type in (None, "replay")
        warnings = [NEEDS_FEEDBACK] * bool(plant.growth and is_replayed) + left_out_loads(plant, "the plan")
        if not section.minimum_time:
            warnings[:0] = plant.model.settle_warnings(posed.settle_step)
        log_warnings(*warnings)
        if section.minimum_time:
            posed, solved = solving.shortest(plant, section, guess, progress)
        else:
            solved = solving.solve(plant, section, posed.problem, "steps", guess, progress)
        solved = solved._replace(warnings=solved.warnings + _short_of_target(plant, section, posed, solved))
        log_warnings(*solved.warnings)
        seconds = time.perf_counter() - began
    return _stored(rig, plant, posed, solved, seconds, warnings)


def _short_of_target(plant: Plant, section: PlanOptions, posed: posing.Posed, solved: solving.Solved) -> list[str]:
    """A free end only weighs the target against the effort, and a swing-up's local optimum may never get there."""
    if not plant.model.has_large_motion or section.target is None or section.terminal == "hard" or section.minimum_time:
        return []
    goal, names = posed.target[-1], plant.model.coordinate_names
    away = np.abs(solved.result.motion.states @ plant.system.coordinate_map.T - goal)
    # Points and vectors decide, since a joint that is whole turns off is in the same pose.
    placed = away[:, [place for place, name in enumerate(names) if "." in name] or slice(None)]
    if placed[-1].max() <= max(_SHORT_SHARE * placed.max(), _NO_MISS):
        return []
    worst = max(plant.model.independent_coordinates(goal), key=lambda place: away[-1, place])
    return [
        f"the plan ends short of plan.target: '{names[worst]}' is {away[-1, worst]:.3g} away, in m or rad. Give "
        "plan.terminal: hard, or allow more plan.steps or more force."
    ]


def _stored(
    rig: Rig, plant: Plant, posed: posing.Posed, solved: solving.Solved, seconds: float, warnings: list[str]
) -> Plan:
    (problem, settle_step, target), (result, reduction, doubts) = posed, solved
    held = problem.held(result.motion.moves)
    fields = motions.stored(plant, result.motion.states, held, known_only=True)
    search = {
        "cost": problem.value(result.motion),
        "settle_step": settle_step,
        "iterations": len(result.report),
        "convergence": [line._asdict() for line in result.report],
        "qp_iterations": result.qp_iterations,
        "solve_seconds": seconds,
        "reduction": reduction,
        "loads": known_loads.as_json(plant, problem.steps),
    }
    fields["meta"] = rig.meta() | fields["meta"] | search | {"warnings": warnings + doubts}
    force = np.pad(held, ((len(plant.start.levels), 1), (0, 0)))
    return Plan(**fields, force=force, target=plant.model.shown(target).reshape(fields["U"].shape))


def _draft(rig: Rig, section: PlanOptions, progress: Progress) -> Plan | None:
    """A swing-up takes many iterations, and each costs in proportion to the steps. So it is first found on fewer."""
    plant, file = rig.plant, rig.file
    if not (plant.model.has_large_motion and plant.growth):
        return None
    quickest = max(plant.growth, 2 * math.pi * plant.model.modes.frequencies_hz.max())
    seconds = (section.steps - 1) * plant.step_s
    if 3 * (intervals := max(math.ceil(seconds * quickest / _DRAFT_TURN), _FEWEST_DRAFT_STEPS)) > section.steps:
        return None
    settle_step = section.settle_step and 1 + round((section.settle_step - 1) * intervals / (section.steps - 1))
    sections: dict[str, Any] = {
        "model": file.model.model_copy(update={"step": seconds / intervals}),
        "plan": section.model_copy(update={"steps": intervals + 1, "settle_step": settle_step, "minimum_time": False}),
        "control": file.control.model_copy(update={"period": None}),
        "link": LinkOptions(),
    }
    with suppress(InputError, NoSolutionError):  # the search then starts from standing still
        coarse = Rig(file.model_copy(update=sections), rig.source)
        posed = posing.pose(plant := coarse.plant.smoothed(), sections["plan"])
        start = posing.guess(plant, posed.problem, None)
        return _stored(
            coarse, plant, posed, solving.solve(plant, section, posed.problem, "steps", start, progress), 0, []
        )
    return None
