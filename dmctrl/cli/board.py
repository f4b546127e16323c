from pathlib import Path
from typing import Annotated, TypeAlias

import typer

import dmctrl
from dmctrl.cli.options import AsJson, output_option
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line

firmware = typer.Typer(help="Build the firmware, or flash a board.", rich_markup_mode=None)

Baud: TypeAlias = Annotated[int | None, typer.Option(metavar="N", help="The rig's link.baud. Default: 1000000.")]


@firmware.command()
def build(
    board: Annotated[str, typer.Argument(metavar="BOARD", help="uno, nano, stm32f405, arduino, or a board's .c file.")],
    output: Annotated[Path | None, output_option("FILE", "A .hex or .zip file.")] = None,
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Write a board's firmware, or the Arduino library, to a file."""
    path = dmctrl.build_firmware(board, output, baud=baud)
    report(as_json, {"output": str(path)}, f"Wrote {path}.")


@firmware.command()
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


def ports(
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Other ports to examine.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the serial ports, and what stands in the way of each."""
    listed = dmctrl.list_ports(paths or [])
    lines = []
    for port in listed:
        lines.append("  ".join(filter(None, [port["port"], port["description"], port["usb"]])))
        lines += [f"    {hint}" for hint in port["hints"]]
    if not any(port["usb"] for port in listed):
        lines.append("No USB serial port was found. Plug the board in with a cable that carries data.")
    report(as_json, {"ports": listed}, *lines, "Without a board, use --port sim or --port sim:avr.")
