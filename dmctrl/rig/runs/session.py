"""A controller, with the device, guards and recorder that a rig describes, in one node."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dmctrl.control.controller import Controller
from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.rig.plans.plan_fit import Course
from dmctrl.rig.rig import Rig
from dmctrl.rig.runs.guarding import guards
from dmctrl.rig.runs.link import link_settings, watched_sensors
from dmctrl.rig.runs.result import FaultError, RunInterrupted, RunResult
from dmctrl.rig.runs.simulator import board_description, slip_warnings
from dmctrl.rig.runs.truth import TruthTally
from dmctrl.runtime.hardware import Hardware
from dmctrl.runtime.loop import LoopSettings
from dmctrl.runtime.node import ControlNode
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.remote import Remote
from dmctrl.types import Progress, StrPath, no_progress
from dmctrl_bridge.backend import SerialHardware
from dmctrl_sim.backend import SimulatedHardware
from dmctrl_sim.in_process import InProcessHardware

SIMULATED_PORTS = {"sim": "virtual", "sim:avr": "avr"}  # and the device behind each
UNCONFIRMED = "the device did not confirm that it is disarmed. Switch the amplifiers off before you touch the rig."
_LARGE_ZERO = 0.05  # of a sensor's range
_logger = logging.getLogger("dmctrl")


@dataclass(frozen=True)
class Session:
    """A node, and what watches it."""

    node: ControlNode
    recorder: Recorder
    tally: TruthTally  # stays empty unless the rig is simulated
    controller: str
    log: StrPath | None
    rig: Rig
    prepare_s: float

    def run(self, progress: Progress = no_progress, cautions: Sequence[str] = ()) -> RunResult:
        """`cautions` are told before arming. Raises FaultError or RunInterrupted unless the run completes."""
        for caution in cautions:
            _logger.warning(caution)
        self.node.run(progress)
        summary, tally = self.node.summary(), self.tally
        warnings = self._warnings(summary)
        for warning in warnings:
            _logger.warning(warning)
        result = RunResult(
            controller=self.controller,
            **summary,
            energy_ratio=tally.energy_ratio,
            energy_audit=tally.energy_audit,
            settled=tally.settled,
            cost=tally.cost,
            last_force_time=tally.last_force_time,
            prepare_seconds=self.prepare_s,
            log=None if self.log is None else str(self.log),
            warnings=[*cautions, *self.node.privileges.warnings, *warnings],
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
        for sensor, zero in zip(watched_sensors(self.rig), summary["sensor_zeros"] or (), strict=False):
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
        if summary["failed_solves"] and summary["fault"] is None:
            warnings.append(
                f"the controller gave no finite forces in {summary['failed_solves']} of {summary['ticks']} ticks, so "
                "its last answer's tail or zero stood in. Check its limits, or what your own update returns."
            )
        return warnings + slip_warnings(self.tally.slipped_s, summary["ticks"] * self.rig.period)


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
    *,
    zero: bool = False,
    from_rest: bool = False,
    privileges: Privileges | None = None,
    in_process: bool = False,
    remote: Remote | None = None,
) -> Session:
    """Any controller gets the rig's limits and guards. Nothing is opened yet.

    With `from_rest` a simulated rig starts at rest, whatever its `initial`. With `in_process` it runs in lockstep
    in this process, with no serial port.
    """
    simulated = port in SIMULATED_PORTS
    if port.startswith("sim:") and not simulated:
        raise InputError(f"unknown port {quoted(port)}. {did_you_mean(port, SIMULATED_PORTS)}")
    if log is None and not simulated:  # what a real rig did cannot be had again
        log = f"{Path(rig.source.name).stem}-{datetime.now():%Y%m%d-%H%M%S}.mcap"
    settings = link_settings(rig, simulated, controller.feedback, zero)
    board = (
        board_description(rig, SIMULATED_PORTS[port], from_rest, controller.feedback and controller.regulates)
        if simulated
        else None
    )
    if zero and board and not board.plant.starts_at_zero:
        raise InputError(
            "the simulated rig is held in its initial state until it is armed, and --zero would take that for rest. "
            "Drop --zero, or pluck it later with sim.disturbances."
        )
    prepare_s = round((course.lead_in if course else 0) * rig.period, 12)
    meta: dict[str, Any] = rig.meta() | {
        "versions": _versions(),
        "controller": name,
        "port": port,
        "lockstep": lockstep,
        "ticks": ticks,
        "settle_step": course and course.plan.meta["settle_step"],
        "prepare_seconds": prepare_s,
        **rig.layout(),
    }
    if board:
        meta["rest_energy"] = board.plant.rest_energy
    recorder = Recorder(None if log is None else Path(log).resolve(), meta, remote)
    tally = TruthTally(rig, ticks, course, recorder, meta["rest_energy"])
    hardware: Hardware = SerialHardware(port, settings)
    if board and in_process:
        hardware = InProcessHardware(port, settings, board, tally.add)
    elif board:
        hardware = SimulatedHardware(port, settings, board, lockstep, tally.add)
    loop = LoopSettings(rig.limits, settings.delay, settings.watchdog, ticks)
    node = ControlNode(hardware, controller, loop, guards(rig), recorder, privileges or Privileges())
    return Session(node, recorder, tally, name, log, rig, prepare_s)
