"""A job on a port: its session, with the link and the recorder that the rig describes, and how it ended."""

import math
import platform
from dataclasses import replace
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dmctrl.core.errors import InputError, did_you_mean, log_warnings, quoted, user_code
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.serving import slip_warnings
from dmctrl.jobs.simulated_rig import board_description, refinement
from dmctrl.jobs.truth import TruthTally
from dmctrl.rigfile.link import link_settings
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.channel_rms import ChannelRms
from dmctrl.runtime.device import DEVICES, Device
from dmctrl.runtime.excitation import Excitation
from dmctrl.runtime.job import Job
from dmctrl.runtime.operator import Operated
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.remote import Remote
from dmctrl.runtime.result import FaultError, RunInterrupted, RunResult
from dmctrl.runtime.session import Session
from dmctrl.viz.verdict import UNCONFIRMED
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.on_board_link import OnBoardLink
from dmctrl_sim.backend import InProcessLink, SimulatorLink
from dmctrl_sim.hosted import HostedLink

SIMULATED_PORTS = {"sim": "virtual", "sim:avr": "avr", "sim:stm32": "stm32"}  # and the device behind each
_LARGE_ZERO = 0.05  # of a sensor's range
_MANY_MISSED, _FEWEST_MISSED = 0.1, 20  # of the ticks; and a count that one stall does not explain


class Run:
    """With `from_rest` a simulated rig starts at rest, whatever its `initial`. With `in_process` it runs in lockstep
    in this process, with no serial port. Unless it `excites`, the driven loads stay at zero.
    """

    def __init__(
        self,
        rig: Rig,
        job: Job,
        port: StrPath | Device,
        lockstep: bool = False,
        log: StrPath | None = None,
        *,
        zero: bool = False,
        from_rest: bool = False,
        privileges: Privileges | None = None,
        in_process: bool = False,
        excites: bool = True,
    ) -> None:
        name, course = port_name(port), job.course
        if (kind := SIMULATED_PORTS.get(name)) is None and name.startswith("sim:"):
            raise InputError(f"unknown port {quoted(name)}. {did_you_mean(name, SIMULATED_PORTS)}")
        if log is None and not kind:  # what a real rig did cannot be had again
            log = f"{Path(rig.source.name).stem}-{datetime.now():%Y%m%d-%H%M%S}.mcap"
        settings = link_settings(rig, kind is not None, job.controller.feedback, zero)
        if rig.plant.exciters and excites:
            settings = replace(settings, excitation=Excitation(rig.plant, job.ticks))
        seconds = math.inf if job.ticks is None else job.ticks * rig.period
        # A run with no control is the baseline that feedback is judged by, so it must meet the same rig.
        is_baseline = job.name == "none" and bool(rig.actuators and rig.plant.motion_sensors.any())
        # A test signal's record must show the rig that feedback will meet, too.
        is_converged = is_baseline or job.name == "excite" or (job.controller.feedback and job.controller.regulates)
        is_struck = isinstance(job.controller, Operated)
        board = board_description(rig, kind, from_rest, is_converged, seconds, is_struck) if kind else None
        if zero and board and not board.plant.starts_at_zero:
            raise InputError(
                "the simulated rig is held in its initial state until it is armed, and --zero would take that for "
                "rest. Drop --zero, or pluck it later with sim.disturbances."
            )
        meta: dict[str, Any] = job.meta | {
            "versions": _versions(),
            "controller": job.name,
            "estimates": list(job.controller.estimates),
            "port": name,
            "lockstep": lockstep,
            "on_grid": board is not None and refinement(rig, is_converged) == 1,
            "ticks": job.ticks,
            "settle_step": course and course.plan.meta["settle_step"],
            "prepare_seconds": round((course.lead_in if course else 0) * rig.period, 12),
            "rest_energy": board.plant.rest_energy if board else job.meta["rest_energy"],
            **rig.plant.model.geometry(),
        }
        rms = ChannelRms(rig.plant, lambda: job.controller.references)
        self._log, recorder = log, Recorder(None if log is None else Path(log).resolve(), meta, rms)
        # It stays empty unless the rig is simulated.
        self.tally = TruthTally(job, rig.file.control.cost, recorder, meta["rest_energy"])
        if board and in_process:
            link: SerialLink = InProcessLink(name, settings, board, self.tally.add)
        elif board:
            link = SimulatorLink(name, settings, board, lockstep, self.tally.add)
        elif device := _device(port):
            link = HostedLink(name, settings, device)
        else:
            link = SerialLink(name, settings)
        stream = OnBoardLink(link, settings, job.ticks) if job.on_board else link
        self.session = Session(job, stream, recorder, lockstep, privileges or Privileges())

    def complete(self, progress: Progress = no_progress, remote: Remote | None = None) -> RunResult:
        """Raises FaultError or RunInterrupted unless the run completes."""
        session, tally = self.session, self.tally
        session.run(progress, remote)
        summary, job = session.summary(), session.job
        warnings = self._warnings(job, summary)
        log_warnings(*warnings)
        last_force_time = tally.last_force_time
        if last_force_time is not None and job.ticks is not None:  # a let-down is no part of the run
            last_force_time = min(last_force_time, round(job.ticks * job.plant.period, 12))
        result = RunResult(
            controller=job.name,
            **summary,
            energy_ratio=tally.energy_ratio,
            peak_energy_ratio=tally.peak_energy_ratio,
            mean_energy=tally.mean_energy,
            energy_audit=tally.energy_audit,
            settled=tally.settled,
            cost=tally.cost,
            last_force_time=last_force_time,
            prepare_seconds=session.recorder.meta["prepare_seconds"],
            log=None if self._log is None else str(self._log),
            warnings=[*job.cautions, *session.privileges.warnings, *warnings],
        )
        if result.fault is not None:
            raise FaultError(result) from session.cause
        if result.stop_reason != "completed":
            raise RunInterrupted(result)
        return result

    def _warnings(self, job: Job, summary: dict[str, Any]) -> list[str]:
        warnings = list(self.session.recorder.warnings)
        if summary["ticks"] and not summary["disarm_confirmed"]:
            warnings.append(UNCONFIRMED)
        for sensor, zero in zip(job.plant.calibrated_sensors, summary["sensor_zeros"] or (), strict=False):
            if abs(zero) > _LARGE_ZERO * sensor.range:
                warnings.append(
                    f"zeroing took {abs(zero) / sensor.range:.0%} of its range off sensor '{sensor.name}'. If the rig "
                    "was held aside just then, every reading is that far off: keep hands off until it is armed."
                )
        if summary["underruns"] and summary["fault"] is None:
            warnings.append(
                f"the device had no force for {summary['underruns']} periods and applied zero, so the rig did not "
                "get all that the controller meant it to. Close programs that load this computer."
            )
        missed = summary["missed"] + summary["late_commands"]
        is_many = missed > max(_MANY_MISSED * summary["ticks"], _FEWEST_MISSED)
        if is_many and job.controller.feedback and not job.on_board and summary["fault"] is None:
            warnings.append(
                f"{missed} of {summary['ticks']} samples got no answer in time, so an earlier answer's tail or zero "
                "stood in. Close programs that load this computer, check the cable, or raise control.delay."
            )
        if summary["failed_solves"] and not job.on_board and summary["fault"] is None:
            warnings.append(
                f"the controller gave no finite forces in {summary['failed_solves']} of {summary['ticks']} ticks, so "
                "its last answer's tail or zero stood in. Check its limits, or what your own update returns."
            )
        return warnings + slip_warnings(self.tally.slipped_s, summary["ticks"] * job.plant.period)


def port_name(port: StrPath | Device) -> str:
    return type(port).__qualname__ if isinstance(port, Device) else str(port)


def _device(port: StrPath | Device) -> Device | None:
    if isinstance(port, Device):
        return port
    name, _, address = str(port).partition(":")
    if isinstance(port, type):
        raise InputError(f"the port is the class {port.__qualname__}. Pass an instance, {port.__qualname__}().")
    with user_code(f"making the device of the port {port}"):
        return DEVICES[name](address) if name in DEVICES else None


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "osqp", "daqp", "pyserial")}
    return libraries | {"python": platform.python_version()}
