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
    found = dmctrl.list_ports(paths or [])
    lines = []
    for each in found:
        lines.append("  ".join(filter(None, [each["port"], each["description"], each["usb"]])))
        lines += [f"    {hint}" for hint in each["hints"]]
    if not any(each["usb"] for each in found):
        lines.append("No USB serial port was found. Plug the board in with a cable that carries data.")
    report(as_json, {"ports": found}, *lines, "Without a board, use --port sim or --port sim:avr.")
