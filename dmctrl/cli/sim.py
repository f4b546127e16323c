from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import STOP_CODES, report, warn
from dmctrl.cli.progress import progress_line


def sim(
    rig: RigName,
    link: Annotated[Path, typer.Option(metavar="PATH", help="The name to give the port, for 'run --port PATH'.")],
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds. Default: until Ctrl-C.")] = None,
    board: Annotated[str, typer.Option(metavar="B", help="virtual, or avr for the firmware in simavr.")] = "virtual",
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Serve the simulated rig on a serial port."""
    loaded = load(rig, settings)
    with progress_line(f"serving {link} (Ctrl-C stops)") as progress:
        result = dmctrl.serve(loaded, link, duration, board=board, progress=progress)
    forces = zip(loaded.actuators, result["final_force"], result["peak_force"], strict=True)
    warn(result["warnings"])
    lines = (f"Actuator {name}: {final:.4g} N at the end, {peak:.4g} N at most." for name, final, peak in forces)
    report(as_json, result, f"Device fault: {result['fault'] or 'none'}.", *lines)
    raise typer.Exit(STOP_CODES[result["stop_reason"]])
