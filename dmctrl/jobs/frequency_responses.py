"""A rig's frequency response from its model, and beside it one that was measured."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.control.frequency_response import FrequencyResponse, OpenLoopResponse, closed_loop_response
from dmctrl.control.laws.law import is_feedback
from dmctrl.core.csv_output import write_csv
from dmctrl.core.errors import InputError, NoSolutionError, did_you_mean, quoted
from dmctrl.core.files import Writer, check_output
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array, Complex, Progress, StrPath, no_progress
from dmctrl.jobs.choosing import designed, named_controller, why_unstable
from dmctrl.jobs.measured_response import Columns, measurement_of
from dmctrl.log.reader import Log
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.frequency import refined_grid, resolving_grid
from dmctrl.tables.universal import FREQUENCY_RESPONSE, Function, is_universal, write_functions

_WRITER = Writer("frf")
_LOWEST = 0.1  # of the fundamental's frequency
_HIGHEST_HZ = 1e9
_LEAST_COHERENCE = 0.5


class MeasuredFrf(TypedDict):
    magnitude: list[float]
    phase_deg: list[float]
    coherence: list[float] | None


class FrfResult(TypedDict):
    frequency_hz: list[float]
    magnitude: list[float]
    phase_deg: list[float]
    unit: str
    loop: Literal["open", "closed"]
    controller: str | None
    measured: MeasuredFrf | None
    warnings: list[str]
    output: str | None


def frf(
    rig: RigLike,
    source: str,
    sensor: str,
    *,
    at: ArrayLike | None = None,
    closed: bool = False,
    controller: object = None,
    measured: Log | StrPath | None = None,
    inputs: Sequence[str | int] = (),
    response: str | int | None = None,
    rate: float | None = None,
    start: float | None = None,
    stop: float | None = None,
    output: StrPath | None = None,
    progress: Progress = no_progress,
) -> FrfResult:
    """The model's `magnitude` and `phase_deg` at each `frequency_hz`, from the actuator or load `source` to `sensor`.

    - `at`: the frequencies (Hz). By default they resolve every resonance up to half the sample rate.
    - `closed`: under the rig's feedback, or under `controller`, which is as in `run`.
    - `measured`: a log or a measured file. The result's `measured` then has its `magnitude`, `phase_deg` and
      `coherence` at the same frequencies.
    - `inputs`, `response`, `rate`: that file's columns, with the one of `source` first, and its samples a second. They
      are needed only where its headings do not say.
    - `start`, `stop`: use only this part of it, in seconds from the first sample.
    - `output`: a .csv or .uff file for the table, or a .png, .svg or .pdf file for a Bode plot.
    """
    rig, columns = load_rig(rig), Columns(inputs, response, rate, start, stop)
    plant, warnings = rig.plant, rig.plant.model.linearisation_warnings()
    if controller is not None and not closed:
        raise InputError("--controller belongs to a closed loop. Add --closed, or drop it.")
    if measured is None and (inputs or any(value is not None for value in columns[1:])):
        raise InputError("--input, --response, --rate, --start and --stop describe a measured file. Pass --measured.")
    drives = {f"force.{name}": keys.unit for name, keys in plant.actuators.items()}
    channels = {**drives, **{f"load.{name}": keys.unit for name, keys in plant.loads.items()}}
    sensors = {f"sensor.{name}": keys.unit for name, keys in plant.sensors.items()}
    source = _channel(rig, "--from", source, channels, "actuator or load")
    sensor = _channel(rig, "--to", sensor, sensors, "sensor")
    if output is not None:
        _check_output(output, rig.source.path, None if isinstance(measured, Log) else measured)
    nyquist_hz = 0.5 / plant.period
    frequency_hz = None if at is None else _frequencies(at, nyquist_hz if closed else _HIGHEST_HZ)
    with one_thread():
        measurement = None if measured is None else measurement_of(rig, measured, source, sensor, columns, closed)
        name, model = _closed_loop(rig, controller, progress) if closed else (None, OpenLoopResponse(plant))
        row, column = list(sensors).index(sensor), list(channels).index(source)

        def modelled(hertz: Array) -> Complex:
            with np.errstate(all="ignore"):
                return model(hertz)[:, row, column]

        if frequency_hz is None:
            band_hz = _LOWEST * min(1 / plant.vibration_period_s, nyquist_hz), nyquist_hz
            frequency_hz = refined_grid(modelled, resolving_grid(model.poles, *band_hz))
            frequency_hz = frequency_hz if measurement is None else measurement.grid(frequency_hz)
            frequency_hz = frequency_hz[frequency_hz <= (nyquist_hz if closed else np.inf)]
        values = modelled(frequency_hz)
        if not (finite := np.isfinite(values)).all():
            raise NoSolutionError(
                f"the response has no bound at {frequency_hz[~finite][0]:g} Hz. Move that frequency, or add damping."
            )
        beside: MeasuredFrf | None = None
        if measurement is not None:
            estimate, coherence = measurement.at(frequency_hz)
            beside = {
                "magnitude": np.abs(estimate).tolist(),
                "phase_deg": np.angle(estimate, deg=True).tolist(),
                "coherence": None if coherence is None else coherence.tolist(),
            }
            warnings += measurement.warnings
            if coherence is not None and (poor := coherence < _LEAST_COHERENCE).mean() > 0.5:
                warnings.append(
                    f"the coherence is under {_LEAST_COHERENCE} at {poor.mean():.0%} of the frequencies. Drive the "
                    "input harder or over a wider band, and independently of the others."
                )
    if plant.growth and not closed:
        warnings.append("a mode of this model grows, so without feedback no steady response is ever reached.")
    result: FrfResult = {
        "frequency_hz": frequency_hz.tolist(),
        "magnitude": np.abs(values).tolist(),
        "phase_deg": np.angle(values, deg=True).tolist(),
        "unit": "/".join(unit if unit.isalpha() else f"({unit})" for unit in (sensors[sensor], channels[source])),
        "loop": "closed" if closed else "open",
        "controller": name,
        "measured": beside,
        "warnings": warnings,
        "output": None if output is None else str(output),
    }
    if output is not None:
        _save(result, source, sensor, (sensors[sensor], channels[source]), output)
    return result


def _channel(rig: Rig, flag: str, name: str, channels: Mapping[str, object], what: str) -> str:
    """Its label. The prefix is needed only where an actuator and a load share a name."""
    matches = [label for label in channels if label.partition(".")[2] == name] or [name] * (name in channels)
    if len(matches) > 1:
        raise InputError(f"{flag} {quoted(name)} is an actuator and a load. Write {' or '.join(matches)}.")
    if not matches:
        hint = did_you_mean(str(name), [label.partition(".")[2] for label in channels])
        raise InputError(f"{flag} {quoted(name)}: {rig.source.name} has no such {what}. {hint}")
    return matches[0]


def _frequencies(at: ArrayLike, highest_hz: float) -> Array:
    with suppress(TypeError, ValueError):
        frequency_hz = np.array(at, float).ravel()
        if len(frequency_hz) and ((frequency_hz > 0) & (frequency_hz <= highest_hz * (1 + 1e-9))).all():
            return frequency_hz
    bound = f" and up to half the sample rate, {highest_hz:g}" * (highest_hz < _HIGHEST_HZ)
    raise InputError(f"--at is {quoted(at)}. Give frequencies in Hz, above 0{bound}, such as 10,20.5.")


def _closed_loop(rig: Rig, controller: object, progress: Progress) -> tuple[str, FrequencyResponse]:
    name, user = named_controller(rig, controller, has_plan=False)
    if user is None and not is_feedback(name):
        raise InputError(f"the controller '{name}' closes no loop. Name one that does with --controller, such as lqg.")
    feedback, loop = designed(rig, name, user, None, progress)
    if loop is None:
        raise InputError(f"the controller {name} has no linearisation, and so no frequency response. Name another.")
    if not loop.is_stable:
        raise NoSolutionError(why_unstable(feedback))
    return name, closed_loop_response(loop)


def _is_table(output: StrPath) -> bool:
    return Path(output).suffix.lower() == ".csv"


def _check_output(output: StrPath, *inputs: StrPath | None) -> None:
    if _is_table(output) or is_universal(output):
        check_output(output, *inputs, writer=_WRITER)
    else:
        from dmctrl.viz.pictures import check_picture  # matplotlib is slow to load

        check_picture(output, _WRITER, *inputs, more=("csv", "uff"))


def _functions(result: FrfResult, title: str, unit: str, per_unit: str) -> list[Function]:
    """The source is node 1. The model's response is at node 2, and any measured one at node 3."""
    frequency_hz, rows = np.unique(result["frequency_hz"], return_index=True)
    curves = {title: result, **({f"measured {title}": result["measured"]} if result["measured"] else {})}
    functions = []
    for node, (name, curve) in enumerate(curves.items(), 2):
        values = np.multiply(curve["magnitude"], np.exp(1j * np.radians(curve["phase_deg"])))[rows]
        functions.append(Function(FREQUENCY_RESPONSE, name, frequency_hz, values, unit, node, per_unit, 1))
    return functions


def _save(result: FrfResult, source: str, sensor: str, units: tuple[str, str], output: StrPath) -> None:
    if is_universal(output):
        write_functions(output, _functions(result, f"{sensor} over {source}", *units), _WRITER)
    elif _is_table(output):
        table = {name: np.array(result[name]) for name in ("frequency_hz", "magnitude", "phase_deg")}
        beside = {f"measured.{name}": np.array(values) for name, values in (result["measured"] or {}).items() if values}
        write_csv(output, table | beside, _WRITER)
    else:
        from dmctrl.viz import bode, pictures

        pictures.save_picture(lambda: bode.draw_frf(result, source, sensor), output, _WRITER)
