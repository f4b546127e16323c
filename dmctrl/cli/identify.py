from pathlib import Path
from typing import Annotated, Any

import typer

from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report, table, warn
from dmctrl.cli.progress import progress_line


def identify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A log, or a WAV, .mat, .lvm or delimited text file.")],
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="K", help="ring-down, input-output or frequency-response.")
    ] = None,
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="The sample rate; it overrides the file's.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The time, by name or number from 1.")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", metavar="COLUMN", help="A force. Repeatable.")] = None,
    responses: Annotated[
        list[str] | None, typer.Option("--response", metavar="COLUMN", help="A response. Repeatable.")
    ] = None,
    start: Annotated[float | None, typer.Option(metavar="S", help="Skip what comes before this time.")] = None,
    stop: Annotated[float | None, typer.Option(metavar="S", help="Skip what comes after this time.")] = None,
    band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Where to search, in Hz.")
    ] = None,
    modes: Annotated[int, typer.Option(metavar="N", help="List at most the lowest N modes.")] = 20,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Draw the fit against the data.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the frequencies and damping ratios in a recording."""
    from dmctrl.rig.identifying import analyse

    if plot:
        from dmctrl.report.modal import plot_modes
        from dmctrl.report.pictures import check_picture

        check_picture(plot, file)
    with progress_line("identifying") as progress:
        analysis = analyse(
            file, kind=kind, modes=modes, band_hz=band, progress=progress, rate_hz=rate, time=time,
            inputs=inputs or (), responses=responses or (), start_s=start, stop_s=stop,
        )  # fmt: skip
        if plot:
            plot_modes(analysis, plot)
    found = analysis.summary() | {"plot": str(plot) if plot else None}
    warn(analysis.warnings)
    report(as_json, found, *_lines(found))


def _lines(found: dict[str, Any]) -> list[str]:
    rate = f" at {found['rate_hz']:.6g} Hz" if found["rate_hz"] else ""
    inputs = f", driven by {', '.join(found['inputs'])}" if found["inputs"] else ""
    lines = [f"Read {found['rows']} rows{rate}: {found['kind']} of {', '.join(found['responses'])}{inputs}."]
    modes = enumerate(zip(found["frequencies_hz"], found["damping_ratios"], strict=True), 1)
    if rows := [(str(number), f"{hertz:#.5g}", f"{100 * ratio:.3f}") for number, (hertz, ratio) in modes]:
        lines += table([("mode", "Hz", "damping (%)"), *rows])
    if found["more_modes"]:
        lines.append("There may be higher modes: raise --modes, or give --band.")
    return [*lines, f"Wrote {found['plot']}."] if found["plot"] else lines
