"""A user's own controller, made safe for the loop."""

import traceback
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from dmctrl.control.controller import Controller, ControllerError, Measurement, Wrapper
from dmctrl.core.types import Array


def where_and_why(error: BaseException) -> str:
    """The error, and the user's line that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    frames = [frame for frame in frames if "-packages" not in frame.filename and frame.filename[:1] != "<"] or frames
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"


class _Nothing(Controller):
    def update(self, measurement: Measurement) -> None:
        pass


class UserController(Wrapper):
    """It gets copies, so that it cannot change what the guards and the log see. Its errors end the run as a fault."""

    def __init__(self, user: Any, actuators: int) -> None:
        super().__init__(user if isinstance(user, Controller) else _Nothing())
        self._user, self._actuators = user, actuators
        self.regulates = bool(getattr(user, "regulates", True))

    def _call(self, method: str, measurement: Measurement) -> Any:
        arrays: list[Any] = [measurement.sensors, measurement.applied, measurement.pending, measurement.true_state]
        copied = Measurement(measurement.index, *map(copy, arrays))
        try:
            return getattr(self._user, method)(copied)
        except (Exception, SystemExit) as error:
            raise ControllerError(f"at sample {measurement.index} it raised {where_and_why(error)}") from error

    def update(self, measurement: Measurement) -> Array | None:
        answer, self.estimate = self._call("update", measurement), self._inner.estimate
        if answer is None:
            return None
        try:
            if np.iscomplexobj(answer):
                raise ControllerError("it returned complex numbers, where forces are real")
            forces = np.array(answer, dtype=float, ndmin=2)
        except (TypeError, ValueError, OverflowError):
            raise ControllerError(f"it returned {type(answer).__name__}, which holds no table of numbers") from None
        if forces.ndim != 2 or forces.shape[1] != self._actuators:
            raise ControllerError(
                f"it returned the shape {np.shape(answer)}, where {self._actuators} forces, or rows of them, are needed"
            )
        return forces

    def observe(self, measurement: Measurement) -> None:
        if hasattr(self._user, "observe"):
            self._call("observe", measurement)
