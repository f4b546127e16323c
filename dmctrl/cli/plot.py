from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line


def plot(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Plans, simulations (.npz) or logs (.mcap).")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="F.png", help=".png, .svg, .pdf, .gif or .html. Default: FILE as .png."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a plan, a simulation or a log, or overlay several."""
    output = output or files[0].parent / f"{files[0].stem}{'-overlay' * (len(files) > 1)}.png"
    with progress_line("drawing") as progress:
        dmctrl.plot(files, output, progress=progress)
    report(as_json, {"output": str(output)}, f"Wrote {output}.")
