from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line


def recover(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A log that a crash cut short.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="F.mcap", help="Default: LOG as .recovered.mcap.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a log that was cut short whole, for other tools."""
    with progress_line("recovering") as progress:
        result = dmctrl.recover_log(log, output, progress=progress)
    state = "was already whole" if result["was_whole"] else "was cut short or damaged"
    report(as_json, result, f"{log} {state}. Wrote its {result['samples']} samples to {result['output']}.")
