"""A run, from what the user asks for to how it ended."""

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control.controller import Controller
from dmctrl.control.replay import Replay
from dmctrl.errors import InputError, NoSolutionError
from dmctrl.files import check_output
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.rig.controllers import build_mpc, controller_name, mpc_warnings
from dmctrl.rig.offline import check_duration
from dmctrl.rig.plan_fit import forces_by_period, starts_alike
from dmctrl.rig.result import RunResult
from dmctrl.rig.rig import Rig
from dmctrl.rig.session import SIMULATED_PORTS, assemble
from dmctrl.types import Array, Progress, StrPath, no_progress


def run(
    rig: Rig,
    *,
    port: StrPath = "sim",
    controller: str | None = None,
    plan: Plan | StrPath | None = None,
    duration: float | None = None,
    lockstep: bool = False,
    log: StrPath | None = None,
    zero: bool = False,
    progress: Progress = no_progress,
) -> RunResult:
    """Control the rig on `port` for `duration` seconds: by default the plan's length, or with no plan until Ctrl-C.

    `controller` is "none", "replay" or "mpc", in place of `control.type`. However the run ends, the device is
    disarmed and the log is kept. A fault then raises FaultError, and Ctrl-C or SIGTERM raises RunInterrupted.
    `zero` takes the sensors' readings before arming for zero. A real port always gets a log, by default timestamped.
    Warnings go to the logger "dmctrl" as they arise, and into the result.
    """
    check_duration(duration)
    name = controller_name(rig, controller, plan is not None)
    if log is not None:
        check_output(log, rig.source.path, None if isinstance(plan, Plan) else plan)
    plan, forces = _fitting_plan(rig, plan)
    ticks = max(round(duration / rig.period_s), 1) if duration else len(forces) or None
    _check_request(rig, name, str(port), plan is not None, lockstep, ticks)

    with threadpool_limits(1):  # also makes the design, and so a run in lockstep, the same on any number of cores
        chosen: Controller = Replay(forces if name == "replay" else forces[:0])
        if name == "mpc":
            chosen = design = build_mpc(rig, plan)
            if not design.is_stable():
                raise NoSolutionError("this feedback is unstable even on the model. See 'dmctrl check'.")
    settle_step = None if plan is None else plan.meta["settle_step"]
    session = assemble(rig, chosen, name, str(port), ticks, lockstep, log, settle_step, zero)
    return session.run(progress, _cautions(rig, name, plan))


def _cautions(rig: Rig, name: str, plan: Plan | None) -> list[str]:
    cautions = mpc_warnings(rig) if name == "mpc" else []
    if plan is not None and name == "none":
        cautions.append("the controller is 'none', so the plan only sets the run's length.")
    elif plan is not None and not starts_alike(plan, rig):
        cautions.append("the plan starts from another state than this rig's 'initial'.")
    return cautions


def _fitting_plan(rig: Rig, plan: Plan | StrPath | None) -> tuple[Plan | None, Array]:
    if plan is None:
        return None, np.zeros((0, len(rig.actuators)))
    if isinstance(plan, Plan):
        return plan, forces_by_period(plan, rig)
    loaded = load_plan(plan)
    try:
        return loaded, forces_by_period(loaded, rig)
    except InputError as error:
        raise InputError(f"{plan}: {error}") from None


def _check_request(rig: Rig, name: str, port: str, has_plan: bool, lockstep: bool, ticks: int | None) -> None:
    if name == "replay" and not has_plan:
        raise InputError("replay needs a plan. Make one with 'dmctrl plan RIG -o plan.npz', and pass --plan plan.npz.")
    if lockstep and port not in SIMULATED_PORTS:
        raise InputError(
            f"--lockstep needs --port sim or sim:avr: the device on {port} keeps its own time. Drop one of the two."
        )
    if lockstep and ticks is None:
        raise InputError("in lockstep this run would never end. Pass --duration.")
    if name == "mpc" and not lockstep:
        if rig.file.control.observer == "exact":
            raise rig.source.error(
                ("control", "observer"), "'exact' needs the simulator in lockstep. Pass --lockstep, or use 'kalman'."
            )
        if rig.file.control.delay == 0:
            raise rig.source.error(
                ("control", "delay"),
                "in real time a force cannot start at the sample that it answers. Give 1 or more, or pass --lockstep.",
            )
