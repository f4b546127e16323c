"""A run in lockstep as labelled arrays, for software-in-the-loop tests."""

from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dmctrl.core.types import StrPath
from dmctrl.jobs.running import run
from dmctrl.log.reader import Log, load_log
from dmctrl.planning.trajectory import Plan
from dmctrl.rigfile.loader import RigLike
from dmctrl.runtime.result import FaultError, RunResult


def run_lockstep(
    rig: RigLike,
    controller: object = None,
    *,
    duration: float | None = None,
    plan: Plan | StrPath | None = None,
    port: str = "sim",
    log: StrPath | None = None,
    allow_fault: bool = False,
) -> Log:
    """Run the rig against the simulator, and return its log. The rest is as in `run`.

    The log's `result` has every key of a run's. A fault raises FaultError, unless `allow_fault` is set.
    """
    with TemporaryDirectory(prefix="dmctrl-") as folder:
        path = log or Path(folder, "run.mcap")
        try:
            result: RunResult = run(
                rig, port=port, controller=controller, plan=plan, duration=duration, lockstep=True, log=path
            )
        except FaultError as fault:
            if not allow_fault:
                raise
            result = fault.result
        return replace(load_log(path), result=asdict(result) | {"log": log and str(log)})
