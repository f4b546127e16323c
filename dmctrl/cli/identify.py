from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, Settings, load, option, output_option
from dmctrl.cli.output import progress_line, report, table, warn, wrote

if TYPE_CHECKING:
    from dmctrl.identify.analysis import ModesResult
    from dmctrl.jobs.fitting import FitResult


def identify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A log, or another tool's recording or spectrum.")],
    kind: Annotated[
        str | None, option("K", "ring-down, input-output, frequency-response or power-spectrum.", "--kind")
    ] = None,
    rate: Annotated[float | None, option("HZ", "The sample rate; it overrides the file's.")] = None,
    time: Annotated[str | None, option("COLUMN", "The time, by name or number from 1.")] = None,
    inputs: Annotated[list[str] | None, option("COLUMN", "A force. Repeatable.", "--input")] = None,
    responses: Annotated[list[str] | None, option("COLUMN", "A response. Repeatable.", "--response")] = None,
    start: Annotated[float | None, option("S", "Skip what comes before this time.")] = None,
    stop: Annotated[float | None, option("S", "Skip what comes after this time.")] = None,
    band: Annotated[tuple[float, float] | None, option("LOW HIGH", "Where to search, in Hz.")] = None,
    modes: Annotated[int, option("N", "List at most the lowest N modes.")] = 20,
    plot: Annotated[Path | None, option("F.png", "Draw the fit, and the stabilisation diagram.")] = None,
    rig: Annotated[str | None, option("RIG", "Fit this rig's values to it.", "--rig")] = None,
    fit: Annotated[list[str] | None, option("KEY", "A value to fit, such as N. Repeatable.")] = None,
    output: Annotated[Path | None, output_option("F.yaml", "The fitted rig, or without --rig a modal one.")] = None,
    unit: Annotated[str | None, option("U", "For -o, the unit of the response over the force: g/N.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find the frequencies and damping ratios in a recording, and write a rig of them or fit one."""
    choices: dict[str, Any] = {"rate": rate, "time": time, "inputs": inputs or (), "responses": responses or ()}
    choices |= {"start": start, "stop": stop, "plot": plot}
    if rig is not None:
        if kind or band or unit:
            raise dmctrl.InputError("--kind, --band and --unit belong to the search for modes. Drop them, or --rig.")
        with progress_line("fitting") as progress:
            fitted = dmctrl.fit_rig(load(rig, settings), file, output, fit=fit, progress=progress, **choices)
        warn(fitted["warnings"])
        report(as_json, fitted, *_fit_lines(fitted))
        return
    if fit or settings:
        raise dmctrl.InputError("--fit and --set need a rig to fit. Pass --rig.")

    choices |= {"output": output, "unit": unit}
    with progress_line("identifying") as progress:
        result = dmctrl.identify_modes(file, kind=kind, modes=modes, band=band, progress=progress, **choices)
    warn(result["warnings"])
    report(as_json, result, *_lines(result))


def _lines(result: "ModesResult") -> list[str]:
    rate = f" at {result['rate_hz']:.6g} Hz" if result["rate_hz"] else ""
    inputs = f", driven by {', '.join(result['inputs'])}" if result["inputs"] else ""
    lines = [f"Read {result['rows']} rows{rate}: {result['kind']} of {', '.join(result['responses'])}{inputs}."]
    modes = enumerate(zip(result["frequencies_hz"], result["damping_ratios"], strict=True), 1)
    if rows := [(str(number), f"{hertz:#.5g}", f"{100 * ratio:.3f}") for number, (hertz, ratio) in modes]:
        lines += table([("mode", "Hz", "damping (%)"), *rows])
    if result["more_modes"]:
        lines.append("There may be higher modes: raise --modes, or give --band.")
    if result["misfit"] is not None:
        lines.append(f"The rig's modes miss {result['misfit']:.1%} of the readings, as an rms.")
    lines += wrote(result["plot"], result["output"])
    if result["blanks"]:  # only a log's rig is complete, and has a pluck
        lines.append(f"Fill in its {len(result['blanks'])} blanks before you use it.")
        lines.append(
            "It starts at rest. To see it move, add a pluck ('initial') or a load ('loads') as its heading shows."
        )
    return lines


def _fit_lines(fit: "FitResult") -> list[str]:
    rows = [(key, f"{row['value']:.6g}", f"{row['error']:.2g}") for key, row in fit["fitted"].items()]
    rows += [(key, "undetermined", "") for key in fit["undetermined"]]
    return [
        *table([("", "value", "standard error"), *rows]),
        f"The fitted rig misses {fit['misfit']:.1%} of the readings, as an rms.",
        f"Its lowest modes are at {', '.join(f'{hertz:.5g}' for hertz in fit['frequencies_hz'][:5])} Hz.",
        *wrote(fit["output"], fit["plot"]),
    ]
