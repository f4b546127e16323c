"""The `sim` section as a simulated rig, and serving one on a serial port."""

import gc
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.rig import channels, structure
from dmctrl.rig.link import simulated_actuators
from dmctrl.rig.offline import check_duration
from dmctrl.rig.rig import Rig
from dmctrl.runtime.signals import StopSignals
from dmctrl.types import Progress, StrPath, no_progress
from dmctrl_sim.board import VirtualBoard
from dmctrl_sim.lines import line_type
from dmctrl_sim.plant import Disturbance, PlantDescription, Transducer
from dmctrl_sim.server import Server

_NOTABLE_SLIP = 0.05


def plant_description(rig: Rig) -> PlantDescription:
    sim, source = rig.file.sim, rig.source
    model = replace(rig.model, parameters={**rig.model.parameters, **sim.parameters})
    built = structure.build(model, source, ("sim", "parameters")) if sim.parameters else rig.structure
    if cause := structure.unstable_step(model.step_s / sim.substeps, built):
        raise source.error(("sim", "parameters"), f"with these, {cause} Raise sim.substeps.")
    initial, key = (rig.file.initial, ("initial",)) if sim.initial is None else (sim.initial, ("sim", "initial"))
    _, start = structure.initial_state(initial, model, built, source, key)

    def transducers(kind: str, nominal: dict[str, Any], convert: Callable[..., Any]) -> tuple[Transducer, ...]:
        return tuple(
            Transducer(
                channels.position(each, model.grid, source, ("sim", kind, name)),
                each.bandwidth or math.inf,
                convert(each, source, (kind, name)),
                getattr(each, "noise", 0.0),
            )
            for name, each in channels.overridden(nominal, getattr(sim, kind), source, ("sim", kind)).items()
        )

    disturbances = []
    for place, each in enumerate(sim.disturbances):
        parts = (
            structure.shape(getattr(each, name), model, source, ("sim", "disturbances", place, name))
            for name in ("displacement", "velocity")
        )
        disturbances.append(Disturbance(round(each.t / rig.period_s), np.concatenate(list(parts))))
    return PlantDescription(
        model,
        sim.substeps,
        rig.steps_per_period,
        start,
        transducers("actuators", simulated_actuators(rig), channels.output_converter),
        transducers("sensors", rig.sensors, channels.input_converter),
        tuple(disturbances),
        sim.seed,
    )


def slip_warnings(slipped_s: float, duration_s: float) -> list[str]:
    if slipped_s <= _NOTABLE_SLIP * duration_s:
        return []
    return [f"the simulator fell {slipped_s:.2g} s behind real time, so the timing flatters the loop."]


def serve(
    rig: Rig, link: StrPath, duration: float | None = None, *, progress: Progress = no_progress
) -> dict[str, Any]:
    """Serve the simulated rig on a serial port named `link`, for `duration` seconds or until Ctrl-C or SIGTERM.

    Returns `fault` (the device's, or None), `final_force` and `peak_force` (N for each actuator), `stop_reason`
    and `warnings`.
    """
    check_duration(duration)
    rig.check_link()
    board = VirtualBoard(plant_description(rig))
    with StopSignals() as signals, threadpool_limits(1), closing(line_type()()) as line:
        server = Server(board, line)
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
        "fault": board.fault,
        "final_force": (board.force + 0.0).tolist(),
        "peak_force": board.peak_force.tolist(),
        "stop_reason": signals.reason or "completed",
        "warnings": slip_warnings(server.slipped_s, server.armed_s),
    }
