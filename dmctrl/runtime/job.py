"""What a run is to do, checked before any port is opened."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Controller
from dmctrl.planning.course import Course
from dmctrl.plant.plant import Plant
from dmctrl.runtime.on_board import OnBoard


class Job(NamedTuple):
    plant: Plant
    name: str  # the controller's
    controller: Controller
    ticks: int | None
    watchdog: int  # samples
    is_triggered: bool
    meta: dict[str, Any]  # the rig's, for the log
    course: Course | None = None
    cautions: Sequence[str] = ()
    allow_unstable: bool = False
    compensator: Compensator | None = None  # within `controller`, if that is designed from a plant
    twin: Callable[[], Controller] | None = None  # another controller that has seen no sample, if there can be one
    redesign: "Callable[[int], Job] | None" = None  # the same job for another delay
    on_board: OnBoard | None = None  # if the device is to close the loop
