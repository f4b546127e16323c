"""A vibration's energy from the sensors' spectrum alone. No sign, phase or exact frequency enters it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from dmctrl.channels.calibration import CalibratedSensor
from dmctrl.core.types import Array
from dmctrl.runtime.monitor.history import Record
from dmctrl.runtime.monitor.modal_table import ModalTable

CYCLES = 2  # of the fundamental, in its window
_ABOVE_NOISE = 6.0  # a bin counts by what it has over this many times the noise's share
_SIGNAL = 4.0  # and so many times that again is no chance
_SMALL, _NOISES = 0.01, 5  # an amplitude under this share of the range, or this many times the noise, is rest
_LINE_BINS = 3
_MOST_CLIPPED = 0.85  # of the samples


class EnergyMeter:
    def __init__(self, table: ModalTable, sensors: Sequence[CalibratedSensor]) -> None:
        self.length = length = CYCLES * table.cycle
        self._ranges = np.array([sensor.range for sensor in sensors])
        self._ends = np.array([sensor.clips_at for sensor in sensors])
        # The sine window's square sums to nothing over the beats of harmonic modes.
        self._window = np.sin(np.pi * (np.arange(length) + 0.5) / length)[:, None]
        self._mean = self._window[:, 0] ** 2 / (length / 2)
        self._unseen = np.cumsum(self._mean)[:, None]
        turns = 2 * np.pi * np.fft.rfftfreq(length)
        self._weights = table.weight(turns) * 8 / length**2
        self._drives, self._decays = table.drive(turns), table.decay(turns)
        self.noise = noise = float(np.linalg.norm([sensor.noise / sensor.range for sensor in sensors]))
        self._noise = _ABOVE_NOISE * noise**2 * length / 2
        rest_amplitude = max(_SMALL, _NOISES * noise)
        self.rest_energy = float(table.weight(table.turns[:1])[0]) * rest_amplitude**2

    def spectrum(self, record: Record) -> Array:
        """The energy in each bin."""
        errors = record.errors / self._ranges
        tapered = (errors - self._mean @ errors) * self._window * self._unclipping(record.readings)
        power = (np.abs(np.fft.rfft(tapered, axis=0)) ** 2).sum(axis=1)
        return self._weights * np.maximum(power - self._noise, 0)

    def is_above_noise(self, spectrum: Array) -> bool:
        return bool((spectrum > _SIGNAL * self._noise * self._weights).any())

    def _unclipping(self, readings: Array) -> Array | float:
        """A sine that is at the range for a share p of the time has the amplitude range / cos(pi p / 2)."""
        sizes = np.abs(readings) / self._ends
        if not (sizes > 0.5).any():
            return 1.0
        at_an_end = (readings == np.nanmax(readings, axis=0)) | (readings == np.nanmin(readings, axis=0))
        counts = (at_an_end & (sizes > 0.5)).sum(axis=0) - 2
        angles = np.pi / 2 * (1 - np.clip(counts / len(readings), 0, _MOST_CLIPPED))
        return 1 / np.sqrt((2 * angles - np.sin(2 * angles)) / np.pi + (2 - 4 * angles / np.pi) * np.sin(angles) ** 2)

    def _lines(self, spectrum: Array) -> Array:
        """The square root of the energy about each bin."""
        return np.sqrt(ndimage.convolve1d(spectrum, np.ones(_LINE_BINS), mode="constant"))

    def safe_force(self, spectrum: Array, headroom: float, periods: float) -> Array:
        """For each actuator: a square wave this large, at the worst frequency, adds `headroom` in so many periods."""
        lines = self._lines(spectrum)
        kept = -np.expm1(-self._decays * periods) / self._decays  # what damping leaves of the pushes
        allowed = (np.sqrt(lines**2 + max(headroom, 0.0)) - lines) / (2 / np.pi * kept * self._drives.shape[1])
        return (allowed[:, None] / (self._drives + 1e-300)).min(axis=0)

    def unseen(self, spectrum: Array, forces: Array) -> float:
        """The most that a window's `forces` have added beyond what its `spectrum` shows, which lags by half of it."""
        reach = (self._drives * np.abs(np.fft.rfft(forces * self._unseen, axis=0))).sum(axis=1)
        return float(reach @ (2 * self._lines(spectrum) + reach) / _LINE_BINS)

    def unexplained(self, before: Array, after: Array, forces: Array) -> float:
        """The energy that has come in one window's time, beyond all that the `forces` of two windows can have done."""
        pushes = np.abs(np.fft.rfft(forces.reshape(2, self.length, -1), axis=1)).sum(axis=0)
        reach = self._lines((self._drives * pushes).sum(axis=1) ** 2)
        return float((np.maximum(self._lines(after) - self._lines(before) - reach, 0) ** 2).sum() / _LINE_BINS)
