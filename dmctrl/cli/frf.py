from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, flag, load, option, output_option
from dmctrl.cli.output import progress_line, report, table, warn, wrote
from dmctrl.core.errors import InputError, printable, quoted

if TYPE_CHECKING:
    from dmctrl.jobs.frequency_responses import FrfResult

_MOST_PEAKS = 12


def frf(
    rig: RigName,
    source: Annotated[str, option("NAME", "An actuator or a load.", "--from")],
    sensor: Annotated[str, option("NAME", "A sensor.", "--to")],
    at: Annotated[str | None, option("HZ,HZ", "The frequencies. Default: all up to half the sample rate.")] = None,
    closed: Annotated[bool, flag("--closed", "Under feedback.")] = False,
    controller: Annotated[str | None, option("C", "With --closed, in place of control.type.")] = None,
    measured: Annotated[Path | None, option("FILE", "A log or a measured file, to set beside the model.")] = None,
    inputs: Annotated[list[str] | None, option("COLUMN", "That file's input, then any others.", "--input")] = None,
    response: Annotated[str | None, option("COLUMN", "That file's response.")] = None,
    rate: Annotated[float | None, option("HZ", "That file's sample rate.")] = None,
    start: Annotated[float | None, option("S", "Skip what it holds before this time.")] = None,
    stop: Annotated[float | None, option("S", "Skip what it holds after this time.")] = None,
    output: Annotated[Path | None, output_option("F", "A .csv or .uff table, or a Bode plot such as F.png.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """The frequency response from an actuator or a load to a sensor."""
    try:
        frequencies = None if at is None else [float(word) for word in at.split(",")]
    except ValueError:
        raise InputError(
            f"--at is {quoted(at)}. Give frequencies in Hz with commas between, such as 10,20.5."
        ) from None
    with progress_line("computing the response") as progress:
        result = dmctrl.frf(
            load(rig, settings), source, sensor, at=frequencies, closed=closed, controller=controller,
            measured=measured, inputs=inputs or (), response=response, rate=rate, start=start, stop=stop,
            output=output, progress=progress,
        )  # fmt: skip
    loop = f"under {result['controller']}" if closed else "with the loop open"
    hertz, sizes = result["frequency_hz"], result["magnitude"]
    heading, rows = printable(f"From {source} to {sensor}, {loop}, in {result['unit']}"), list(range(len(hertz)))
    if at is None:
        rows = [row for row in rows[1:-1] if sizes[row - 1] < sizes[row] >= sizes[row + 1]][:_MOST_PEAKS]
        heading += f", at {len(hertz)} frequencies from {hertz[0]:.4g} to {hertz[-1]:.4g} Hz"
        heading += ". The model's lowest peaks" if rows else ". The model has no peak. At the ends"
    warn(result["warnings"])
    report(as_json, result, f"{heading}:", *_table(result, rows or [0, -1]), *wrote(output))


def _table(result: "FrfResult", rows: list[int]) -> list[str]:
    columns = [("Hz", ".6g", result["frequency_hz"]), ("magnitude", ".4g", result["magnitude"])]
    columns.append(("phase (deg)", ".1f", result["phase_deg"]))
    if measured := result["measured"]:
        columns += [("measured", ".4g", measured["magnitude"]), ("phase (deg)", ".1f", measured["phase_deg"])]
        columns += [("coherence", ".3f", measured["coherence"])] if measured["coherence"] else []
    cells = ([title, *(format(values[row], style) for row in rows)] for title, style, values in columns)
    return table(zip(*cells, strict=True))
