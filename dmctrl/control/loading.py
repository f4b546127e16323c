"""Finding and making a user's own controller. A rig file never names one, so opening a rig runs no code."""

import importlib
import inspect
import math
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from dmctrl.control.user_controller import where_and_why
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem


def is_user(controller: object) -> bool:
    return controller is not None and (not isinstance(controller, str) or ":" in controller)


def user_controller(named: Any, rig: object) -> tuple[str, Any]:
    """An instance from "module:Class", a class or an instance; with its name for the log."""
    user = _imported(named) if isinstance(named, str) else named
    kind = user if isinstance(user, type) else type(user)
    name = f"{kind.__module__}:{kind.__qualname__}"
    if not callable(getattr(user, "update", None)):
        raise InputError(f"the controller {name} has no method update(self, measurement). Add it.")
    if not isinstance(user, type):
        return name, user
    try:
        return name, user(rig=rig) if "rig" in inspect.signature(user).parameters else user()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the controller {name} could not be made: {where_and_why(error)}. Its __init__ may take 'rig', and "
            "needs a default for any other argument."
        ) from error


def user_linearization(user: Any, plant: Plant) -> LinearSystem | None:
    """What its `linearize` returns, if it has one: anything with A, B, C and D, from the readings to the forces."""
    if not hasattr(user, "linearize"):
        return None
    name, sensors, actuators = f"{type(user).__qualname__}.linearize", len(plant.sensors), len(plant.actuators)
    try:
        if (system := user.linearize()) is None:
            return None
        size, period = np.size(system.A) and len(np.atleast_2d(system.A)), getattr(system, "dt", None)
        shapes = {"A": (size, size), "B": (size, sensors), "C": (actuators, size), "D": (actuators, sensors)}
        matrices = {key: np.array(getattr(system, key), float, ndmin=2) for key in shapes}
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} failed: {where_and_why(error)}. It must return a dmctrl.LinearSystem.") from error
    for key, matrix in matrices.items():
        if (matrix.shape != shapes[key] and (matrix.size or math.prod(shapes[key]))) or not np.isfinite(matrix).all():
            raise InputError(f"{name} gave {key} the shape {matrix.shape}. It must be finite, and {shapes[key]}.")
    period = getattr(system, "period", None) or period
    if period is not None and period is not True and not math.isclose(period, plant.period):
        raise InputError(f"{name} gave a period of {period:g} s. Sample it at the rig's, {plant.period:g} s.")
    return LinearSystem(*(matrix.reshape(shapes[key]) for key, matrix in matrices.items()))  # type: ignore[arg-type]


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
        raise InputError(f"importing '{match[1]}' raised {where_and_why(error)}. Fix that file.") from error
    if not isinstance(kind := getattr(module, match[2], None), type):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        origin = getattr(module, "__file__", match[1])
        raise InputError(f"{origin} has no class '{match[2]}'. {did_you_mean(match[2], classes)}")
    return kind
