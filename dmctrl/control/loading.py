"""Finding and making a user's own controller. A rig file never names one, so opening a rig runs no code."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from dmctrl.control.user_controller import UserController, where_and_why
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.rigfile.rig import Rig


def is_own(controller: object) -> bool:
    return controller is not None and (not isinstance(controller, str) or ":" in controller)


def own_controller(rig: Rig, given: Any) -> tuple[str, UserController]:
    """From "module:Class", a class or an instance; with its name for the log."""
    found = _imported(given) if isinstance(given, str) else given
    kind = found if isinstance(found, type) else type(found)
    name = f"{kind.__module__}:{kind.__qualname__}"
    if not callable(getattr(found, "update", None)):
        raise InputError(f"the controller {name} has no method update(self, measurement). Add it.")
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, which a controller needs. Add an actuator.")
    if isinstance(found, type):
        try:
            found = found(rig=rig) if "rig" in inspect.signature(found).parameters else found()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the controller {name} could not be made: {where_and_why(error)}. Its __init__ may take 'rig', and "
                "needs a default for any other argument."
            ) from error
    return name, UserController(found, len(rig.actuators))


def _imported(text: str) -> Any:
    if not (match := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+)", text.strip())) or match[1].endswith(".py"):
        raise InputError(f"the controller {quoted(text)} is not module:Class. For Pid in pid.py here, write pid:Pid.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # last, so that a user's file shadows no library
    try:
        module = importlib.import_module(match[1])
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{match[1]}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module '{match[1]}'. Run from its folder, or set PYTHONPATH.") from None
        raise InputError(f"importing '{match[1]}' raised {where_and_why(error)}. Mend that file.") from error
    if not isinstance(found := getattr(module, match[2], None), type):
        classes = [name for name, each in vars(module).items() if isinstance(each, type)]
        origin = getattr(module, "__file__", match[1])
        raise InputError(f"{origin} has no class '{match[2]}'. {did_you_mean(match[2], classes)}")
    return found
