from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import report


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
