"""A run, from what the user asks for to how it ended."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dmctrl.core.errors import InputError
from dmctrl.core.files import check_log
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.watching import description, live_page
from dmctrl.planning.trajectory import Plan
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.job import choose
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.remote import Remote
from dmctrl.runtime.result import RunResult
from dmctrl.runtime.session import SIMULATED_PORTS, Session


def run(
    rig: RigLike,
    *,
    port: StrPath = "sim",
    controller: object = None,
    plan: Plan | StrPath | None = None,
    duration: float | None = None,
    lockstep: bool = False,
    log: StrPath | None = None,
    zero: bool = False,
    prepare: bool = False,
    allow_unstable: bool = False,
    live: Callable[[str], object] | None = None,
    priority: int | None = None,
    cpu: int | None = None,
    lock_memory: bool = False,
    progress: Progress = no_progress,
) -> RunResult:
    """Control the rig on `port` for `duration` seconds: by default the plan's length, or with no plan until Ctrl-C.

    However the run ends, the device is disarmed and the log is kept. A fault then raises FaultError, and Ctrl-C,
    SIGTERM or the live page's STOP raises RunInterrupted.

    - `port`: "sim", "sim:avr", or a serial port such as "/dev/ttyACM0" or "COM3".
    - `controller`: a name in place of `control.type`; or your own, as a class, an instance or "module:Class".
    - `plan`: what `replay` plays and `mpc` tracks.
    - `lockstep`: the simulator waits for each tick, so one `sim.seed` gives one result.
    - `log`: the .mcap file to write. A real port always gets one, by default named for the rig and the time.
    - `zero`: take the sensors' readings before arming for zero.
    - `prepare`: first drive the rig from rest into the plan's initial state. `duration` counts from there.
    - `allow_unstable`: without it, feedback that is unstable on the full model raises NoSolutionError. So does, on a
      real board, built-in feedback on a field that has no damping.
    - `live`: serve the live page. It is called with the address before arming: pass `print` or `webbrowser.open`.
    - `priority` (SCHED_FIFO, 1 to 99), `cpu`, `lock_memory`: asked of Linux. The result says what was granted.
    """
    rig, privileges = load_rig(rig), Privileges(priority, cpu, lock_memory)
    if log is not None:
        check_log(log, rig.source.path, None if isinstance(plan, Plan) else plan)
    if lockstep and port not in SIMULATED_PORTS:
        raise InputError(
            f"--lockstep needs --port sim or sim:avr: the device on {port} keeps its own time. Drop one of the two."
        )
    job = choose(
        rig,
        controller,
        plan,
        duration,
        lockstep=lockstep,
        prepare=prepare,
        allow_unstable=allow_unstable,
        progress=progress,
    )
    options: dict[str, Any] = {"zero": zero, "from_rest": prepare, "privileges": privileges}
    with ExitStack() as page:
        if live is not None:
            with privileges.keeping_the_core_free():
                channel = page.enter_context(live_page(description(rig, job.name, str(port), job.design), live))
            options["remote"] = Remote(channel, job.controller, in_charge=False)
        return Session(job, str(port), lockstep, log, **options).run(progress)


def run_in_process(rig: Rig, controller: str | None, plan: Plan | StrPath | None, duration: float | None) -> RunResult:
    """As `run` in lockstep on "sim", and with the same result, but with no other process to start."""
    return Session(choose(rig, controller, plan, duration, lockstep=True), "sim", True, None, in_process=True).run()
