"""What a run is to do: its controller, its course and its length, checked before any port is opened."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control.controller import Controller
from dmctrl.control.loading import is_own, own_controller
from dmctrl.control.registry import CONTROLLERS, FOLLOWING, controller_name
from dmctrl.control.stability import Design
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.offline import NEEDS_FEEDBACK, check_duration
from dmctrl.models.field.model import on_a_grid
from dmctrl.planning.course import Course, check_forces, course_of, starts_alike
from dmctrl.planning.prepare import prepare_for
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.guards.balancing import wrapping
from dmctrl.runtime.monitor.setup import monitored


class Job(NamedTuple):
    rig: Rig
    name: str
    controller: Controller
    design: Design | None
    course: Course | None
    ticks: int | None
    cautions: list[str]
    allow_unstable: bool = False
    # These two are for built-in controllers.
    twin: Callable[[], Controller] | None = None  # another that has seen no sample
    redesign: "Callable[[Rig], Job] | None" = None  # the same job for the rig with another delay


def choose(
    rig: Rig,
    controller: object,
    plan: Plan | StrPath | None,
    duration: float | None,
    *,
    lockstep: bool,
    prepare: bool = False,
    allow_unstable: bool = False,
    progress: Progress = no_progress,
) -> Job:
    """The arguments are those of `run`."""
    check_duration(duration)
    if lockstep and duration is None and plan is None:
        raise InputError("in lockstep this run would never end. Pass --duration.")
    made: Controller | Design | None = None
    if is_own(controller):
        name, made = own_controller(rig, controller)
    else:
        name = controller_name(rig, None if controller is None else str(controller), plan is not None)
    course = _course(rig, plan)
    cautions = _cautions(rig, name, course, prepare)

    with threadpool_limits(1):  # also makes the design, and so a run in lockstep, the same on any number of cores
        if prepare:
            course = _prepared(rig, name, course, cautions)
        made = made or CONTROLLERS[name].make(rig, course, progress)
        planned = len(course.forces) if course and name in FOLLOWING else 0
        design, chosen = (made, wrapping(made, planned)) if isinstance(made, Design) else (None, made)
        if chosen.feedback and not lockstep:
            _check_real_time(rig, design)
        if design is not None:
            cautions = design.warnings + cautions + _if_unstable(design, allow_unstable)
        chosen = monitored(rig, chosen, design)
    ticks = len(course.forces) if course else None
    if duration:
        ticks = max(round(duration / rig.period), 1) + (course.lead_in if course else 0)
    job = Job(rig, name, chosen, design, course, ticks, cautions, allow_unstable)
    if is_own(controller):
        return job

    def twin() -> Controller:
        return wrapping(replace(design), planned) if design else deepcopy(chosen)

    def redesign(delayed: Rig) -> Job:
        same_plan = course.plan if course else None
        return choose(
            delayed, name, same_plan, duration, lockstep=lockstep, prepare=prepare, allow_unstable=allow_unstable
        )

    return job._replace(twin=twin, redesign=redesign)


def _if_unstable(design: Design, is_allowed: bool) -> list[str]:
    if design.is_stable:
        return []
    if not is_allowed:
        raise NoSolutionError(
            f"{design.if_unstable} 'dmctrl check' shows the mode; --allow-unstable runs it all the same."
        )
    return ["this feedback is unstable on the full model, and runs only because it was forced."]


def _cautions(rig: Rig, name: str, course: Course | None, prepare: bool) -> list[str]:
    cautions = []
    if course is not None and name not in FOLLOWING:
        cautions.append(f"the controller is '{name}', so the plan only sets the run's length.")
    elif course is not None and not prepare and not starts_alike(course.plan, rig):
        cautions.append("the plan starts from another state than this rig's 'initial'.")
    if name == "replay" and rig.modes.growth:
        cautions.append(NEEDS_FEEDBACK)
    return cautions


def _course(rig: Rig, plan: Plan | StrPath | None) -> Course | None:
    if plan is None or isinstance(plan, Plan):
        return None if plan is None else course_of(plan, rig)
    loaded = load_plan(plan)
    try:
        return course_of(loaded, rig)
    except InputError as error:
        raise InputError(f"{plan}: {error}") from None


def _prepared(rig: Rig, name: str, course: Course | None, cautions: list[str]) -> Course:
    if course is None or name not in FOLLOWING:
        raise InputError("--prepare leads into a plan. Pass --plan, with the controller 'replay' or 'mpc'.")
    preparation = prepare_for(on_a_grid(rig, "--prepare"), course.start, course.forces[0])
    cautions += preparation.warnings
    forces = np.vstack([preparation.forces, course.forces])
    check_forces(forces, rig, "preparing")
    return Course(course.plan, forces, preparation.start, len(preparation.forces))


def _check_real_time(rig: Rig, design: Design | None) -> None:
    if design is not None and design.reads_true_state:
        raise rig.source.error(
            ("control", "observer"), "'exact' needs the simulator in lockstep. Pass --lockstep, or use 'kalman'."
        )
    if rig.file.control.delay == 0:
        raise rig.source.error(
            ("control", "delay"),
            "in real time a force cannot start at the sample that it answers. Give 1 or more, or pass --lockstep.",
        )
