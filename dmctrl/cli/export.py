from pathlib import Path
from typing import Annotated

import typer

from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report, warn
from dmctrl.cli.progress import progress_line


def export(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A log from 'run --log'.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="F.csv", help="Where to write the table.")],
    as_json: AsJson = False,
) -> None:
    """Write a log as CSV, one row a sample."""
    from dmctrl.core.files import check_output
    from dmctrl.log.reader import EXPORT, cut_warnings, read_log

    check_output(output, log, writer=EXPORT)
    with progress_line("exporting") as progress:
        loaded = read_log(log, progress=progress)
        loaded.save_csv(output)
    rows = max(len(loaded.t) - 1, 0)
    warnings = cut_warnings(loaded, log)
    warn(warnings)
    report(as_json, {"rows": rows, "output": str(output), "warnings": warnings}, f"Wrote {rows} rows to {output}.")
