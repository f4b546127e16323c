"""The last samples of a run."""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array


class Record(NamedTuple):
    """Consecutive samples, one a row."""

    readings: Array  # NaN where the sample was lost
    errors: Array  # from the reference, in the sensors' units. Lost samples are interpolated
    forces: Array  # applied in the period before, less the reference's

    def part(self, start: int | None, stop: int | None) -> "Record":
        return Record(*(values[start:stop] for values in self))


class History:
    """Before sample 0 it holds zeros."""

    def __init__(self, capacity: int, sensors: int, actuators: int) -> None:
        self._capacity = self._row = capacity
        self._lost = 0
        self._buffers = Record(*(np.zeros((2 * capacity, width)) for width in (sensors, sensors, actuators)))

    def append(self, readings: Array | None, expected: Array | float, forces: Array) -> None:
        buffers, row = self._buffers, self._row
        if row == 2 * self._capacity:
            row = self._capacity
            for values in buffers:
                values[:row] = values[row:]
        errors = buffers.errors
        if readings is None:
            buffers.readings[row], errors[row] = np.nan, errors[row - 1]
            self._lost = min(self._lost + 1, self._capacity - 1)
        else:
            buffers.readings[row], errors[row] = readings, readings - expected
            if lost := self._lost:  # a repeated value would be a jump, which looks like much energy
                errors[row - lost - 1 : row + 1] = np.linspace(errors[row - lost - 1], errors[row], lost + 2)
                self._lost = 0
        buffers.forces[row], self._row = forces, row + 1

    def last(self, count: int) -> Record:
        """A view, which later samples overwrite."""
        return self._buffers.part(self._row - count, self._row)
