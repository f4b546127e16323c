"""Angles that wrap. A pendulum at -3.05 rad is as near to upright as one at 3.23."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dmctrl.control.controller import Controller, Measurement
from dmctrl.core.types import Array

_OTHER_WAY = 0.6  # turns. It is over a half, so that noise does not choose the way up from hanging


class Turn(NamedTuple):
    """A whole turn of one angle, which leaves the plant as it was."""

    sensor: int  # that reads this angle
    readings: Array  # what it adds to every sensor's
    state: Array  # and to the plant's state


class Turns(NamedTuple):
    """Those by which a reference may be moved."""

    turns: Sequence[Turn]
    least: Array  # that may be added to each sensor's reference, for it to stay within the sensor's range
    most: Array

    def towards(self, error: Array) -> list[Turn]:
        """Whole multiples that bring the reference nearest to readings that are off it by `error`."""
        multiples = []
        for sensor, readings, state in self.turns:
            share = error[sensor] / readings[sensor]
            count = math.copysign(math.floor(abs(share) + 1 - _OTHER_WAY), share)
            if count and np.all((self.least <= count * readings) & (count * readings <= self.most)):
                multiples.append(Turn(sensor, count * readings, count * state))
        return multiples


class WholeTurns(Controller):
    """It moves a controller's reference by the whole turns that the first readings are off it."""

    def __init__(self, controller: Controller, turns: Turns) -> None:
        self._controller, self._turns = controller, turns
        self._multiples: list[Turn] | None = None

    def _wrapped(self, measurement: Measurement) -> Measurement:
        if measurement.sensors is None:
            return measurement
        if self._multiples is None:
            self._multiples = self._turns.towards(measurement.sensors - self._controller.expected(measurement.index))
        for _, readings, state in self._multiples:
            true_state = None if measurement.true_state is None else measurement.true_state - state
            measurement = replace(measurement, sensors=measurement.sensors - readings, true_state=true_state)
        return measurement

    def update(self, measurement: Measurement) -> Array | None:
        forces = self._controller.update(self._wrapped(measurement))
        self.estimate = self._controller.estimate
        return forces

    def observe(self, measurement: Measurement) -> None:
        self._controller.observe(self._wrapped(measurement))

    def opening(self) -> Array | None:
        return self._controller.opening()

    def expected(self, index: int) -> Array | float:
        return self._controller.expected(index) + sum(turn.readings for turn in self._multiples or ())

    def feedforward(self, first: int, count: int) -> Array | None:
        return self._controller.feedforward(first, count)

    def adopt(self, law: Any) -> None:
        self._controller.adopt(law)
