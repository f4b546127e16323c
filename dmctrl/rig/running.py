"""A run, from what the user asks for to how it ended."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control.controller import Controller
from dmctrl.control.replay import Replay
from dmctrl.errors import InputError, NoSolutionError
from dmctrl.files import check_output
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.rig.controllers import controller_name, design_feedback, excitation
from dmctrl.rig.feedback import Design
from dmctrl.rig.field_rig import on_a_grid
from dmctrl.rig.offline import NEEDS_FEEDBACK, check_duration
from dmctrl.rig.own_controller import is_own, own_controller
from dmctrl.rig.plan_fit import Course, check_forces, course_of, starts_alike
from dmctrl.rig.prepare import prepare_for
from dmctrl.rig.result import RunResult
from dmctrl.rig.rig import Rig
from dmctrl.rig.schema import DESIGNED
from dmctrl.rig.session import SIMULATED_PORTS, assemble
from dmctrl.rig.watching import description, live_page
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.remote import Remote
from dmctrl.types import Progress, StrPath, no_progress


def run(
    rig: Rig,
    *,
    port: StrPath = "sim",
    controller: object = None,
    plan: Plan | StrPath | None = None,
    duration: float | None = None,
    lockstep: bool = False,
    log: StrPath | None = None,
    zero: bool = False,
    prepare: bool = False,
    force: bool = False,
    live: Callable[[str], object] | None = None,
    priority: int | None = None,
    cpu: int | None = None,
    lock_memory: bool = False,
    progress: Progress = no_progress,
) -> RunResult:
    """Control the rig on `port` for `duration` seconds: by default the plan's length, or with no plan until Ctrl-C.

    `controller` is "none", "replay", "mpc", "damping", "shaping" or "excite", in place of `control.type`; or your own,
    as a class, an instance or "module:Class". Feedback of ours that is unstable on the full model raises
    NoSolutionError, unless `force` is set.
    However the run ends, the device is disarmed and the log is kept. A fault then raises FaultError, and Ctrl-C,
    SIGTERM or the live page's STOP raises RunInterrupted.
    `zero` takes the sensors' readings before arming for zero. A real port always gets a log, by default timestamped.
    `prepare` first drives the rig from rest into the plan's initial state; `duration` counts from there.
    `live` starts the live page, and is called with its address before arming: pass `print` or `webbrowser.open`.
    `priority` (SCHED_FIFO, 1 to 99), `cpu` and `lock_memory` are asked of Linux; the result says what was granted.
    Warnings go to the logger "dmctrl" as they arise, and into the result.
    """
    privileges = Privileges(priority, cpu, lock_memory)
    if log is not None:
        check_output(log, rig.source.path, None if isinstance(plan, Plan) else plan)
    job = choose(rig, controller, plan, duration, str(port), lockstep, prepare=prepare, force=force, progress=progress)
    options: dict[str, Any] = {"zero": zero, "from_rest": prepare, "privileges": privileges}
    with ExitStack() as page:
        if live is not None:
            with privileges.keeping_the_core_free():
                channel = page.enter_context(live_page(description(rig, job.name, str(port), job.design), live))
            options["remote"] = Remote(channel, job.controller, in_charge=False)
        session = assemble(rig, job.controller, job.name, str(port), job.ticks, lockstep, log, job.course, **options)
        return session.run(progress, job.cautions)


def run_in_process(rig: Rig, controller: str | None, plan: Plan | StrPath | None, duration: float | None) -> RunResult:
    """As `run` in lockstep on "sim", and with the same result, but with no other process to start."""
    job = choose(rig, controller, plan, duration, "sim", lockstep=True)
    session = assemble(rig, job.controller, job.name, "sim", job.ticks, True, None, job.course, in_process=True)
    return session.run(cautions=job.cautions)


class Job(NamedTuple):
    name: str
    controller: Controller
    design: Design | None
    course: Course | None
    ticks: int | None
    cautions: list[str]


def choose(
    rig: Rig,
    controller: object,
    plan: Plan | StrPath | None,
    duration: float | None,
    port: str,
    lockstep: bool,
    *,
    prepare: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> Job:
    """Check the request, and make its controller."""
    check_duration(duration)
    own = None
    if is_own(controller):
        name, own = own_controller(rig, controller)
    else:
        name = controller_name(rig, None if controller is None else str(controller), plan is not None)
    course = _course(rig, plan)
    _check_request(rig, name, port, course is not None, lockstep, bool(duration or course))
    cautions, made = _cautions(rig, name, course, prepare), None

    with threadpool_limits(1):  # also makes the design, and so a run in lockstep, the same on any number of cores
        if prepare:
            course = _prepared(rig, name, course, cautions)
        stored = course.forces if course and name == "replay" else np.zeros((0, len(rig.actuators)))
        chosen: Controller = own or Replay(stored)
        if name == "excite":
            chosen = excitation(rig)
        if name in DESIGNED:
            made = design_feedback(rig, name, course, progress)
            chosen, cautions = made.controller, made.warnings + cautions
            if not made.is_stable:
                if not force:
                    raise NoSolutionError(
                        f"{made.if_unstable} 'dmctrl check' shows the mode; --force runs it all the same."
                    )
                cautions.append("this feedback is unstable on the full model, and runs only because it was forced.")
    ticks = len(course.forces) if course else None
    if duration:
        ticks = max(round(duration / rig.period_s), 1) + (course.lead_in if course else 0)
    return Job(name, chosen, made, course, ticks, cautions)


def _cautions(rig: Rig, name: str, course: Course | None, prepare: bool) -> list[str]:
    cautions = []
    if course is not None and name not in ("replay", "mpc"):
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
    if course is None or name not in ("replay", "mpc"):
        raise InputError("--prepare leads into a plan. Pass --plan, with the controller 'replay' or 'mpc'.")
    preparation = prepare_for(on_a_grid(rig, "--prepare"), course.start, course.forces[0])
    cautions += preparation.warnings
    forces = np.vstack([preparation.forces, course.forces])
    check_forces(forces, rig, "preparing")
    return Course(course.plan, forces, preparation.start, len(preparation.forces))


def _check_request(rig: Rig, name: str, port: str, has_plan: bool, lockstep: bool, ends: bool) -> None:
    if name == "replay" and not has_plan:
        raise InputError("replay needs a plan. Make one with 'dmctrl plan RIG -o plan.npz', and pass --plan plan.npz.")
    if lockstep and port not in SIMULATED_PORTS:
        raise InputError(
            f"--lockstep needs --port sim or sim:avr: the device on {port} keeps its own time. Drop one of the two."
        )
    if lockstep and not ends:
        raise InputError("in lockstep this run would never end. Pass --duration.")
    if name not in ("none", "replay") and not lockstep:
        if name in DESIGNED and rig.file.control.observer == "exact":
            raise rig.source.error(
                ("control", "observer"), "'exact' needs the simulator in lockstep. Pass --lockstep, or use 'kalman'."
            )
        if rig.file.control.delay == 0:
            raise rig.source.error(
                ("control", "delay"),
                "in real time a force cannot start at the sample that it answers. Give 1 or more, or pass --lockstep.",
            )
