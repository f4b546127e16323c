"""The end of a run that holds a force. To drop it would swing the structure as far the other way."""

import math
from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array

LONGEST_S = 0.5
_MOST_CYCLES = 2  # of the fundamental, in each of the two moving averages
_SHORTEST_STEP_S = 0.1
_LEAST_FORCE = 1e-3  # of the limit
_FEWEST_PERIODS = 8
_RECENT = 8  # the level is the mean over the window's last part, of so many


class LetDown(NamedTuple):
    shares: Array  # of the held forces, in each period after the run; the last is zero
    window: int  # the run's last so many periods show whether a force is held
    period_s: float

    @staticmethod
    def shaped(cycle_s: float, period_s: float) -> "LetDown":
        """An input shaper for a fundamental whose period is `cycle_s`.

        The rate of fall is a convolution. A moving average over whole cycles leaves that mode still, and so do two
        equal steps half a cycle apart. Two such averages also bear an error in the frequency.
        """
        room, cycle = math.floor(LONGEST_S / period_s + 1e-9), max(cycle_s / period_s, 1.0)
        if 2 * cycle <= room:
            shaper = np.ones(round(min(room // (2 * cycle), _MOST_CYCLES) * cycle))
            room = min(room, 2 * len(shaper))
        elif cycle <= room:
            shaper = np.ones(round(cycle))
        elif cycle / 2 + max(_SHORTEST_STEP_S / period_s, 2) <= room:
            shaper = np.array([1.0, *np.zeros(max(round(cycle / 2) - 1, 0)), 1.0])
        else:
            shaper = np.ones(1)
        fallen = np.cumsum(np.convolve(shaper, np.ones(max(room - len(shaper), 0) + 1)))
        window = max(round(min(cycle_s, LONGEST_S) / period_s), _FEWEST_PERIODS)
        return LetDown(1 - fallen / fallen[-1], window, period_s)


def held_forces(forces: Array, limits: Array) -> Array:
    """The level at which `forces` (periods x actuators) end. It is zero for noise, or a swing about zero."""
    level = forces[-max(len(forces) // _RECENT, 1) :].mean(axis=0)
    is_steady = np.abs(forces.mean(axis=0)) > forces.std(axis=0) / 2
    return level * (is_steady & (np.abs(level) > _LEAST_FORCE * limits))
