"""A test signal for identification, which backs off before a sensor leaves its range."""

import numpy as np

from dmctrl.control.controller import Controller, Measurement
from dmctrl.core.types import Array

_AHEAD = 16  # periods in an answer
_FIRST_LEVEL = 1e-3
# As fractions of a sensor's ceiling: the level may rise below the first, and is zero from the second on.
_CALM, _ALARM = 0.4, 0.7


def multisine(count: int, band: tuple[float, float], width: int, seed: int = 0) -> Array:
    """`count` periods x `width` independent signals of peak 1, with equal power over `band` (cycles a period)."""
    frequencies = np.fft.rfftfreq(count)[:, None]
    inside = (frequencies >= band[0]) & (frequencies <= band[1])
    spectrum = inside * np.exp(2j * np.pi * np.random.default_rng(seed).random((len(frequencies), width)))
    for _ in range(30):  # clipping, and restoring the spectrum's sizes, lowers the peak
        signal = np.fft.irfft(spectrum, count, axis=0)
        bound = 1.3 * signal.std(axis=0)
        spectrum = inside * np.exp(1j * np.angle(np.fft.rfft(np.clip(signal, -bound, bound), axis=0)))
    signal = np.fft.irfft(spectrum, count, axis=0)
    return signal / np.abs(signal).max(axis=0)


def chirp(count: int, band: tuple[float, float], width: int) -> Array:
    """Up the band and down again on a logarithmic scale. The actuators take turns, so that they can be told apart."""
    sweep = band[0] * (band[1] / band[0]) ** (1 - np.abs(np.linspace(-1, 1, count // width)))
    fade = np.minimum(1, np.minimum(np.arange(len(sweep)), np.arange(len(sweep))[::-1]) * band[0])
    return np.kron(np.eye(width), (fade * np.sin(2 * np.pi * np.cumsum(sweep)))[:, None])


class Excite(Controller):
    """It repeats `forces`, at a level that starts low and at most doubles in a `cycle` of the fundamental (periods)."""

    regulates = False

    def __init__(self, forces: Array, ceilings: Array, cycle: float) -> None:
        """`ceilings` are the readings that must not be reached."""
        self._forces, self._ceilings, self._cycle = forces, ceilings, cycle
        self._level, self._peak = _FIRST_LEVEL, 0.0

    def observe(self, measurement: Measurement) -> None:
        self._peak *= 1 - 0.1 / self._cycle
        if measurement.sensors is not None:
            self._peak = max(self._peak, float((np.abs(measurement.sensors) / self._ceilings).max(initial=0)))
        allowed = min(max((_ALARM - self._peak) / (_ALARM - _CALM), 0.0), 1.0)
        # The nearer the alarm, the more slowly it rises: a resonance takes cycles to show what a level does.
        rise = 2 ** ((1 if self._peak < _CALM / 4 else 0.2) / self._cycle)
        self._level = min(max(self._level, _FIRST_LEVEL) * rise, allowed, self._level if self._peak > _CALM else 1.0)

    def update(self, measurement: Measurement) -> Array:
        self.observe(measurement)
        first = measurement.index + len(measurement.pending)
        return self._level * self._forces.take(range(first, first + _AHEAD), axis=0, mode="wrap")
