"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:
    from dmctrl.rigfile.rig import Rig

RigName: TypeAlias = Annotated[
    str, typer.Argument(metavar="RIG", help="A rig file, or a shipped example such as paper_sim2.")
]
Settings: TypeAlias = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key of the rig. Repeatable.")
]
LogName: TypeAlias = Annotated[Path, typer.Argument(metavar="LOG", help="A log from 'run --log'.")]
PortName: TypeAlias = Annotated[
    str, typer.Option("--port", metavar="P", help="A device path, COM3, sim, sim:avr or sim:stm32.")
]
Zero: TypeAlias = Annotated[bool, typer.Option("--zero", help="Zero the sensors before arming. The rig must be still.")]
AsJson: TypeAlias = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to stderr.")]


def output_option(metavar: str, meaning: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=meaning)


def load(rig: str, settings: list[str] | None) -> "Rig":
    from dmctrl.rigfile.loader import load_rig, parse_settings

    return load_rig(rig, parse_settings(settings or []))


def option(metavar: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning)


def flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)
