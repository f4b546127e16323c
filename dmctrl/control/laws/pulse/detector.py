"""Whether a rig has been struck and still vibrates, from its readings alone.

At rest, in a drift and in free fall each reading is a parabola in time. Recursive least squares with a fading memory
follows that parabola, and an impact is a departure from it.
"""

import math
from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array

_STRUCK, _QUIET = 6.0, 5.0  # standard deviations of the residual's noise
_HYSTERESIS = 0.5  # of the threshold, below which the rig is quiet
_UNKNOWN, _KNOWN = 1e10, 100.0  # a prediction's variance over the noise's: at first, and once it can be judged by
_ADVANCE = np.array([[1.0, 1, 1], [0, 1, 2], [0, 0, 1]])  # a parabola's coefficients, by one period


class DetectorSettings(NamedTuple):
    thresholds: Array  # in each sensor's unit
    noise: Array  # rms
    window: int  # the samples that the fit remembers, and that show the rig to be quiet
    settling: int  # the first so many samples show the sensors' own filters starting up

    def struck(self, spread: float = 1.0) -> Array:
        """The residuals that mean an impact, where theirs is `spread` times a reading's noise."""
        return np.maximum(self.thresholds, _STRUCK * spread * self.noise)

    def quiet(self, spread: float) -> Array:
        return np.maximum(_HYSTERESIS * self.thresholds, _QUIET * spread * self.noise)


class ImpactDetector:
    def __init__(self, settings: DetectorSettings) -> None:
        self._settings, self._forgetting = settings, 1 - len(_ADVANCE) / settings.window
        self._parabolas, self._covariance = np.zeros((3, len(settings.noise))), _UNKNOWN * np.eye(3)
        self._samples, self._quiet_samples, self._is_suspect = 0, 0, False
        self.is_vibrating = False

    def add(self, readings: Array | None) -> None:
        """For every sample in turn. A lost one is None."""
        self._samples += 1
        if self._samples <= self._settings.settling:
            return
        self._parabolas = _ADVANCE.dot(self._parabolas)
        self._covariance = covariance = _ADVANCE.dot(self._covariance).dot(_ADVANCE.T)
        if readings is None:
            return
        residuals, variance = readings - self._parabolas[0], float(covariance[0, 0]) + 1
        if variance < _KNOWN:
            self._classify(np.abs(residuals), math.sqrt(variance))
        else:
            self._is_suspect = False
        if not self._is_suspect:
            gains = covariance[:, :1] / variance
            self._parabolas += gains * residuals
            covariance = covariance - gains * covariance[0]
            self._covariance = (covariance + covariance.T) / (2 * self._forgetting)

    def _classify(self, residuals: Array, spread: float) -> None:
        settings = self._settings
        if self.is_vibrating:
            self._quiet_samples = 0 if (residuals > settings.quiet(spread)).any() else self._quiet_samples + 1
            self.is_vibrating = self._quiet_samples < settings.window
        elif (residuals > settings.struck(spread)).any():  # one such sample may be a glitch, so it stays out of the fit
            self.is_vibrating, self._is_suspect, self._quiet_samples = self._is_suspect, not self._is_suspect, 0
        else:
            self._is_suspect = False
