"""A design in fixed point, and what dm_fixed.c computes from it, to the bit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.control.on_board.capacity import Needs

FRACTION, LARGEST_ROW, LONGEST_SHIFT = 12, 61439, 30  # as in dm_fixed.h
_HEADER_BYTES, _WIDEST = 4, 255
_OPERATIONS_PER_ROW = 5  # beyond its products


def fixed_needs(states: int, actuators: int, sensors: int) -> Needs:
    rows, width = states + actuators, states + sensors + actuators + 1
    size = _HEADER_BYTES + 2 * rows * (width + 1)
    return Needs(size, -size % 4 + 4 * states + 2 * width, (rows + 1) * (width + _OPERATIONS_PER_ROW))


class FixedDesign(NamedTuple):
    """Its inputs are the readings, the outputs of the period that begins, and FULL_SCALE."""

    states: int
    actuators: int
    sensors: int
    rows: NDArray[np.int16]  # of dm_fixed.h

    @property
    def needs(self) -> Needs:
        return fixed_needs(self.states, self.actuators, self.sensors)

    def packed(self) -> bytes:
        return bytes([self.states, self.actuators, self.sensors, 0]) + self.rows.astype("<i2").tobytes()

    @staticmethod
    def unpacked(data: bytes) -> "FixedDesign | None":
        if len(data) < _HEADER_BYTES or data[3] or sum(data[:3]) + 1 > _WIDEST:
            return None
        states, actuators, sensors = data[:3]
        if len(data) != fixed_needs(states, actuators, sensors).design_bytes:
            return None
        rows = np.frombuffer(data[_HEADER_BYTES:], "<i2").reshape(states + actuators, sum(data[:3]) + 2)
        sums, shifts = np.abs(rows[:, :-1].astype(int)).sum(axis=1), rows[:, -1]
        is_valid = ((sums <= LARGEST_ROW) & (shifts >= 0) & (shifts <= LONGEST_SHIFT)).all()
        return FixedDesign(states, actuators, sensors, rows) if is_valid else None

    def start(self) -> "FixedKernel":
        return FixedKernel(self)


class FixedKernel:
    def __init__(self, design: FixedDesign) -> None:
        self._rows, self._shifts = design.rows[:, :-1].astype(np.int64), design.rows[:, -1].astype(np.int64)
        self._states = np.full(design.states, 1 << FRACTION - 1)

    def step(self, readings: Sequence[int], outputs: Sequence[int]) -> list[int] | None:
        """The codes that are wanted in the next period, or None if a state overflows."""
        count = len(self._states)
        values = self._rows @ [*self._states >> FRACTION, *readings, *outputs, FULL_SCALE] >> self._shifts
        self._states += values[:count]
        if (self._states >> FRACTION != (self._states >> FRACTION).astype(np.int16)).any():
            return None
        return values[count:].clip(-FULL_SCALE, FULL_SCALE).tolist()
