from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report


def init(
    example: Annotated[str, typer.Argument(metavar="EXAMPLE", help="A shipped example, such as lab_string.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="F.yaml", help="The new rig file.")],
    as_json: AsJson = False,
) -> None:
    """Write a rig file to start from."""
    dmctrl.init_rig(example, output)
    report(as_json, {"output": str(output)}, f"Wrote {output}. Edit it, then run 'dmctrl check' on it.")
