"""The job `identify --rig`: from a measured file to a fitted rig."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TypedDict

import numpy as np
from scipy.signal import resample_poly

from dmctrl.channels.options import Actuator, Sensor
from dmctrl.core.errors import InputError
from dmctrl.core.files import naming
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.identify.fitting import Record
from dmctrl.identify.plant_fit import fit_plant
from dmctrl.identify.recording import Recording
from dmctrl.jobs.identifying import IDENTIFY, check_outputs
from dmctrl.jobs.measured_files import load_recording, opened, place_of
from dmctrl.jobs.wiring import SIMULATED_PORTS
from dmctrl.log.reader import Log
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.tables import units

_CLIPPED = 0.995  # of a sensor's range
_ABSURD = 20.0  # times what a channel can give or read; the next metric prefix is 100 or 1000 away


class FitResult(TypedDict):
    frequencies_hz: list[float]
    damping_ratios: list[float | None]
    fitted: dict[str, dict[str, float]]  # by key, its `value` and standard `error`
    undetermined: list[str]
    misfit: float
    warnings: list[str]
    output: str | None
    plot: str | None


def fit_rig(
    rig: RigLike,
    source: Log | StrPath,
    output: StrPath | None = None,
    *,
    fit: Sequence[str] | None = None,
    rate: float | None = None,
    time: str | int | None = None,
    inputs: Sequence[str | int] = (),
    responses: Sequence[str | int] = (),
    start: float | None = None,
    stop: float | None = None,
    plot: StrPath | None = None,
    progress: Progress = no_progress,
) -> FitResult:
    """Fit the values named in `fit` to a log or a measured file, and write a copy of the rig with them to `output`.

    By default they are the stiffnesses, the damping, the actuators' gains and the delay. The other arguments are those
    of `identify_modes`. Returns the keys of `identify --rig --json`.
    """
    rig = load_rig(rig)
    check_outputs(output, plot, rig.source.path, None if isinstance(source, Log) else source)
    source = opened(source)
    recording = load_recording(
        source, rig, rate_hz=rate, time=time, inputs=inputs, responses=responses, start_s=start, stop_s=stop
    )
    record, warnings = _record_of(rig, recording, source)
    with one_thread():
        fitted = fit_plant(rig.plant, record, [fit] if isinstance(fit, str) else fit, progress)
    if plot is not None:
        from dmctrl.viz import fit_figure, pictures

        sensor_units = {name: sensor.unit for name, sensor in rig.sensors.items()}
        draw = partial(fit_figure.draw_fit, rig.period, record.readings, fitted.residual, sensor_units)
        pictures.save_picture(draw, plot, IDENTIFY)
    if output is not None:
        heading = f"{rig.source.name}, with the values that 'dmctrl identify' fitted."
        write_changed(rig, fitted.changes, output, heading, IDENTIFY)
    return {
        "frequencies_hz": fitted.frequencies_hz,
        "damping_ratios": fitted.damping_ratios,
        "fitted": {key: {"value": value, "error": fitted.errors[key]} for key, value in fitted.values.items()},
        "undetermined": fitted.undetermined,
        "misfit": fitted.misfit,
        "warnings": [*recording.warnings, *warnings, *fitted.warnings],
        "output": None if output is None else str(output),
        "plot": None if plot is None else str(plot),
    }


def _record_of(rig: Rig, recording: Recording, source: Log | StrPath) -> tuple[Record, list[str]]:
    """As the rig would have made it: a column for each channel, in that channel's unit, at the rig's period.

    A log has been through the gains of the rig that it was run with. Any other file is taken to match this one's.
    """
    if not rig.sensors:
        raise rig.source.error((), "it has no 'sensors' section, so there is nothing to fit. Add the record's sensors.")
    # The free motion of a linear model fits at any scale, so a microphone or a pickup in volts will do.
    needs_scale = bool(recording.inputs) or not rig.plant.system.is_linear
    with naming(place_of(source)):
        readings = _columns(recording.outputs, recording.output_units, rig.sensors, "sensors", needs_scale)
        forces: Array = np.zeros((len(readings), len(rig.actuators)))
        if recording.inputs:
            forces = _columns(recording.inputs, recording.input_units, rig.actuators, "actuators", needs_scale)
    warnings = [
        f"sensor '{name}' reaches its range, and a clipped reading spoils the fit. Skip that part with --start."
        for (name, sensor), values in zip(rig.sensors.items(), readings.T, strict=True)
        if sensor.range
        and not sensor.counts
        and np.abs(sensor.gain * values + sensor.offset).max() >= _CLIPPED * sensor.range
    ]
    if abs((samples_a_period := recording.rate_hz * rig.period) - 1) > 1e-6:
        ratio = Fraction(samples_a_period).limit_denominator(2000)
        if not 0.01 < ratio < 1e4 or abs(ratio / samples_a_period - 1) > 1e-4:
            raise rig.source.error(
                "control.period", f"the record's rate is {recording.rate_hz:g} Hz. Give a period nearer to its."
            )
        readings, forces = (
            resample_poly(signal, ratio.denominator, ratio.numerator, padtype="line") for signal in (readings, forces)
        )
        if recording.inputs:
            warnings.append("the record is resampled to control.period, so its delay may be half a period off.")
    meta = source.meta if isinstance(source, Log) else {}
    gains = {
        f"{kind}.{name}.gain": meta.get("rig", {}).get(kind, {}).get(name, {}).get("gain", channel.gain)
        for kind in ("actuators", "sensors")
        for name, channel in getattr(rig, kind).items()
    }
    on_grid = meta.get("on_grid", meta.get("port") in SIMULATED_PORTS)  # the first release simulated nothing else
    return Record(forces, readings, gains, on_grid), warnings


def _columns(
    signals: Mapping[str, Array],
    signal_units: Mapping[str, str],
    channels: Mapping[str, Actuator | Sensor],
    kind: str,
    needs_scale: bool,
) -> Array:
    columns = []
    for label, (name, channel) in zip(_labels(signals, channels, kind), channels.items(), strict=True):
        unit = signal_units[label] or (channel.unit if label == name else "")  # a channel's name may end like a unit
        try:
            columns.append(signals[label] * units.factor(label, unit, channel.unit))
        except InputError:
            if needs_scale:
                raise
            columns.append(signals[label])
        most = (
            (not channel.counts and channel.range)
            if isinstance(channel, Sensor)
            else channel.full_scale or channel.limit
        )
        if needs_scale and most and (peak := np.abs(columns[-1]).max()) > _ABSURD * most / min(abs(channel.gain), 1):
            raise InputError(
                f"'{label}' reaches {peak:.3g} {channel.unit}, and the {kind[:-1]} '{name}' ends at {most:g} "
                f"{channel.unit}. Give the column's true unit in brackets after its name, or correct the rig."
            )
    return np.column_stack(columns)


def _labels(signals: Mapping[str, Array], channels: Mapping[str, Actuator | Sensor], kind: str) -> list[str]:
    """Each channel's signal: by name, with or without a unit after it, or in order where no name is the rig's."""
    by_name = {
        name: label
        for name, channel in channels.items()
        for label in sorted(signals, key=lambda label: label == name)
        if name in (label, units.name_and_unit(label, "", channel.unit)[0])
    }
    if len(set(by_name.values())) == len(channels) and (kind == "sensors" or len(channels) == len(signals)):
        return list(by_name.values())
    if len(signals) == len(channels) and not by_name:
        return list(signals)
    raise InputError(
        f"the record has {', '.join(signals)} where the rig's {kind} are {', '.join(channels) or 'none'}. Name one "
        f"column for each with {'--response' if kind == 'sensors' else '--input'}, in the rig's order."
    )
