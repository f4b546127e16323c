"""The job `identify --rig`: from a measured file to a fitted rig."""

from collections.abc import Sequence
from typing import TypedDict

from threadpoolctl import threadpool_limits

from dmctrl.core.files import check_output
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.identify.plant_fit import fit_plant
from dmctrl.jobs.identifying import IDENTIFY, load_recording, opened
from dmctrl.jobs.records import record_of
from dmctrl.log.reader import Log
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import RigLike, load_rig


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
    used = rig.source.path, None if isinstance(source, Log) else source
    if output is not None:
        check_output(output, *used, plot, writer=IDENTIFY)
    if plot is not None:
        from dmctrl.viz import (
            fit_figure,
            pictures,  # matplotlib is slow to load
        )

        pictures.check_picture(plot, IDENTIFY, *used)
    source = opened(source)
    recording = load_recording(
        source, rig, rate_hz=rate, time=time, inputs=inputs, responses=responses, start_s=start, stop_s=stop
    )
    record, warnings = record_of(rig, recording, source)
    with threadpool_limits(1):
        fitted = fit_plant(rig.plant, record, [fit] if isinstance(fit, str) else fit, progress)
    if plot is not None:
        units = {name: sensor.unit for name, sensor in rig.sensors.items()}
        pictures.save_picture(
            lambda: fit_figure.draw_fit(rig.period, record.readings, fitted.residual, units), plot, IDENTIFY
        )
    if output is not None:
        write_changed(
            rig, fitted.changes, output, f"{rig.source.name}, with the values that 'dmctrl identify' fitted.", IDENTIFY
        )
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
