from contextlib import suppress
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson
from dmctrl.cli.output import STOP_CODES, Exit, report, say
from dmctrl.core.errors import InputError, quoted


def launch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A launch file, or a shipped one such as sil_mpc.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NAME:=VALUE]...", help="Its arguments.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start and supervise a set of processes."""
    values = {}
    for argument in arguments or []:
        name, mark, value = argument.partition(":=")
        if not (name and mark and value):
            raise InputError(f"{quoted(argument)}: write a launch argument as name:=value.")
        values[name] = value
    result = dmctrl.launch(file, values, watch=lambda line: say(as_json, line))
    code, ending = STOP_CODES.get(result["stop_reason"], Exit.FAULT), result["stop_reason"]
    if failed := result["failed"]:
        status = failed["exit_code"]
        ending = f"{failed['name']} " + (f"was killed by signal {-status}" if status < 0 else f"exited with {status}")
        if failed["role"] != "service" and status in (Exit.BUG, Exit.BAD_INPUT, Exit.NO_SOLUTION):
            code = Exit(status)
    with suppress(OSError):  # losing the terminal is one way to end
        report(as_json, result, f"The launch ended: {ending}.")
    raise typer.Exit(code)
