from pathlib import Path
from typing import Annotated, TypeAlias

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line

app = typer.Typer(help="Build the firmware, or flash a board.", rich_markup_mode=None)

Baud: TypeAlias = Annotated[int | None, typer.Option(metavar="N", help="The rig's link.baud. Default: 1000000.")]


@app.command()
def build(
    board: Annotated[str, typer.Argument(metavar="BOARD", help="uno, nano, stm32f405, arduino, or a board's .c file.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .hex or .zip file.")] = None,
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Write a board's firmware, or the Arduino library, to a file."""
    path = dmctrl.build_firmware(board, output, baud=baud)
    report(as_json, {"output": str(path)}, f"Wrote {path}.")


@app.command()
def flash(
    board: Annotated[str, typer.Argument(metavar="BOARD", help="uno, nano, nano-old, or a board's .c file.")],
    port: Annotated[str, typer.Option(metavar="P", help="The board's port; see 'dmctrl ports'.")],
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Build the firmware and write it to an AVR board. Switch the amplifiers off first."""
    with progress_line("flashing"):
        dmctrl.flash_firmware(board, port, baud=baud)
    report(as_json, {"port": port}, f"Flashed and verified the board on {port}.")
