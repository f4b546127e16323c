"""The job `identify`: from a measured file or a log to its modes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.files import Writer, check_output, naming
from dmctrl.core.source import dotted
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.identify.analysis import (
    FREQUENCY_RESPONSE,
    INPUT_OUTPUT,
    KINDS,
    POWER_SPECTRUM,
    Analysis,
    ModesResult,
    analyse_recording,
    analyse_response,
)
from dmctrl.identify.modal import Search
from dmctrl.identify.response import frequency_column, tabulated
from dmctrl.identify.roles import Choices, recording_of
from dmctrl.jobs.measured_files import is_export, opened, place_of, table_to_identify
from dmctrl.jobs.modal_rigs.draft import driven_part
from dmctrl.jobs.modal_rigs.from_log import draft_from_log
from dmctrl.jobs.modal_rigs.from_measurement import check_unit, draft_from_measurement
from dmctrl.log.reader import Log
from dmctrl.rigfile.blanks import blanks_in
from dmctrl.rigfile.loader import load_rig
from dmctrl.rigfile.writing import write_rig
from dmctrl.tables.columns import Table

IDENTIFY = Writer("identify")
_ALIAS_TOLERANCE = 0.03  # a model is never exact


def identify_modes(
    source: Log | StrPath,
    *,
    kind: str | None = None,
    modes: int = Search.modes,
    band: Sequence[float] | None = None,
    rate: float | None = None,
    time: str | int | None = None,
    inputs: Sequence[str | int] = (),
    responses: Sequence[str | int] = (),
    start: float | None = None,
    stop: float | None = None,
    plot: StrPath | None = None,
    output: StrPath | None = None,
    unit: str | None = None,
    progress: Progress = no_progress,
) -> ModesResult:
    """The `frequencies_hz` and `damping_ratios` in a log or a measured file, with the other keys of `identify --json`.

    - `kind`: "ring-down", "input-output", "frequency-response" or "power-spectrum". By default the file decides.
    - `modes`, `band`: list at most so many, between (low, high) in Hz.
    - `rate`: samples a second, in place of the file's.
    - `time`, `inputs`, `responses`: columns, by name or by number from 1.
    - `start`, `stop`: use only this part, in seconds from the first sample.
    - `plot`: a .png, .svg or .pdf file for the fit against the data, and the stabilisation diagram.
    - `output`: a .yaml file for a rig with these modes as its model.
    - `unit`: for that, the unit of a measured file's response over its force, such as "g/N", in place of the file's.
    """
    low, high = band or Search.band_hz
    choices, search = Choices(rate, time, inputs, responses, start, stop), Search(modes, (low, high))
    if kind is not None and kind not in KINDS:
        raise InputError(f"--kind {quoted(kind)} is unknown. {did_you_mean(kind, KINDS)}")
    path = None if isinstance(source, Log) else source
    if output is not None and Path(output).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{output}: the output is a rig file. End its name in .yaml.")
    check_outputs(output, plot, path)
    log = opened(source)
    if unit is not None:
        if output is None or isinstance(log, Log):
            raise InputError("--unit scales the rig that -o writes from another tool's file. Drop it.")
        check_unit(unit)
    table, warnings = table_to_identify(log)
    with naming(place_of(source)):
        analysis = _analysed(table, kind, choices, search, progress)
        analysis = analysis if output is None else driven_part(analysis, search)
    aliases = _aliases(log, [mode.frequency_hz for mode in analysis.fit.modes]) if isinstance(log, Log) else []
    analysis = replace(analysis, rows=len(table.values), warnings=warnings + analysis.warnings + aliases)
    if plot is not None:
        from dmctrl.viz import fit_figure, pictures

        pictures.save_picture(lambda: fit_figure.draw_modes(analysis), plot, IDENTIFY)
    result = analysis.summary(plot)
    if output is None:
        return result
    with naming(place_of(source)), one_thread():
        if analysis.kind not in (INPUT_OUTPUT, FREQUENCY_RESPONSE):
            raise InputError(
                f"a {analysis.kind} has no force, so its modes have no scale, and make no rig. Record with 'dmctrl run "
                "--controller excite', or give a hammer test or a frequency response."
            )
        if isinstance(log, Log):
            draft = draft_from_log(log, analysis)
        else:
            draft = draft_from_measurement(analysis, unit, is_export(table))
    heading = [f"The modes that 'dmctrl identify' found in {Path(path).name if path else 'a log'}.", *draft.heading]
    write_rig(output, draft.keys, heading, draft.comments, IDENTIFY)
    result["warnings"] += draft.warnings
    result["output"], result["misfit"] = str(output), draft.misfit
    result["blanks"] = list(map(dotted, blanks_in(draft.keys)))
    return result


def check_outputs(output: StrPath | None, plot: StrPath | None, *inputs: StrPath | None) -> None:
    if output is not None:
        check_output(output, *inputs, plot, writer=IDENTIFY)
    if plot is not None:
        from dmctrl.viz.pictures import check_picture  # matplotlib is slow to load

        check_picture(plot, IDENTIFY, *inputs)


def _analysed(table: Table, kind: str | None, choices: Choices, search: Search, progress: Progress) -> Analysis:
    in_time = choices.time is not None or choices.rate_hz is not None
    has_phase = {FREQUENCY_RESPONSE: True, POWER_SPECTRUM: False}.get(kind or "")
    if has_phase is None and (kind is not None or in_time or frequency_column(table) is None):
        return analyse_recording(recording_of(table, choices), search, kind, progress)
    if replace(choices, responses=(), inputs=()) != Choices():
        raise InputError("a table against frequency takes no --rate, --time, --start or --stop. Use --band.")
    return analyse_response(tabulated(table, choices.responses, choices.inputs, has_phase), search, progress)


def _aliases(log: Log, measured_hz: list[float]) -> list[str]:
    """Warnings of frequencies that are best explained by a mode of the log's own model, folded by the sampling."""
    try:
        true_hz, rate_hz = load_rig(log.meta["rig"]).plant.model.modes.frequencies_hz, 1 / log.meta["period"]
    except InputError:  # as when a table that the rig names has moved
        return []
    seen_hz, warnings = np.abs(true_hz - rate_hz * np.round(true_hz / rate_hz)), []
    for hz in measured_hz:
        mode = int(np.abs(seen_hz - hz).argmin())
        if true_hz[mode] > rate_hz / 2 and abs(seen_hz[mode] - hz) < _ALIAS_TOLERANCE * true_hz[mode]:
            warnings.append(
                f"{hz:.5g} Hz may be an alias of the model's mode {mode + 1}, at {true_hz[mode]:.4g} Hz and so above "
                "half the sample rate. To tell, record with another control.period."
            )
    return warnings
