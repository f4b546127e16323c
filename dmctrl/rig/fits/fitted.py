"""The job `identify --rig`: from a measured file to a fitted rig."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.signal import resample_poly
from threadpoolctl import threadpool_limits

from dmctrl.errors import DmctrlError, InputError
from dmctrl.files import check_output
from dmctrl.identify.recording import Recording
from dmctrl.rig.file.copying import write_changed
from dmctrl.rig.fits import fitting, nonlinear_fit
from dmctrl.rig.fits.identifying import IDENTIFY, load_recording, opened
from dmctrl.rig.fits.unknowns import Unknowns, matching
from dmctrl.rig.loader import RigLike, load_rig
from dmctrl.rig.models.field_rig import FieldRig
from dmctrl.rig.rig import Rig
from dmctrl.runtime.log_reader import Log
from dmctrl.types import Array, Progress, StrPath, no_progress

_CLIPPED = 0.995  # of a sensor's range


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
) -> dict[str, Any]:
    """Fit the values named in `fit` to a log or a measured file, and write a copy of the rig with them to `output`.

    By default they are the stiffnesses, the damping, the actuators' gains and the delay. The other arguments are those
    of `identify_modes`. Returns the keys of `identify --rig --json`.
    """
    rig = load_rig(rig)
    used = rig.source.path, None if isinstance(source, Log) else source
    if output is not None:
        check_output(output, *used, plot, writer=IDENTIFY)
    if plot is not None:
        from dmctrl.report import fit_figure, pictures  # matplotlib is slow to load

        pictures.check_picture(plot, IDENTIFY, *used)
    source = opened(source)
    recording = load_recording(
        source, rate_hz=rate, time=time, inputs=inputs, responses=responses, start_s=start, stop_s=stop
    )
    record, warnings = _record(rig, recording, source.meta["rig"] if isinstance(source, Log) else {})
    with threadpool_limits(1):
        found = _fit(rig, record, [fit] if isinstance(fit, str) else fit, progress)
    if plot is not None:
        units = {name: each.unit for name, each in rig.sensors.items()}
        pictures.save_picture(
            lambda: fit_figure.draw_fit(rig.period, record.readings, found.residual, units), plot, IDENTIFY
        )
    if output is not None:
        write_changed(
            rig, found.changes, output, f"{rig.source.name}, with the values that 'dmctrl identify' fitted.", IDENTIFY
        )
    return {
        "frequencies_hz": found.frequencies_hz,
        "damping_ratios": found.damping_ratios,
        "fitted": {key: {"value": value, "error": found.errors[key]} for key, value in found.values.items()},
        "undetermined": found.undetermined,
        "misfit": found.misfit,
        "warnings": [*recording.warnings, *warnings, *found.warnings],
        "output": None if output is None else str(output),
        "plot": None if plot is None else str(plot),
    }


def _fit(rig: Rig, record: fitting.Record, names: Sequence[str] | None, progress: Progress) -> fitting.Fit:
    known = nonlinear_fit.fittable(rig)
    if not isinstance(rig, FieldRig):
        if not (keys := matching(names, known) if names else [key for key in known if key.startswith("model.")]):
            raise rig.source.error(
                ("model",), "it has no 'parameters' to fit. Give a name there to each uncertain value."
            )
        return nonlinear_fit.fit(rig, record, {key: known[key] for key in keys}, progress)
    if rig.system.is_linear:
        return fitting.fit(rig, record, names, progress)

    # The linearised fit needs no start and finds a stiffness from afar, so it goes first.
    unknowns, linear = Unknowns(rig), None
    keys = unknowns.chosen(names)
    with suppress(DmctrlError):
        linear = fitting.fit(rig, record, names, progress)
    if not names:
        unseen = [key for key in known if key.startswith("model.parameters") and not unknowns.stiffness_power(key)]
        keys = [key for key in keys if key in known] + unseen
    note = "only the model linearised at rest was fitted, since "
    if not set(keys) <= set(known):
        linear = linear or fitting.fit(rig, record, names, progress)
        return linear._replace(
            warnings=[f"{note}a nonlinear fit takes no delay, place or bandwidth.", *linear.warnings]
        )
    start = {key: (linear.values if linear else known).get(key, known[key]) for key in keys}
    try:
        whole = nonlinear_fit.fit(rig, record, start, progress)
        if linear is None or whole.misfit <= max(linear.misfit, fitting.POOR_FIT):
            return whole
    except DmctrlError:
        if linear is None:
            raise
    return linear._replace(warnings=[f"{note}no motion from 'initial' matches the record.", *linear.warnings])


def _record(rig: Rig, recording: Recording, recorded_rig: Mapping[str, Any]) -> tuple[fitting.Record, list[str]]:
    """A log has been through the gains of the rig that it was run with. Any other file is taken to match this one's."""
    if not rig.sensors:
        raise rig.source.error((), "it has no 'sensors' section, so there is nothing to fit. Add the record's sensors.")
    readings = _columns(recording.outputs, list(rig.sensors), "sensors", "--response")
    forces: Array = np.zeros((len(readings), len(rig.actuators)))
    if recording.inputs:
        forces = _columns(recording.inputs, list(rig.actuators), "actuators", "--input")
    warnings = [
        f"sensor '{name}' reaches its range, and a clipped reading spoils the fit. Skip that part with --start."
        for (name, each), values in zip(rig.sensors.items(), readings.T, strict=True)
        if each.range and np.abs(each.gain * values + each.offset).max() >= _CLIPPED * each.range
    ]
    if abs((samples_a_period := recording.rate_hz * rig.period) - 1) > 1e-6:
        ratio = Fraction(samples_a_period).limit_denominator(2000)
        if not 0.01 < ratio < 1e4 or abs(ratio / samples_a_period - 1) > 1e-4:
            raise rig.source.error(
                ("control", "period"), f"the record's rate is {recording.rate_hz:g} Hz. Give a period nearer to its."
            )
        readings, forces = (
            resample_poly(each, ratio.denominator, ratio.numerator, padtype="line") for each in (readings, forces)
        )
        if recording.inputs:
            warnings.append("the record is resampled to control.period, so its delay may be half a period off.")
    gains = {
        f"{kind}.{name}.gain": recorded_rig.get(kind, {}).get(name, {}).get("gain", each.gain)
        for kind in ("actuators", "sensors")
        for name, each in getattr(rig, kind).items()
    }
    return fitting.Record(forces, readings, gains), warnings


def _columns(signals: Mapping[str, Array], names: list[str], kind: str, flag: str) -> Array:
    """By name, or in order where no name is the rig's."""
    if set(names) <= set(signals) and (kind == "sensors" or len(names) == len(signals)):
        return np.column_stack([signals[name] for name in names])
    if len(signals) == len(names) and not set(names) & set(signals):
        return np.column_stack(list(signals.values()))
    raise InputError(
        f"the record has {', '.join(signals)} where the rig's {kind} are {', '.join(names) or 'none'}. Name one column "
        f"for each with {flag}, in the rig's order."
    )
