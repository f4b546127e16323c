"""The `sim` section as a simulated rig, and serving one on a serial port."""

import gc
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dmctrl.channels import channels
from dmctrl.control.registry import DESIGNED, controller_name
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.signals import StopSignals
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.link import simulated_actuators
from dmctrl.jobs.offline import check_duration
from dmctrl.jobs.simulated_dynamics import Request, simulated_dynamics
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl_sim.board import DEVICES, Board, BoardDescription
from dmctrl_sim.faults import Faults, FrameFaults
from dmctrl_sim.lines import line_type
from dmctrl_sim.model_dynamics import Lagged
from dmctrl_sim.rig import Disturbance, Electronics, RigDescription
from dmctrl_sim.server import Server

_NOTABLE_SLIP = 0.05


def plant_description(rig: Rig, from_rest: bool, under_feedback: bool) -> RigDescription:
    sim, source = rig.file.sim, rig.source
    model = replace(rig.model, parameters={**rig.model.parameters, **sim.parameters})

    def really(
        kind: str, nominal: dict[str, Any], convert: Callable[..., Any]
    ) -> tuple[list[Lagged], tuple[Electronics, ...]]:
        real = channels.overridden(nominal, getattr(sim, kind), source, ("sim", kind)).items()
        lags = [Lagged(rig.port(each, ("sim", kind, name)), each.bandwidth or math.inf) for name, each in real]
        return lags, tuple(
            Electronics(convert(each, source, (kind, name)), getattr(each, "noise", 0.0)) for name, each in real
        )

    drives, outputs = really("actuators", simulated_actuators(rig), channels.output_converter)
    senses, inputs = really("sensors", rig.sensors, channels.input_converter)
    with threadpool_limits(1):
        plant = simulated_dynamics(Request(rig, model, drives, senses, from_rest), under_feedback)
    disturbances = [
        Disturbance(round(disturbance.t / rig.period), plant.change_of(disturbance, ("sim", "disturbances", place)))
        for place, disturbance in enumerate(sim.disturbances)
    ]
    return RigDescription(
        plant.dynamics,
        rig.period,
        plant.starts_at_zero,
        rig.start.t,
        outputs,
        inputs,
        tuple(disturbances),
        sim.seed,
        plant.rest_energy,
        plant.onto_grid,
    )


def board_description(
    rig: Rig, device: str = "virtual", from_rest: bool = False, under_feedback: bool | None = None
) -> BoardDescription:
    """By default it is `under_feedback` if the rig's own controller is feedback."""
    if under_feedback is None:
        under_feedback = controller_name(rig, None, has_plan=False) in DESIGNED
    if device.lower() not in DEVICES:
        raise InputError(f"unknown simulated board {quoted(device)}. {did_you_mean(device, DEVICES)}")
    release = 0
    if rig.file.control.trigger:
        release = max(round(rig.file.sim.release / rig.period), rig.start_condition.priming)
    return BoardDescription(
        plant_description(rig, from_rest, under_feedback), device.lower(), rig.file.link.baud, release, _faults(rig)
    )


def _faults(rig: Rig) -> Faults:
    section = rig.file.sim.faults

    def sample(t: float | None) -> float:
        return math.inf if t is None else round(t / rig.period)

    def on_channel(name: str, kind: str, nominal: dict[str, Any]) -> tuple[float, int]:
        if (fault := getattr(section, name)) is None:
            return math.inf, 0
        real = channels.overridden(nominal, getattr(rig.file.sim, kind), rig.source, ("sim", kind))
        return sample(fault.t), channels.named(real, fault.name, rig.source, ("sim", "faults", name, "name")).channel

    stall = section.stall
    return Faults(
        FrameFaults(section.drop, section.corrupt, section.duplicate, section.delay, section.delay_periods),
        (sample(stall.t), sample(stall.t + stall.duration)) if stall else (math.inf, math.inf),
        sample(section.unplug),
        sample(section.reboot),
        sample(section.emergency_stop),
        on_channel("stuck_sensor", "sensors", rig.sensors),
        on_channel("reversed_actuator", "actuators", rig.actuators),
        section.batch / rig.period,
    )


def slip_warnings(slipped_s: float, duration_s: float) -> list[str]:
    if slipped_s <= _NOTABLE_SLIP * duration_s:
        return []
    return [f"the simulator fell {slipped_s:.2g} s behind real time, so the timing flatters the loop."]


def serve(
    rig: RigLike,
    link: StrPath,
    duration: float | None = None,
    *,
    board: str = "virtual",
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Serve the simulated rig on a serial port named `link`, for `duration` seconds or until Ctrl-C or SIGTERM.

    `board` is "virtual", or "avr" for the ATmega328P firmware in simavr.
    Returns `fault` (the device's, or None), `final_force` and `peak_force` (N, one an actuator), `stop_reason`
    and `warnings`.
    """
    rig = load_rig(rig)
    check_duration(duration)
    rig.check_link()
    simulated = Board(board_description(rig, board))
    with StopSignals() as signals, threadpool_limits(1), closing(simulated), closing(line_type()()) as line:
        server = Server(simulated, line)
        gc.freeze()
        try:
            with line.linked_at(Path(link)):
                server.serve(duration or math.inf, progress)
                signals.hold()
        except KeyboardInterrupt:
            signals.reason = signals.reason or "interrupted"
        finally:
            gc.unfreeze()
    return {
        "fault": simulated.fault,
        "final_force": (simulated.force + 0.0).tolist(),
        "peak_force": simulated.peak_force,
        "stop_reason": signals.reason or "completed",
        "warnings": slip_warnings(server.slipped_s, server.armed_s),
    }
