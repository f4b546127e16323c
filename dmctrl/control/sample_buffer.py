"""The newest rows of a stream, as one array."""

import numpy as np

from dmctrl.core.types import Array


class SampleBuffer:
    def __init__(self, capacity: int, width: int) -> None:
        self._rows, self._capacity = np.zeros((2 * capacity, width)), capacity
        self._end, self.count = capacity, 0

    def next_row(self) -> Array:
        """To be filled in."""
        if self._end == len(self._rows):
            self._rows[: self._capacity], self._end = self._rows[self._capacity :], self._capacity
        self._end, self.count = self._end + 1, self.count + 1
        return self._rows[self._end - 1]

    def last(self, count: int) -> Array:
        return self._rows[self._end - count : self._end]
