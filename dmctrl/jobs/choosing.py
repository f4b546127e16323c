"""What the user asks of a run, as a Job."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Controller
from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.observers.observer import Observer
from dmctrl.control.registry import CONTROLLERS
from dmctrl.control.stability import FullLoop
from dmctrl.control.user_controller import UserController, is_user, user_controller, user_linearization
from dmctrl.control.whole_turns import wrapping
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.offline import check_duration, course_for
from dmctrl.jobs.planning import NEEDS_FEEDBACK, TRACK_IT
from dmctrl.planning.course import Course, check_forces, starts_alike
from dmctrl.planning.prepare import prepare_for
from dmctrl.planning.trajectory import Plan
from dmctrl.plant.plant import Plant
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.job import Job
from dmctrl.runtime.monitor.monitored import monitored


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
    check_length(duration, plan, lockstep)
    plant, (name, user) = rig.plant, named_controller(rig, controller, plan is not None)
    law = CONTROLLERS[name] if user is None else user.law if isinstance(user, Compensator) else None
    follows_plan = law is not None and law.follows_plan
    course = course_for(rig, plan)
    cautions = _cautions(plant, name, follows_plan, course, prepare)
    with one_thread():  # also makes the design, and so a run in lockstep, the same on any number of cores
        if prepare:
            course = _prepared(rig, course if follows_plan else None, cautions)
        followed = course if follows_plan else None
        bare, loop = designed(rig, name, user, followed, progress)
        compensator = bare if isinstance(bare, Compensator) else None
        is_built_in = user is None and CONTROLLERS[name].__module__.startswith("dmctrl.")

        def wrapped(inner: Any) -> Controller:
            safe = inner if is_built_in else UserController(inner, len(plant.actuators))
            return wrapping(safe, compensator, len(followed.forces) if followed else 0) if compensator else safe

        chosen = wrapped(bare)
        if chosen.feedback and not lockstep:
            _check_real_time(plant, compensator)
        warnings = compensator.warnings + plant.model.linearisation_warnings() if compensator else []
        cautions = [*warnings, *cautions, *if_unstable(bare, loop, allow_unstable)]
        chosen = monitored(plant, chosen, compensator)
    ticks = len(course.forces) if course else None
    if compensator and compensator.law.follower:
        compensator.law.follower.check_span(duration or math.inf)
    if duration:
        ticks = max(round(duration / rig.period), 1) + (course.lead_in if course else 0)

    def twin() -> Controller:
        return wrapped(compensator.fresh() if compensator else deepcopy(bare))

    def redesign(delay: int) -> Job:
        options = {"lockstep": lockstep, "prepare": prepare, "allow_unstable": allow_unstable}
        return choose(rig.with_control(delay=delay), name, course and course.plan, duration, **options)  # type: ignore[arg-type]

    return job_for(rig, chosen, name, ticks)._replace(
        course=course,
        cautions=cautions,
        allow_unstable=allow_unstable,
        compensator=compensator,
        twin=twin if compensator or user is None else None,
        redesign=redesign if user is None else None,
    )


def check_length(duration: float | None, plan: object, lockstep: bool) -> None:
    check_duration(duration)
    if lockstep and duration is None and plan is None:
        raise InputError("in lockstep this run would never end. Pass --duration.")


def job_for(rig: Rig, controller: Controller, name: str, ticks: int | None) -> Job:
    """It gets the rig's limits and guards."""
    is_triggered = rig.file.control.trigger is not None
    return Job(rig.plant, name, controller, ticks, rig.watchdog_samples, is_triggered, rig.meta())


def named_controller(rig: Rig, controller: object, has_plan: bool) -> tuple[str, Any]:
    """Its name, and an instance if it is the user's."""
    if not is_user(controller):
        return rig.controller_name(None if controller is None else str(controller), has_plan), None
    if issubclass(controller if isinstance(controller, type) else type(controller), ControlLaw | Observer):
        raise InputError("that is only a part of a controller. Pass Compensator(Kalman(plant), law).")
    rig.plant.check_channels("a controller", needs_sensors=False)
    return user_controller(controller, rig)


def designed(rig: Rig, name: str, user: Any, course: Course | None, progress: Progress) -> tuple[Any, FullLoop | None]:
    """A controller that has seen no sample, and its loop around the rig if it has a linearisation."""
    plant = rig.plant
    if user is None:
        controller = rig.controller(name, course, progress)
        return controller, controller.loop if isinstance(controller, Compensator) else None
    if not isinstance(user, Compensator):
        return user, FullLoop(plant, linear) if (linear := user_linearization(user, plant)) else None
    other = user.law.plant
    if _interface(other) != _interface(plant):
        raise InputError(
            "the controller's plant has other channels, or another period or delay, than the rig. Use rig.plant."
        )
    fresh = user.following(course) if course else user.fresh()
    return fresh, fresh.loop if other is plant or fresh.loop is None else replace(fresh.loop, plant=plant)


def _interface(plant: Plant) -> tuple[object, ...]:
    return list(plant.actuators), list(plant.sensors), round(plant.period, 12), plant.delay


def why_unstable(controller: object) -> str:
    if isinstance(controller, Compensator):
        return controller.law.if_unstable
    return "by its own linearize(), this controller is unstable on the full model. Lower its gain, or check its sign."


def if_unstable(
    controller: object, loop: FullLoop | None, is_allowed: bool | None, causes: Sequence[str] = ()
) -> list[str]:
    """`is_allowed` is None where there is no such option."""
    if loop is None or loop.is_stable:
        return []
    if not is_allowed:
        forcing = "" if is_allowed is None else "; --allow-unstable runs it all the same"
        notes = "".join(f" Note that {cause}" for cause in causes)
        raise NoSolutionError(f"{why_unstable(controller)} 'dmctrl check' shows the mode{forcing}.{notes}")
    return ["this feedback is unstable on the full model, and runs only because it was forced."]


def _cautions(plant: Plant, name: str, follows_plan: bool, course: Course | None, prepare: bool) -> list[str]:
    cautions = []
    if course is not None and not follows_plan:
        cautions.append(f"the controller is '{name}', so the plan only sets the run's length.")
    elif course is not None and not prepare and not starts_alike(course.plan, plant):
        cautions.append("the plan starts from another state than this rig's 'initial'.")
    if name == "replay" and plant.growth:
        cautions.append(NEEDS_FEEDBACK)
    elif name == "replay" and plant.model.has_large_motion and np.abs(plant.system.rest_force).max(initial=0) > 1e-9:
        cautions.append(f"its pose takes a force to hold, so the rig falls as the replay ends. {TRACK_IT}")
    return cautions


def _prepared(rig: Rig, course: Course | None, cautions: list[str]) -> Course:
    if course is None:
        raise InputError("--prepare leads into a plan. Pass --plan, with the controller 'replay' or 'mpc'.")
    if (trigger := rig.file.control.trigger) and trigger.sensor:
        raise InputError("--prepare starts from rest, so a sensor would never trigger it. Remove control.trigger.")
    preparation = prepare_for(rig.plant, rig.file.plan, course.start, course.forces[0])
    cautions += preparation.warnings
    forces = np.vstack([preparation.forces, course.forces])
    check_forces(forces, rig.plant, "preparing")
    return Course(course.plan, forces, preparation.start, len(preparation.forces))


def _check_real_time(plant: Plant, compensator: Compensator | None) -> None:
    if compensator is not None and compensator.reads_true_state:
        raise plant.source.error(
            "control.observer", "'exact' needs the simulator in lockstep. Pass --lockstep, or use 'kalman'."
        )
    if plant.delay == 0:
        raise plant.source.error(
            "control.delay",
            "in real time a force cannot start at the sample that it answers. Give 1 or more, or pass --lockstep.",
        )
