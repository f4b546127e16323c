"""A controller, with the device, guards and recorder that a rig describes, in one node."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dmctrl.control.controller import Controller
from dmctrl.rig.controllers import vibration_period_s
from dmctrl.rig.link import link_settings, watched_sensors
from dmctrl.rig.result import RunResult
from dmctrl.rig.rig import Rig
from dmctrl.rig.simulator import plant_description
from dmctrl.rig.truth import TruthTally
from dmctrl.runtime.guards import GrowthGuard, Guard, SensorGuard
from dmctrl.runtime.hardware import Hardware
from dmctrl.runtime.loop import LoopSettings
from dmctrl.runtime.node import ControlNode
from dmctrl.runtime.recorder import Recorder
from dmctrl.types import StrPath
from dmctrl_bridge.backend import SerialHardware
from dmctrl_sim.backend import SimulatedHardware

SIMULATED_PORT = "sim"
_NOTABLE_SLIP = 0.05  # of the run's length


@dataclass(frozen=True)
class Session:
    """A node, and what watches it."""

    node: ControlNode
    recorder: Recorder
    tally: TruthTally  # stays empty unless the rig is simulated
    period_s: float
    simulated: bool

    def result(self, controller: str, log: StrPath | None, warnings: list[str]) -> RunResult:
        summary, tally = self.node.summary(), self.tally
        warnings = [*warnings, *self.recorder.warnings]
        if summary["ticks"] and not summary["disarm_confirmed"]:
            warnings.append(
                "the device did not confirm that it is disarmed. Switch the amplifiers off before you touch the rig."
            )
        if tally.slipped_s > _NOTABLE_SLIP * summary["ticks"] * self.period_s:
            warnings.append(
                f"the simulator fell {tally.slipped_s:.2g} s behind real time, so the timing flatters the loop."
            )
        return RunResult(
            controller=controller,
            **summary,
            energy_ratio=tally.energy_ratio,
            settled=tally.settled,
            cost=tally.cost if self.simulated else None,
            log=None if log is None else str(log),
            warnings=warnings,
        )


def assemble(
    rig: Rig,
    controller: Controller,
    name: str,
    port: str,
    ticks: int | None,
    lockstep: bool,
    log: StrPath | None,
    settle_step: int | None = None,
) -> Session:
    """Any controller gets the rig's limits and guards. Nothing is opened yet."""
    simulated = port == SIMULATED_PORT
    settings = link_settings(rig, simulated)
    versions = {each: version(each) for each in ("numpy", "scipy", "osqp", "daqp", "pyserial")}
    meta = rig.meta() | {
        "versions": versions | {"python": platform.python_version()},
        "controller": name,
        "port": port,
        "lockstep": lockstep,
        "settle_step": settle_step,
        "x": rig.model.grid.x.tolist(),
    }
    recorder = Recorder(None if log is None else Path(log).resolve(), meta)
    tally = TruthTally(rig, ticks, settle_step, recorder)
    hardware: Hardware = (
        SimulatedHardware(settings, plant_description(rig), lockstep, tally.add)
        if simulated
        else SerialHardware(port, settings)
    )
    sensors = watched_sensors(rig)
    guards: list[Guard] = [SensorGuard(sensors, patience=max(settings.watchdog // 2, 2))]
    if controller.feedback and sensors:
        guards.append(GrowthGuard(sensors, controller.expected, max(round(vibration_period_s(rig) / rig.period_s), 4)))
    loop = LoopSettings(rig.limits, settings.delay, settings.watchdog, ticks)
    return Session(ControlNode(hardware, controller, loop, guards, recorder), recorder, tally, rig.period_s, simulated)
