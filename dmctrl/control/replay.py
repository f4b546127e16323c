"""Open-loop control: stored forces, then zeros."""

import numpy as np
from typing_extensions import Self

from dmctrl.control.controller import LARGEST_WINDOW, Controller, Measurement
from dmctrl.control.registry import ControllerKind
from dmctrl.core.errors import InputError
from dmctrl.core.options import Options
from dmctrl.core.types import Array, Progress
from dmctrl.planning.course import Course
from dmctrl.plant.plant import Plant


class Replay(Controller, ControllerKind):
    feedback, follows_plan = False, True

    def __init__(self, forces: Array) -> None:
        """`forces` is periods x actuators (N)."""
        self._end = len(forces)
        self._forces = np.pad(forces, ((0, LARGEST_WINDOW), (0, 0)))

    @classmethod
    def designed(cls, plant: Plant, options: Options, course: Course | None, progress: Progress) -> Self:
        if course is None:
            raise InputError(
                "replay needs a plan. Make one with 'dmctrl plan RIG -o plan.npz', and pass --plan plan.npz."
            )
        return cls(course.forces)

    def opening(self) -> Array:
        return self._forces

    def update(self, measurement: Measurement) -> Array:
        return self._forces[min(measurement.index + len(measurement.pending), self._end) :]


class NoControl(Replay):
    """The run only records."""

    follows_plan = False

    @classmethod
    def designed(cls, plant: Plant, options: Options, course: Course | None, progress: Progress) -> Self:
        return cls(np.zeros((0, len(plant.actuators))))
