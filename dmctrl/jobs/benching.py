"""Checking a rig's wiring and calibration, one actuator at a time."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from dmctrl.control.bench import Bench
from dmctrl.core.errors import InputError, did_you_mean, log_warnings, quoted
from dmctrl.core.files import check_log
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.jobs.choosing import job_for
from dmctrl.jobs.offline import check_duration
from dmctrl.jobs.wiring import Run
from dmctrl.rigfile.link import link_settings
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.device import Device
from dmctrl.runtime.remote import Remote

_QUIET_S = 0.5  # with no force, for the sensors' baseline
_DEFAULT_SHARE = 0.1  # of the actuator's limit
_AVERAGED_PERIODS = 2  # of the fundamental; the mean of a step response is then within 8 % of the static one


def bench(
    rig: RigLike,
    actuator: str | None = None,
    force: float | None = None,
    *,
    pulse: float | None = None,
    port: StrPath | Device = "sim",
    duration: float = 5.0,
    zero: bool = False,
    log: StrPath | None = None,
    watch: Callable[[dict[str, float]], None] | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Hold `actuator` at `force` (N; by default a tenth of its limit), or switch it every `pulse` seconds.

    With no actuator it only reads the sensors. `watch` is given their values (m) by name between ticks, and must
    return at once. Returns a dict of a `RunResult`'s fields, with `force` and `sensors`; raises as `run` does.
    """
    return benched(load_rig(rig), actuator, force, pulse, port, duration, zero, log, watch, progress)


def shortest_test_s(rig: Rig) -> float:
    """That lets a swing average out."""
    return max(_AVERAGED_PERIODS * rig.plant.vibration_period_s + 2 * _QUIET_S, 4 * _QUIET_S)


def benched(
    rig: Rig,
    actuator: str | None,
    force: float | None,
    pulse: float | None,
    port: StrPath | Device,
    duration: float,
    zero: bool,
    log: StrPath | None,
    watch: Callable[[dict[str, float]], None] | None = None,
    progress: Progress = no_progress,
    remote: Remote | None = None,
) -> dict[str, Any]:
    check_duration(duration)
    if pulse is not None and not rig.period <= pulse <= duration:
        raise InputError(f"the pulse is {pulse} s. Give from one period, {rig.period:g} s, to the duration.")
    if log is not None:
        check_log(log, rig.source.path)
    forces = _forces(rig, actuator, force, pulse)
    ticks = max(round(duration / rig.period), 1)
    quiet = min(round(_QUIET_S / rig.period), ticks // 4) if actuator else ticks
    controller = Bench(forces, quiet, None if pulse is None else round(pulse / rig.period), len(rig.sensors))

    def between_ticks(fraction: float) -> None:
        progress(fraction)
        if watch and controller.latest and controller.latest.sensors is not None:
            watch(dict(zip(rig.sensors, controller.latest.sensors.tolist(), strict=True)))

    untriggered = rig.with_control(trigger=None) if rig.file.control.trigger else rig
    job = job_for(untriggered, controller, "bench", ticks)
    run = Run(untriggered, job, port, log=log, zero=zero, from_rest=True, excites=False)
    result = run.complete(between_ticks, remote)
    off, on = controller.mean(False), controller.mean(True)
    expected, doubts = None, list[str]()
    if actuator and pulse is None:
        expected, doubts = _expected(rig, forces, (ticks - quiet) * rig.period)
    log_warnings(*doubts)
    columns = {
        "baseline": off,
        "lowest": None if off is None else controller.lowest,
        "highest": None if off is None else controller.highest,
        "response": None if on is None or off is None else on - off,
        "expected": expected,
    }
    sensors = {
        name: {key: None if values is None else float(values[place]) for key, values in columns.items()}
        for place, name in enumerate(rig.sensors)
    }
    return asdict(result) | {"force": float(forces.sum()), "sensors": sensors, "warnings": result.warnings + doubts}


def _expected(rig: Rig, forces: Array, held_s: float) -> tuple[Array | None, list[str]]:
    """What each sensor's mean should change by, if the model can say, and reasons to doubt a comparison."""
    if (responses := rig.plant.system.static_responses) is None:
        return None, []
    if held_s < (needed_s := _AVERAGED_PERIODS * rig.plant.vibration_period_s):
        return None, [f"the rig's swing does not average out. Pass --duration {math.ceil(needed_s + _QUIET_S)}."]
    expected = rig.plant.system.sensor_map @ (responses @ forces)
    return expected, [
        f"sensor '{sensor.name}' should move by less than its noise, which is too small to tell its sign."
        for sensor, change in zip(rig.plant.calibrated_sensors, expected, strict=True)
        if abs(change) < sensor.noise and rig.sensors[sensor.name].load is None
    ]


def _forces(rig: Rig, actuator: str | None, force: float | None, pulse: float | None) -> Array:
    forces = np.zeros(len(rig.actuators))
    if actuator is None:
        if force is not None or pulse is not None:
            raise InputError("a force or a pulse needs an actuator. Name one with --actuator.")
        return forces
    if actuator not in rig.actuators:
        raise InputError(f"the rig has no actuator {quoted(actuator)}. {did_you_mean(actuator, rig.actuators)}")
    place = list(rig.actuators).index(actuator)
    converter = link_settings(rig, simulated=True).actuators[place]
    step, unit = converter.step, rig.actuators[actuator].unit
    limit, what = min((rig.plant.limits.force[place], "limit"), (rig.plant.rms_limits[place], "rms_limit"))
    forces[place] = max(_DEFAULT_SHARE * limit, step) if force is None else force
    if math.isnan(forces[place]) or abs(forces[place]) > limit:
        raise InputError(f"{force} {unit} is not within the {what} of actuator '{actuator}', {limit:g}. Give less.")
    if abs(forces[place]) < step:
        raise InputError(f"{force} {unit} is below one step of actuator '{actuator}', {step:.3g}. Give more.")
    return forces
