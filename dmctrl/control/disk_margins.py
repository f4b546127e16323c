"""A sampled loop's sensitivity function, its peaks, and the disk margins that follow from it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypedDict

import numpy as np

from dmctrl.control.stability import FullLoop
from dmctrl.core.types import Array, Complex
from dmctrl.systems.frequency import Transfer, continuous_poles, refined_grid, resolving_grid

_LOWEST = 1e-3  # of the fundamental's frequency
_ZOOMS, _ZOOM_POINTS = 2, 17
_BALANCING_ROUNDS = 4


class SensitivityPeak(TypedDict):
    peak: float
    frequency_hz: float


class DiskMargin(TypedDict):
    """The loop stays stable under any factor (1 + d) / (1 - d) with a complex |d| < size / 2."""

    size: float
    gain: list[float | None]  # the lowest and highest real factor in that disk; None for no bound
    phase_deg: float  # and its largest turn, either way
    frequency_hz: float


class LoopGain(TypedDict):
    frequency_hz: Array
    by_channel: dict[str, Complex]


class LoopSensitivity:
    """S = (1 + L)^-1, with the loop broken at each actuator's command and at each sensor's reading."""

    def __init__(self, loop: FullLoop) -> None:
        plant, closed = loop.plant, loop.closed()
        self._period_s, self._width = plant.period, len(plant.actuators)
        self.channels = [f"force.{name}" for name in plant.actuators]
        heard = closed.B.shape[1] - self._width
        B, C = closed.B[:, heard:], closed.C
        if loop.exact_model is None:
            self.channels += [f"sensor.{name}" for name in plant.sensors]
            readings = loop.open(1.0).C
            B = np.hstack([B, closed.B[:, :heard]])
            C = np.vstack([C, np.pad(readings, ((0, 0), (0, len(closed.A) - readings.shape[1])))])
        self._transfer = Transfer(closed.A, B, C, np.eye(len(C)))
        nyquist_hz = 0.5 / plant.period
        low_hz = _LOWEST * min(1 / plant.vibration_period_s, nyquist_hz)
        self._grid = resolving_grid(continuous_poles(self._transfer.poles, plant.period), low_hz, nyquist_hz)

    def __call__(self, frequency_hz: Array) -> Complex:
        """Frequencies x channels x channels. The actuators' block and the sensors' block are each an S."""
        return self._transfer(np.exp(2j * np.pi * frequency_hz * self._period_s))

    @cached_property
    def _on_grid(self) -> Complex:
        return self(self._grid)

    def _peak(self, size: Callable[[Complex], Array]) -> tuple[float, float]:
        """The largest `size` of S, and its frequency."""
        grid, sizes = self._grid, size(self._on_grid)
        for _ in range(_ZOOMS):
            at = int(sizes.argmax())
            grid = np.union1d(grid[at], np.linspace(grid[max(at - 1, 0)], grid[: at + 2][-1], _ZOOM_POINTS))
            sizes = size(self(grid))
        return float(sizes.max()), float(grid[sizes.argmax()])

    def _distance(self, place: int, centre: float) -> tuple[float, float]:
        return self._peak(lambda S: np.abs(S[:, place, place] - centre))

    def peaks(self) -> dict[str, SensitivityPeak]:
        """Of one channel at a time, with the other loops closed."""
        peaks = {name: self._distance(place, 0.0) for place, name in enumerate(self.channels)}
        return {name: {"peak": peak, "frequency_hz": hertz} for name, (peak, hertz) in peaks.items()}

    def disk_margins(self) -> dict[str, DiskMargin]:
        """Likewise, and as "actuators" a lower bound for independent errors in all of those at once."""
        width = self._width
        margins = {name: _disk(*self._distance(place, 0.5)) for place, name in enumerate(self.channels)}
        together = self._peak(lambda S: _structured_bound(S[:, :width, :width] - np.eye(width) / 2))
        return margins | {"actuators": _disk(*together)}

    def loop_gain(self) -> LoopGain:
        """L at each actuator, with the other loops closed."""

        def gains(frequency_hz: Array) -> Complex:
            return 1 / self(frequency_hz).diagonal(axis1=1, axis2=2)[:, : self._width] - 1

        with np.errstate(all="ignore"):
            grid = refined_grid(gains, self._grid)
            return {"frequency_hz": grid, "by_channel": dict(zip(self.channels, gains(grid).T, strict=False))}


def _structured_bound(matrices: Complex) -> Array:
    """An upper bound on the structured singular value of each: its norm, after Osborne's diagonal scaling."""
    matrices, size = matrices.copy(), matrices.shape[1]
    for place in np.tile(np.arange(size), _BALANCING_ROUNDS):
        others, least = np.arange(size) != place, 1e-9 * np.abs(matrices[:, place, place]) + 1e-100
        row, column = (np.linalg.norm(both[:, place, others], axis=1) + least for both in (matrices, matrices.mT))
        matrices[:, place] *= np.sqrt(column / row)[:, None]
        matrices[:, :, place] *= np.sqrt(row / column)[:, None]
    return np.linalg.norm(matrices, 2, axis=(1, 2))


def _disk(peak: float, frequency_hz: float) -> DiskMargin:
    """From the peak of |S - 1/2|."""
    size = 1 / peak
    gain = [(2 - size) / (2 + size), (2 + size) / (2 - size)] if size < 2 - 1e-9 else [0.0, None]
    phase_deg = math.degrees(2 * math.atan(size / 2))
    return {"size": size, "gain": list(gain), "phase_deg": phase_deg, "frequency_hz": frequency_hz}
