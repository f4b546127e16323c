"""The job `identify --rig`: from a measured file to a fitted rig."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from threadpoolctl import threadpool_limits

from dmctrl.core.errors import DmctrlError
from dmctrl.core.files import check_output
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.identify import fitting, nonlinear_fit
from dmctrl.identify.unknowns import Unknowns, matching
from dmctrl.jobs.identifying import IDENTIFY, load_recording, opened
from dmctrl.jobs.records import record_of
from dmctrl.log.reader import Log
from dmctrl.models.field.model import FieldRig
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig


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
