"""Means over the last half of a run whose length is not known ahead, in constant memory."""

import numpy as np

from dmctrl.core.types import Array

_BLOCKS = 4096


class LastHalf:
    """It keeps sums over blocks, which double in length as the run goes on. So the half is right to a thousandth."""

    def __init__(self, width: int) -> None:
        self._sums, self._length, self._count = np.zeros((_BLOCKS, width)), 1, 0

    def add(self, rows: Array) -> None:
        while self._count + len(rows) > _BLOCKS * self._length:
            self._sums = np.pad(self._sums[::2] + self._sums[1::2], ((0, _BLOCKS // 2), (0, 0)))
            self._length *= 2
        np.add.at(self._sums, (self._count + np.arange(len(rows))) // self._length, rows)
        self._count += len(rows)

    def mean(self) -> Array | None:
        first = self._count // 2 // self._length
        return self._sums[first:].sum(axis=0) / (self._count - first * self._length) if self._count else None
