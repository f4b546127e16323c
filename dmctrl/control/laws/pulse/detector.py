"""Whether a rig has been struck and still vibrates, from its readings alone.

At rest, in a drift and in free fall each reading is a parabola in time. An alpha-beta-gamma filter follows that
parabola, with the gains of a least-squares fit to the last samples. An impact is a departure from it.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array

_STRUCK, _QUIET = 6.0, 5.0  # standard deviations of the residual's noise
_HYSTERESIS = 0.5  # of the threshold, below which the rig is quiet
_EXACT_FIT = 3  # so many samples lie on a parabola, whatever they are
_ADVANCE = np.array([[1.0, 1, 1], [0, 1, 2], [0, 0, 1]])  # its coefficients, by one period


class DetectorSettings(NamedTuple):
    thresholds: Array  # in each sensor's unit
    noise: Array  # rms
    window: int  # the samples in the fit
    settling: int  # the first so many samples show the sensors' own filters starting up

    def levels(self, samples: int) -> tuple[Array, Array]:
        """The residuals that mean an impact and that mean quiet, after a fit to so many samples."""
        noise = self.noise / np.sqrt(1 - _gains(samples)[0])
        return np.maximum(self.thresholds, _STRUCK * noise), np.maximum(_HYSTERESIS * self.thresholds, _QUIET * noise)


def _gains(n: int) -> Array:
    """Of the expanding-memory polynomial filter of degree 2, for the sample that follows `n` others."""
    return np.array([[9 * n * n + 9 * n + 6], [36 * n + 18], [30]]) / ((n + 1) * (n + 2) * (n + 3))


class ImpactDetector:
    def __init__(self, settings: DetectorSettings) -> None:
        self._settings, self._parabolas = settings, np.zeros((3, len(settings.noise)))
        self._samples, self._quiet_samples, self._is_suspect = -settings.settling, 0, False
        self._gains, (self._struck, self._quiet) = _gains(0), settings.levels(_EXACT_FIT)
        self.is_vibrating = False

    def add(self, readings: Array | None) -> None:
        """For every sample in turn. A lost one is None."""
        self._parabolas = _ADVANCE.dot(self._parabolas)
        if readings is None:
            self._samples *= not 0 < self._samples < _EXACT_FIT  # a gap would spoil the first parabola
            return
        residuals = readings - self._parabolas[0]
        if self._samples >= _EXACT_FIT:
            self._judge(np.abs(residuals))
        if self._samples >= 0 and not self._is_suspect:
            self._parabolas += self._gains * residuals
        if self._samples < self._settings.window:
            self._samples += 1
            self._gains = _gains(max(self._samples, 0))
            self._struck, self._quiet = self._settings.levels(max(self._samples, _EXACT_FIT))

    def _judge(self, residuals: Array) -> None:
        if self.is_vibrating:
            self._quiet_samples = 0 if (residuals > self._quiet).any() else self._quiet_samples + 1
            self.is_vibrating = self._quiet_samples < self._settings.window
        elif (residuals > self._struck).any():  # one such sample may be a glitch, so it stays out of the fit
            self.is_vibrating, self._is_suspect, self._quiet_samples = self._is_suspect, not self._is_suspect, 0
        else:
            self._is_suspect = False
