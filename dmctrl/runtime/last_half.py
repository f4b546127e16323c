"""Means over the last half of a run whose length is not known ahead, in constant memory."""

import numpy as np

from dmctrl.core.types import Array

_MOST_BLOCKS = 4096


class LastHalf:
    """It keeps sums over blocks, which double in length as the run goes on. So the half is right to a thousandth."""

    def __init__(self) -> None:
        self._sums: list[Array] = []  # the sum over each `_stride` rows
        self._rest: Array = np.zeros((0, 0))
        self._stride = 1

    def add(self, rows: Array) -> None:
        rows = np.vstack([self._rest, rows]) if len(self._rest) else rows
        whole = len(rows) // self._stride
        self._sums.extend(rows[: whole * self._stride].reshape(whole, self._stride, rows.shape[1]).sum(axis=1))
        self._rest = rows[whole * self._stride :]
        if len(self._sums) > _MOST_BLOCKS:
            odd = len(self._sums) % 2  # the first, which no last half reaches
            sums = np.array([0 * self._sums[0]] * odd + self._sums)
            self._sums, self._stride = list(sums[::2] + sums[1::2]), 2 * self._stride

    def mean(self) -> Array | None:
        if not (sums := self._sums[len(self._sums) // 2 :]):
            return None
        return (np.sum(sums, axis=0) + self._rest.sum(axis=0)) / (len(sums) * self._stride + len(self._rest))
