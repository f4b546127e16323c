from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report, warn
from dmctrl.cli.progress import progress_line


def tune(
    rig: RigName,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="F.yaml", help="Write a tuned copy.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Choose MPC's order and weights, so that it stays stable on a wrong model."""
    with progress_line("tuning") as progress:
        result = dmctrl.tune(load(rig, settings), output, progress=progress)
    warn(result["warnings"])
    report(as_json, result, *describe(result), *([f"Wrote {output}."] if output else []))


def describe(result: dict[str, Any]) -> list[str]:
    control = result["control"]
    return [
        f"Tuned: {control['modes']} modes in the observer and {control['cost']['modes']} in the cost, "
        f"c = {control['cost']['c']:g}, observer_rate {control['observer_rate']:g} /s, "
        f"observer_tilt {control['observer_tilt']:g}.",
        f"While no constraint is active, a typical vibration's time constant is {result['decay_time']:.3g} s with the "
        f"stiffness off by control.uncertainty, and {result['free_decay_time']:.3g} s with no control.",
    ]
