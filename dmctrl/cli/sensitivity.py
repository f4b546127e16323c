from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report, table
from dmctrl.cli.progress import progress_line


def sensitivity(
    rig: RigName,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds. Default: plan.steps steps.")] = None,
    plan: Annotated[Path | None, typer.Option(metavar="F.npz", help="Apply this plan's forces.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find how a simulation's distance from its target changes with each parameter."""
    with progress_line("simulating") as progress:
        result = dmctrl.sensitivity(load(rig, settings), duration, plan=plan, progress=progress)
    rows = [[key, f"{value:.7g}"] for key, value in result["gradient"].items()]
    lines = (
        table([["key", "derivative"], *rows])
        if rows
        else ["The model has no parameters. Name some in model.parameters."]
    )
    report(as_json, result, f"The mean square distance from the target is {result['cost']:.9g}.", *lines)
