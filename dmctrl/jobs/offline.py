"""A model's motion and its sensitivity, with no device."""

import math
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.core.errors import InputError, NoSolutionError, log_warnings
from dmctrl.core.source import Source
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.identify.simulation import Simulation
from dmctrl.planning import motions
from dmctrl.planning.course import Course, course_of
from dmctrl.planning.trajectory import Plan, Trajectory, load_plan
from dmctrl.plant.plant import Plant
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig


def check_duration(duration: float | None) -> None:
    if duration is not None and not 0 < duration <= 1e9:
        raise InputError(f"the duration is {duration}. Give a positive, finite number of seconds, up to 1e9.")


def step_count(rig: Rig, duration: float | None, course: Course | None = None) -> int:
    check_duration(duration)
    if duration is None and not (course or rig.file.plan):
        duration = min((signal.duration_s for signal in rig.plant.signals.values()), default=math.inf)
    if duration is not None and duration < math.inf:
        steps = max(round(duration / rig.plant.step_s), 1) + 1
    elif course or rig.file.plan:
        steps = len(course.plan.t) if course else rig.plant.target_steps
    else:
        raise rig.source.error((), "it has no 'plan' section to take the length from. Pass --duration.")
    with rig.source.blaming():
        motions.check_size(rig.plant, steps)
    rig.plant.check_loads((steps - 1) * rig.plant.step_s)
    return steps


def course_for(rig: Rig, plan: Plan | StrPath | None) -> Course | None:
    if plan is None or isinstance(plan, Plan):
        return course_of(plan, rig.plant, rig.file.plan) if plan else None
    loaded = load_plan(plan)
    with Source(str(plan)).blaming():
        return course_of(loaded, rig.plant, rig.file.plan)


def simulate(
    rig: RigLike,
    duration: float | None = None,
    *,
    forces: ArrayLike | Plan | StrPath | None = None,
    progress: Progress = no_progress,
) -> Trajectory:
    """The model's motion from `initial` under its loads, for `duration` seconds or else for `plan.steps` steps.

    With neither it lasts as long as a load's file.

    `forces` is a plan, or periods x actuators from sample 0 on, with zeros to follow. They are not limited, and set the
    default length. Pass a plan itself, and not its `force`, whose rows are steps from before sample 0.
    """
    rig, course, rows = load_rig(rig), None, None
    plant = rig.plant
    if isinstance(forces, Plan | str | PathLike) and (course := course_for(rig, forces)):
        rows = course.forces
    elif forces is not None:
        rows = _force_rows(forces, len(plant.actuators))
        if duration is None:
            duration = len(rows) * plant.period + len(plant.start.levels) * plant.step_s
    with one_thread():
        fields = motions.simulated(plant, step_count(rig, duration, course), progress, rows)
    return Trajectory(**fields | {"meta": rig.meta() | fields["meta"]})


def _force_rows(forces: Any, width: int) -> Array:
    with suppress(TypeError, ValueError):
        rows = np.array(forces, float)
        rows = rows[:, None] if rows.ndim == width == 1 else rows
        if rows.shape[1:] == (width,) and len(rows) and np.isfinite(rows).all():
            return rows
    raise InputError(f"'forces' must be finite numbers: a row for each period, of one for each of {width} actuators.")


def left_out_loads(plant: Plant, what: str) -> list[str]:
    random = (name for name, signal in plant.signals.items() if signal.is_random)
    return [f"the load '{name}' is random, so {what} cannot know it and leaves it out." for name in random]


class SensitivityResult(TypedDict):
    cost: float
    gradient: dict[str, float]


def sensitivity(
    rig: RigLike,
    duration: float | None = None,
    *,
    plan: Plan | StrPath | None = None,
    cost: Callable[[Array, Array], tuple[float, Array]] | None = None,
    progress: Progress = no_progress,
) -> SensitivityResult:
    """A simulation's `cost`, and its `gradient` by each key under model.parameters and model.damping.

    The motion is under the known loads, and the forces of any `plan`. `cost(t, q)` is given the times (s) and the
    coordinates (steps x coordinates) of the steps that are computed, and returns its value and its gradient by `q`. By
    default it is the mean square distance from `plan.target`, summed over `q`.
    """
    rig = load_rig(rig)
    plant, course = rig.plant, course_for(rig, plan)
    for name in (
        name for name, load in plant.loads.items() if load.kind == "base" and not plant.signals[name].is_random
    ):
        raise plant.source.error(
            ("loads", name), f"sensitivity does not model a base load. Leave it out, with --set loads.{name}=null."
        )
    log_warnings(*left_out_loads(plant, "the gradient"))
    known, steps = len(plant.start.levels), step_count(rig, duration, course)
    forces = np.zeros((max(steps - 1 - known, 0), len(rig.actuators)))
    if course is not None:
        planned = course.plan.force[known:-1][: len(forces)]
        forces[: len(planned)] = planned
    with one_thread():
        simulation = Simulation(
            plant.with_loads(), {}, plant.inputs(forces, plant.start_time, known_only=True), progress
        )
        q = simulation.states @ plant.system.coordinate_map.T
        by_target = None
        if cost is None:
            target = plant.target
            away = q if target is None else q - plant.model.target_levels(target, known + len(q))[known:]
            value, by_q = float((away**2).sum() / len(q)), 2 * away / len(q)
            by_target = None if target is None else np.pad(-by_q, ((known, 0), (0, 0)))
        else:
            value, by_q = cost(plant.step_s * (known + np.arange(len(q))), q.copy())
            if np.shape(by_q) != q.shape or not np.isfinite(np.append(by_q, value)).all():
                raise InputError(
                    f"'cost' must return a finite number, and its gradient as an array of shape {q.shape}."
                )
        gradient = simulation.gradient(np.asarray(by_q) @ plant.system.coordinate_map, by_target)[0]
    if not np.isfinite([value, *gradient.values()]).all():
        raise NoSolutionError("the gradient overflows: this motion is too sensitive. Pass a shorter --duration.")
    return {"cost": float(value), "gradient": gradient}
