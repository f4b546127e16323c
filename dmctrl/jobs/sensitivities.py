"""The job `sensitivity`."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.identify.simulation import Simulation
from dmctrl.jobs.offline import course_for, step_count
from dmctrl.planning.trajectory import Plan
from dmctrl.rigfile.loader import RigLike, load_rig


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

    The motion is free, or under the forces of `plan`. `cost(t, q)` is given the times (s) and the coordinates (steps x
    coordinates) of the steps that are computed, and returns its value and its gradient by `q`. By default it is the
    mean square distance from `plan.target`, summed over `q`.
    """
    rig = load_rig(rig)
    plant, course = rig.plant, course_for(rig, plan)
    plant.check_unloaded("sensitivity")
    known, steps = len(plant.start.levels), step_count(rig, duration, course)
    forces = np.zeros((max(steps - 1 - known, 0), len(rig.actuators)))
    if course is not None:
        planned = course.plan.force[known:-1][: len(forces)]
        forces[: len(planned)] = planned
    with threadpool_limits(1):
        simulation = Simulation(plant, {}, forces, progress)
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
