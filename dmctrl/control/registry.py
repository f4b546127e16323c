"""The built-in controllers. A new one is a row here, and its name in the schema."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmctrl.control.controller import Controller
from dmctrl.control.excitation import excitation
from dmctrl.control.laws.mpc.law import design_mpc
from dmctrl.control.laws.passive.law import design_passive
from dmctrl.control.replay import Replay
from dmctrl.control.stability import Design
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.types import Progress, no_progress
from dmctrl.planning.course import Course
from dmctrl.rigfile import controller_keys
from dmctrl.rigfile.rig import Rig


class Kind(NamedTuple):
    make: Callable[[Rig, Course | None, Progress], Controller | Design]
    is_designed: bool = False  # it makes a Design, and so gets the stability check
    follows_plan: bool = False


def _replay(rig: Rig, course: Course | None, progress: Progress) -> Replay:
    if course is None:
        raise InputError("replay needs a plan. Make one with 'dmctrl plan RIG -o plan.npz', and pass --plan plan.npz.")
    return Replay(course.forces)


CONTROLLERS = {
    "none": Kind(lambda rig, *_: Replay(np.zeros((0, len(rig.actuators))))),
    "replay": Kind(_replay, follows_plan=True),
    "mpc": Kind(design_mpc, is_designed=True, follows_plan=True),
    "damping": Kind(lambda rig, *_: design_passive(rig, "damping"), is_designed=True),
    "shaping": Kind(lambda rig, *_: design_passive(rig, "shaping"), is_designed=True),
    "excite": Kind(lambda rig, *_: excitation(rig)),
}
DESIGNED = [name for name, kind in CONTROLLERS.items() if kind.is_designed]
FOLLOWING = [name for name, kind in CONTROLLERS.items() if kind.follows_plan]


def controller_name(rig: Rig, asked: str | None, has_plan: bool) -> str:
    if asked is not None:
        if asked.lower() not in CONTROLLERS:
            hint = did_you_mean(asked, [*CONTROLLERS, "module:Class"])
            raise InputError(f"unknown controller {quoted(asked)}. {hint}")
        return asked.lower()
    control = rig.file.control
    name = control.type or ("replay" if has_plan else "mpc" if rig.actuators and rig.sensors else "none")
    if control.type or name == "mpc":
        controller_keys.refuse(controller_keys.ignored_keys(control, name), name, rig.source)
    return name


def design_feedback(rig: Rig, name: str, progress: Progress = no_progress) -> Design:
    """One of `DESIGNED`, with no plan to follow."""
    made = CONTROLLERS[name].make(rig, None, progress)
    assert isinstance(made, Design)
    return made
