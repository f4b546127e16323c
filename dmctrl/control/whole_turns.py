"""Angles that wrap. A pendulum at -3.05 rad is as near to upright as one at 3.23."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Controller, Measurement, Wrapper
from dmctrl.control.headroom import check_headroom, headroom
from dmctrl.core.types import Array
from dmctrl.models.records import Turn
from dmctrl.plant.plant import Plant

_OTHER_WAY = 0.6  # turns. It is over a half, so that noise does not choose the way up from hanging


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


class WholeTurns(Wrapper):
    """It moves a controller's reference by the whole turns that the first readings are off it."""

    def __init__(self, controller: Controller, turns: Turns) -> None:
        super().__init__(controller)
        self._turns = turns
        self._multiples: list[Turn] | None = None

    def _wrapped(self, measurement: Measurement) -> Measurement:
        if measurement.sensors is None:
            return measurement
        if self._multiples is None:
            self._multiples = self._turns.towards(measurement.sensors - self._inner.expected(measurement.index))
        for _, readings, state in self._multiples:
            true_state = None if measurement.true_state is None else measurement.true_state - state
            measurement = replace(measurement, sensors=measurement.sensors - readings, true_state=true_state)
        return measurement

    def update(self, measurement: Measurement) -> Array | None:
        return super().update(self._wrapped(measurement))

    def observe(self, measurement: Measurement) -> None:
        super().observe(self._wrapped(measurement))

    def expected(self, index: int) -> Array | float:
        return super().expected(index) + sum(turn.readings for turn in self._multiples or ())


def wrapping(controller: Controller, compensator: Compensator, planned: int) -> Controller:
    """To the result a whole turn is no error. It follows a plan for `planned` periods, with room in each sensor."""
    plant, is_sensed = compensator.law.plant, not compensator.reads_true_state
    if not plant.sensors:
        return controller
    if is_sensed:
        check_headroom(plant, compensator.expected(sys.maxsize)[None], "where the rig is held")
    if not plant.model.has_large_motion:
        return controller
    references = np.array([compensator.expected(index) for index in range(planned + 1)])
    if is_sensed:
        check_headroom(plant, references, "along the plan")
    return WholeTurns(controller, Turns(plant.turns, *headroom(plant, references))) if plant.turns else controller


def turns_between(plant: Plant, state: Array, references: Array) -> Array:
    """The change in the plant's state by the whole turns that `state` is off the first of `references`."""
    if not plant.turns:
        return 0 * state
    readings = references @ plant.system.sensor_map.T
    turns = Turns(plant.turns, *headroom(plant, readings)).towards(plant.readings(state) - readings[0])
    return sum((turn.state for turn in turns), 0 * state)
