"""Features from a user's own code. A rig file names them, and never the code."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from dmctrl.channels.options import Actuator, Sensor
from dmctrl.channels.transducer import Transducer
from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.errors import InputError, quoted
from dmctrl.core.options import Options
from dmctrl.models.matrix_model import MatrixModel
from dmctrl.models.registry import MODELS
from dmctrl.rigfile.schema import Control
from dmctrl.runtime.device import DEVICES, Device

_QUANTITIES = {"actuator": ("force", "moment"), "sensor": ("displacement", "velocity", "acceleration", "strain")}


def register(name: str, kind: type) -> None:
    """Add a subclass of `MatrixModel`, `Transducer`, `ControlLaw` or `Device` to this process, under a lower-case name.

    The name then serves as `model.type`, as a channel's `kind`, as `control.type`, or as a port. For commands, sweeps
    and the ROS 2 node, an installed package lists its classes as entry points of the group "dmctrl".
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]*", str(name)) or name == "sim" or re.fullmatch(r"com\d+", name):
        raise InputError(
            f"{quoted(name)} cannot be registered. Give lower-case letters, digits and '_', and no port's name."
        )
    if not (isinstance(kind, type) and issubclass(kind, MatrixModel | Transducer | ControlLaw | Device)):
        raise InputError(
            f"'{name}' is {quoted(kind)}. Give a subclass of MatrixModel, Transducer, ControlLaw or Device."
        )
    if missing := getattr(kind, "__abstractmethods__", ()):
        raise InputError(f"{kind.__qualname__} has no method {', '.join(sorted(missing))}. Add that.")
    if issubclass(kind, MatrixModel):
        MODELS.add(name, kind)
    elif issubclass(kind, Device):
        DEVICES.add(name, kind)
    elif issubclass(kind, ControlLaw):
        rivals = {f"'{other}'": CONTROLLERS[other].Options for other in CONTROLLERS if other != name}
        _check_keys(kind, {"the rig file": Control, **rivals})  # any law may be chosen for one file
        CONTROLLERS.add(name, kind)
    elif getattr(kind, "quantity", None) in _QUANTITIES.get(getattr(kind, "role", ""), ()) and hasattr(kind, "unit"):
        section = Actuator if kind.role == "actuator" else Sensor
        _check_keys(kind, {"the rig file": section})
        section.transducers.add(name, kind)
    else:
        raise InputError(f"{kind.__qualname__} needs a 'unit', and a 'role' with its 'quantity': {_QUANTITIES}.")


def _check_keys(kind: Any, owners: Mapping[str, type[Options]]) -> None:
    for owner, options in owners.items():
        for key in kind.Options.model_fields.keys() & options.model_fields.keys():
            if repr(kind.Options.model_fields[key]) != repr(options.model_fields[key]):
                raise InputError(f"{kind.__qualname__}: {owner} gives the key '{key}' another meaning. Rename it.")


@cache
def register_installed() -> None:
    for entry in entry_points(group="dmctrl"):
        try:
            register(entry.name, entry.load())
        except Exception as error:
            raise InputError(f"the installed extension {entry.value} failed: {error}. Fix or uninstall it.") from error
