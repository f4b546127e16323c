"""A controller, with the device, guards and recorder that a rig describes, in one node."""

import logging
import math
import platform
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dmctrl.control.controller import Controller
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.link import let_down, link_settings, watched_sensors
from dmctrl.jobs.serving import board_description, slip_warnings
from dmctrl.jobs.truth import TruthTally
from dmctrl.jobs.watching import description
from dmctrl.planning.course import Course
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime import preflight
from dmctrl.runtime.guards import balancing
from dmctrl.runtime.guards.channels import Guard
from dmctrl.runtime.guards.choice import guards
from dmctrl.runtime.guards.start import check_start
from dmctrl.runtime.job import Job
from dmctrl.runtime.loop import Loop, LoopSettings
from dmctrl.runtime.node import ControlNode
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.rehearsal import ComputeTime
from dmctrl.runtime.remote import Remote
from dmctrl.runtime.result import FaultError, RunInterrupted, RunResult
from dmctrl_bridge.backend import SerialLink
from dmctrl_sim.backend import SimulatorLink
from dmctrl_sim.in_process import InProcessLink

SIMULATED_PORTS = {"sim": "virtual", "sim:avr": "avr"}  # and the device behind each
UNCONFIRMED = "the device did not confirm that it is disarmed. Switch the amplifiers off before you touch the rig."
_LARGE_ZERO = 0.05  # of a sensor's range
_MANY_MISSED, _FEWEST_MISSED = 0.1, 20  # of the ticks; and a count that one stall does not explain
_logger = logging.getLogger("dmctrl")


class Session:
    """A job on a port: its node, and what watches that. Nothing is opened until it runs.

    With `from_rest` a simulated rig starts at rest, whatever its `initial`. With `in_process` it runs in lockstep
    in this process, with no serial port.
    """

    def __init__(
        self,
        job: Job,
        port: str,
        lockstep: bool,
        log: StrPath | None,
        *,
        zero: bool = False,
        from_rest: bool = False,
        privileges: Privileges | None = None,
        in_process: bool = False,
        remote: Remote | None = None,
    ) -> None:
        rig, course, simulated = job.rig, job.course, port in SIMULATED_PORTS
        if port.startswith("sim:") and not simulated:
            raise InputError(f"unknown port {quoted(port)}. {did_you_mean(port, SIMULATED_PORTS)}")
        if log is None and not simulated:  # what a real rig did cannot be had again
            log = f"{Path(rig.source.name).stem}-{datetime.now():%Y%m%d-%H%M%S}.mcap"
        settings = link_settings(rig, simulated, job.controller.feedback, zero)
        regulates = job.controller.feedback and job.controller.regulates
        board = board_description(rig, SIMULATED_PORTS[port], from_rest, regulates) if simulated else None
        if zero and board and not board.plant.starts_at_zero:
            raise InputError(
                "the simulated rig is held in its initial state until it is armed, and --zero would take that for "
                "rest. Drop --zero, or pluck it later with sim.disturbances."
            )
        self._job, self._lockstep, self._log = job, lockstep, log
        self._meta: dict[str, Any] = rig.meta() | {
            "versions": _versions(),
            "controller": job.name,
            "port": port,
            "lockstep": lockstep,
            "ticks": job.ticks,
            "settle_step": course and course.plan.meta["settle_step"],
            "prepare_seconds": round((course.lead_in if course else 0) * rig.period, 12),
            **rig.layout(),
        }
        if board:
            self._meta["rest_energy"] = board.plant.rest_energy
        self.recorder = Recorder(None if log is None else Path(log).resolve(), self._meta, remote)
        # It stays empty unless the rig is simulated.
        self.tally = TruthTally(rig, job.ticks, course, self.recorder, self._meta["rest_energy"])
        self._hardware = SerialLink(port, settings)
        if board and in_process:
            self._hardware = InProcessLink(port, settings, board, self.tally.add)
        elif board:
            self._hardware = SimulatorLink(port, settings, board, lockstep, self.tally.add)
        self._guards = _guards(job)
        with threadpool_limits(1):
            self._compute = ComputeTime() if lockstep else preflight.time_controller(job)
        self.node = ControlNode(self._hardware, self._preflight, self.recorder, privileges or Privileges())

    def _preflight(self) -> Loop:
        hardware = self._hardware
        preflight.check_damping(self._job, hardware)
        timing = hardware.measure_timing(self._compute.seconds)
        if (job := preflight.covering(self._job, hardware, timing, self._compute)) is not self._job:
            self._take_up(job)
            hardware.catch_up()
        with threadpool_limits(1):
            self._guards += check_start(job, hardware)
        rig, delay = job.rig, job.rig.file.control.delay
        lead = delay if job.controller.feedback else hardware.window
        settings = LoopSettings(
            rig.limits,
            delay,
            rig.watchdog_samples,
            job.ticks,
            max(lead - timing.transit, 0),
            math.inf if self._lockstep else rig.period * 1e9,
            let_down(rig),
        )
        return Loop(hardware, job.controller, settings, self._guards, self.recorder)

    def _take_up(self, job: Job) -> None:
        """In place of the first job, whose delay was too short."""
        first, self._job, delay = self._job, job, job.rig.file.control.delay
        self._hardware.set_delay(delay)
        self._guards = _guards(job)
        self._meta.update(rig=job.rig.resolved(), stated_delay=first.rig.file.control.delay)
        cautions = [caution for caution in job.cautions if caution not in first.cautions]
        for caution in cautions:
            _logger.warning(caution)
        if remote := self.recorder.remote:
            _, estimator = description(job.rig, job.name, self._hardware.port_name, job.design)
            remote.follow(job.controller, [("redesigned", delay, estimator), *(("warning", text) for text in cautions)])

    def run(self, progress: Progress = no_progress) -> RunResult:
        """The job's cautions are told before arming. Raises FaultError or RunInterrupted unless the run completes."""
        for caution in self._job.cautions:
            _logger.warning(caution)
        self.node.run(progress)
        summary, tally, job = self.node.summary(), self.tally, self._job
        warnings = self._warnings(summary)
        for warning in warnings:
            _logger.warning(warning)
        last_force_time = tally.last_force_time
        if last_force_time is not None and job.ticks is not None:  # a let-down is no part of the run
            last_force_time = min(last_force_time, round(job.ticks * job.rig.period, 12))
        result = RunResult(
            controller=job.name,
            **summary,
            energy_ratio=tally.energy_ratio,
            energy_audit=tally.energy_audit,
            settled=tally.settled,
            cost=tally.cost,
            last_force_time=last_force_time,
            prepare_seconds=self._meta["prepare_seconds"],
            log=None if self._log is None else str(self._log),
            warnings=[*job.cautions, *self.node.privileges.warnings, *warnings],
        )
        if result.fault is not None:
            raise FaultError(result) from self.node.cause
        if result.stop_reason != "completed":
            raise RunInterrupted(result)
        return result

    def _warnings(self, summary: dict[str, Any]) -> list[str]:
        warnings = list(self.recorder.warnings)
        if summary["ticks"] and not summary["disarm_confirmed"]:
            warnings.append(UNCONFIRMED)
        for sensor, zero in zip(watched_sensors(self._job.rig), summary["sensor_zeros"] or (), strict=False):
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
        if is_many and self._job.controller.feedback and summary["fault"] is None:
            warnings.append(
                f"{missed} of {summary['ticks']} samples got no answer in time, so an earlier answer's tail or zero "
                "stood in. Close programs that load this computer, check the cable, or raise control.delay."
            )
        if summary["failed_solves"] and summary["fault"] is None:
            warnings.append(
                f"the controller gave no finite forces in {summary['failed_solves']} of {summary['ticks']} ticks, so "
                "its last answer's tail or zero stood in. Check its limits, or what your own update returns."
            )
        return warnings + slip_warnings(self.tally.slipped_s, summary["ticks"] * self._job.rig.period)


def _guards(job: Job) -> list[Guard]:
    return [*guards(job.rig), *balancing.guards(job.rig, job.controller, job.design is not None)]


@cache
def _versions() -> dict[str, str]:
    libraries = {each: version(each) for each in ("numpy", "scipy", "osqp", "daqp", "pyserial")}
    return libraries | {"python": platform.python_version()}


def assemble(
    rig: Rig,
    controller: Controller,
    name: str,
    port: str,
    ticks: int | None,
    lockstep: bool,
    log: StrPath | None,
    course: Course | None = None,
    **options: Any,
) -> Session:
    """For a controller that is ready made. It gets the rig's limits and guards. `options` are those of Session."""
    return Session(Job(rig, name, controller, None, course, ticks, []), port, lockstep, log, **options)
