"""What programs may rely on is listed in public_api.txt. A line comes on purpose, and goes with an upgrade step."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import dmctrl
from dmctrl.cli.main import app
from dmctrl.models.registry import MODELS
from dmctrl.rigfile.schema import keys_of


def arguments(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        default = (
            ""
            if parameter.default is parameter.empty
            else "=..."
            if callable(parameter.default)
            else f"={parameter.default!r}"
        )
        yield f"{name}({'*' if parameter.kind is parameter.KEYWORD_ONLY else place}: {parameter.name}{default})"


def python_names():
    for name in sorted(set(dmctrl.__all__) - {"__version__"}):
        thing = getattr(dmctrl, name)
        if name in ("Compensator", "ControlLaw", "Kalman", "Lqr", "Mpc", "Robot"):
            yield from arguments(name, thing)
        if inspect.isfunction(thing):
            yield from arguments(name, thing)
            continue
        yield name
        if dataclasses.is_dataclass(thing):  # and what its docstring leaves out is not public
            named = re.findall(r"`(\w+)`", thing.__doc__)
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing) if field.name in named)
        if dataclasses.is_dataclass(thing) or name == "Robot":
            for member, value in vars(thing).items():
                if not member.startswith("_") and isinstance(value, property):
                    yield f"{name}.{member}"
                elif not member.startswith("_") and inspect.isfunction(value):
                    yield from arguments(f"{name}.{member}", value)


def options(words, command):
    yield from (f"{words} {flag}" for parameter in command.params for flag in parameter.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from options(f"{words} {name}", inner)


def surface():
    keys = {"rig " + ".".join(path) for kind in MODELS.values() for path in keys_of(kind)}
    return {*python_names(), *options("dmctrl", typer.main.get_command(app)), *keys}


def test_nothing_public_is_lost_or_added_by_accident():
    listed = set(Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8").splitlines())
    assert not listed - surface(), "programs written against a release use these"
    assert not surface() - listed, "to keep these for good, add them to public_api.txt"


def test_a_rig_has_its_public_members():
    rig = dmctrl.load_rig("paper_sim2")
    assert (rig.period, list(rig.actuators), list(rig.sensors)) == (
        0.01,
        ["left", "right"],
        ["left", "middle", "right"],
    )
    assert rig.resolved()["plan"]["steps"] == 300
