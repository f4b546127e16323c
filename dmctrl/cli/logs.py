from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, LogName, Settings, option, output_option
from dmctrl.cli.output import progress_line, report, warn


def export(
    log: LogName,
    output: Annotated[Path, output_option("F.csv", "The table: CSV, or a .uff file.")],
    as_json: AsJson = False,
) -> None:
    """Write a log as CSV, one row a sample, or as a universal file."""
    from dmctrl.core.files import check_output
    from dmctrl.log.reader import EXPORT, cut_warnings, read_log
    from dmctrl.tables.universal import is_universal

    check_output(output, log, writer=EXPORT)
    with progress_line("exporting") as progress:
        loaded = read_log(log, progress=progress)
        (loaded.save_uff if is_universal(output) else loaded.save_csv)(output)
    rows = max(len(loaded.t) - 1, 0)
    warnings = cut_warnings(loaded, log)
    warn(warnings)
    report(as_json, {"rows": rows, "output": str(output), "warnings": warnings}, f"Wrote {rows} rows to {output}.")


def recover(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A log that a crash cut short.")],
    output: Annotated[Path | None, output_option("F.mcap", "Default: LOG as .recovered.mcap.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a log that was cut short whole, for other tools."""
    with progress_line("recovering") as progress:
        result = dmctrl.recover_log(log, output, progress=progress)
    state = "was already whole" if result["was_whole"] else "was cut short or damaged"
    report(as_json, result, f"{log} {state}. Wrote its {result['samples']} samples to {result['output']}.")


def plot(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Plans, simulations (.npz) or logs (.mcap).")],
    output: Annotated[
        Path | None, output_option("F.png", ".png, .svg, .pdf, .gif or .html. Default: FILE as .png.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a plan, a simulation or a log, or overlay several."""
    output = output or files[0].parent / f"{files[0].stem}{'-overlay' * (len(files) > 1)}.png"
    with progress_line("drawing") as progress:
        dmctrl.plot(files, output, progress=progress)
    report(as_json, {"output": str(output)}, f"Wrote {output}.")


def rerun(
    log: LogName,
    controller: Annotated[str | None, option("C", "As for run. Default: the log's.")] = None,
    plan: Annotated[Path | None, option("F.npz", "The plan that the run followed.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Feed a log to a controller again, and compare the commands."""
    from dmctrl.log.reader import cut_warnings, read_log
    from dmctrl.rigfile.loader import parse_settings

    with progress_line("feeding") as progress:
        recorded = read_log(log, progress=progress)
        rig = dmctrl.load_rig(recorded.meta["rig"], parse_settings(settings or []))
        result = dmctrl.rerun(recorded, controller, rig=rig, plan=plan, progress=progress)
    warnings = cut_warnings(recorded, log)
    warn(warnings + ([result["fault"]] if result["fault"] else []))
    verdict = f"All {result['ticks']} commands are reproduced exactly."
    if result["first_difference_time"] is not None:
        first_s, largest = result["first_difference_time"], result["largest_difference"]
        verdict = f"The {result['ticks']} commands differ from t = {first_s:g} s on, by at most {largest:.3g}."
    elif not result["reproduced"]:
        verdict = f"The controller stopped after {result['ticks']} commands."
    figures = {key: value for key, value in result.items() if key not in ("t", "forces")}
    report(as_json, figures | {"warnings": warnings}, verdict)
