"""Each actuator's true gain, from the last two periods of the fundamental.

Over that window the readings are a free vibration of unknown start, plus the response to the forces. The free part is
projected out, and the gains are fitted to what is left. Only the lowest modes count, and a few stiffnesses are tried,
so that a wrong model is not taken for a wrong sign.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.control.sampled import Matrices
from dmctrl.types import Array

CYCLES = 2  # of the fundamental, in a window
HIGHEST = 7.5  # the top of the band, over the fundamental's frequency
STIFFNESSES = (0.88, 0.92, 0.96, 1.0, 1.04, 1.08, 1.12)
_REVERSED = -3.0, -0.3  # gains that count as a wrong sign
_CONVINCING = 3.0  # how much better than any gain of the right sign they must fit


class _Fit(NamedTuple):
    misfit: float
    gains: Array
    as_wired: Array  # for each actuator, the least misfit with its gain held at a half or more


class SignTest:
    def __init__(self, plants: Sequence[Matrices], window: int, sensor_weights: Array, floor: float) -> None:
        """`plants` has one model a stiffness. `floor` is a weighted reading too small to be trusted."""
        self.window, self.fits = window, len(plants)
        count = min(round(2 * CYCLES * HIGHEST), window - 1)
        instants = (np.arange(window) + 0.5) / window
        band = np.cos(np.pi * np.outer(np.arange(count), instants)) * np.sin(np.pi * instants) / np.sqrt(window)
        seen = np.kron(band, np.diag(sensor_weights))
        self._operators = [_operators(plant, seen) for plant in plants]
        self._floor = floor**2 * window / 8

    def fit(self, number: int, readings: Array, forces: Array) -> _Fit:
        """At one of the stiffnesses. Row k of `forces` was applied from reading k to the next."""
        by_readings, by_forces = self._operators[number]
        left = by_readings @ readings.ravel()
        responses = (by_forces @ forces.T[..., None])[..., 0]
        # A ridge towards the nominal gain settles one that the forces say nothing of.
        spread = np.linalg.inv(responses @ responses.T + self._floor * np.eye(len(responses)))
        gains = 1 + spread @ (responses @ (left - responses.sum(axis=0)))
        misfit = float(((left - gains @ responses) ** 2).sum()) + self._floor * (1 + ((gains - 1) ** 2).sum())
        return _Fit(misfit, gains, misfit + np.maximum(0.5 - gains, 0) ** 2 / spread.diagonal())

    @staticmethod
    def reversed_actuators(fits: Sequence[_Fit]) -> np.ndarray | None:
        """Which actuators fit with the wrong sign, if one of them does so convincingly."""
        best, as_wired = min(fits, key=lambda each: each.misfit), np.min([each.as_wired for each in fits], axis=0)
        wrong = (_REVERSED[0] < best.gains) & (best.gains < _REVERSED[1]) & (as_wired > _CONVINCING * best.misfit)
        return best.gains < _REVERSED[1] if wrong.any() else None


def _operators(plant: Matrices, seen: Array) -> tuple[Array, Array]:
    """What no free vibration or bias explains of `seen` readings: by the readings, and by each actuator's forces."""
    A, B, C = plant
    by_reading = seen.reshape(len(seen), -1, len(C))
    by_state, by_forces = np.zeros((len(seen), len(A))), np.zeros((B.shape[1], len(seen), by_reading.shape[1]))
    for sample in reversed(range(by_reading.shape[1])):
        by_forces[..., sample] = (by_state @ B).T
        by_state = by_state @ A + by_reading[:, sample] @ C
    free = np.hstack([by_state, by_reading.sum(axis=1)])
    sizes = np.linalg.norm(free, axis=0)
    unexplained = linalg.null_space((free[:, sizes > 0] / sizes[sizes > 0]).T, rcond=1e-6).T
    return unexplained @ seen, unexplained @ by_forces
