from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line


def plot(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A plan or simulation (.npz), or a log (.mcap).")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="F.png", help=".png, .svg or .pdf. Default: FILE as .png.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a plan, a simulation or a log."""
    output = output or file.parent / f"{file.stem}.png"
    with progress_line("drawing") as progress:
        dmctrl.plot(file, output, progress=progress)
    report(as_json, {"output": str(output)}, f"Wrote {output}.")
