"""Columns of numbers against time, as a chart takes them."""

import base64
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.core.types import Array, Indices

_SEGMENTS, _SHORTEST_SEGMENT, _LONGEST_SEGMENT = 4, 512, 8192  # of a spectrum; the last two in samples
_LARGEST = 1e38  # that single precision holds


class Packed(TypedDict):
    """Little-endian numbers in base 64: doubles, and a row of singles for each."""

    t: str
    values: str
    width: int


def singles(values: ArrayLike) -> str:
    return base64.b64encode(np.clip(values, -_LARGEST, _LARGEST).astype("<f4").tobytes()).decode()


def packed(t: Array, rows: Array) -> Packed:
    return Packed(t=base64.b64encode(t.astype("<f8").tobytes()).decode(), values=singles(rows), width=rows.shape[1])


def spread(count: int, most: int) -> Indices:
    """At most so many of `count` places, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.intp))


def thinned(t: Array, values: Array, bins: int) -> tuple[Array, Array]:
    """A long curve's lowest and highest value in each of so many bins, so that no peak is lost. Or of each column."""
    if len(t) <= 2 * bins:
        return t, values
    starts = np.linspace(0, len(t), bins, endpoint=False).astype(int)
    extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return np.repeat(t[starts], 2), np.stack(extremes, axis=1).reshape(-1, *values.shape[1:])


def spectrum(t: Array, values: Array, period_s: float) -> tuple[Array, Array]:
    """Welch's amplitude spectral density (unit / sqrt(Hz)), at frequencies above zero."""
    from scipy.signal import welch  # slow to load

    known = np.isfinite(values)
    if known.sum() < 2:
        return np.zeros(0), np.zeros(0)
    even = np.interp(np.arange(t[0], t[-1] + period_s / 2, period_s), t[known], values[known])  # bridges lost samples
    length = min(len(even), max(len(even) // _SEGMENTS, _SHORTEST_SEGMENT), _LONGEST_SEGMENT)
    hertz, density = welch(even, 1 / period_s, nperseg=length)
    return hertz[1:], np.sqrt(density[1:])


def spectra(t: Array, columns: Array, period_s: float) -> Packed:
    """Of each column. One that is not known has none."""
    by_column = [spectrum(t, column, period_s) for column in columns.T]
    hertz = max((hertz for hertz, _ in by_column), key=len, default=np.zeros(0))
    rows = [density if len(density) else np.nan * hertz for _, density in by_column]
    return packed(hertz, np.reshape(rows, (len(rows), len(hertz))).T)


class Stream:
    """The newest rows, each of which starts with its time."""

    def __init__(self, width: int, kept: int) -> None:
        self._rows, self._kept, self._count = np.empty((2 * kept, 1 + width)), kept, 0

    def add(self, t: ArrayLike, values: ArrayLike) -> None:
        rows = np.column_stack([np.atleast_1d(t), np.atleast_2d(values)])[-self._kept :]
        if self._count + len(rows) > len(self._rows):
            self._rows[: self._kept], self._count = self._rows[self._count - self._kept : self._count], self._kept
        self._rows[self._count : self._count + len(rows)] = rows
        self._count += len(rows)

    def after(self, t: float) -> tuple[Array, Array]:
        rows = self._rows[: self._count]
        rows = rows[np.searchsorted(rows[:, 0], t, "right") :]
        return rows[:, 0], rows[:, 1:]
