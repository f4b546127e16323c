import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, LogName, Settings
from dmctrl.cli.output import report, warn
from dmctrl.cli.progress import progress_line


def rerun(
    log: LogName,
    controller: Annotated[str | None, typer.Option(metavar="C", help="As for run. Default: the log's.")] = None,
    plan: Annotated[Path | None, typer.Option(metavar="F.npz", help="The plan that the run followed.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Feed a log to a controller again, and compare the commands."""
    from dmctrl.log.reader import cut_warnings, read_log
    from dmctrl.rigfile.loader import parse_settings

    with progress_line("feeding") as progress, redirect_stdout(sys.stderr):  # what a user's controller prints
        recorded = read_log(log, progress=progress)
        rig = dmctrl.load_rig(recorded.meta["rig"], parse_settings(settings or []))
        result = dmctrl.rerun(recorded, controller, rig=rig, plan=plan, progress=progress)
    warnings = cut_warnings(recorded, log)
    warn(warnings + ([result["fault"]] if result["fault"] else []))
    verdict = f"All {result['ticks']} commands are reproduced exactly."
    if result["first_difference_time"] is not None:
        verdict = (
            f"The {result['ticks']} commands differ from t = {result['first_difference_time']:g} s on, by at most "
            f"{result['largest_difference']:.3g}."
        )
    elif not result["reproduced"]:
        verdict = f"The controller stopped after {result['ticks']} commands."
    figures = {key: value for key, value in result.items() if key not in ("t", "forces")}
    report(as_json, figures | {"warnings": warnings}, verdict)
