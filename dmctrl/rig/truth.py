"""Figures of a simulated run that only the plant's true state can give."""

import math

import numpy as np

from dmctrl.rig.rig import Rig
from dmctrl.runtime.recorder import Recorder
from dmctrl_sim.server import Truth


class TruthTally:
    def __init__(self, rig: Rig, ticks: int | None, settle_step: int | None, recorder: Recorder) -> None:
        self._rig, self._recorder = rig, recorder
        self._ticks = math.inf if ticks is None else ticks
        self._settle_step = math.inf if settle_step is None else settle_step
        self._first_energy = self._energy = 0.0
        self._displacement_squares = self._force_squares = self._newest_squares = 0.0
        self.settled: float | None = None  # the largest value of eq. (22) from the settle step on
        self.slipped_s = 0.0
        self.last_force_time: float | None = None
        self._heard = False

    def add(self, truth: Truth) -> None:
        if truth.sample is None:
            return
        if truth.driven:
            self.last_force_time = round(truth.sample * self._rig.period_s, 12)
        if truth.sample > self._ticks or not truth.armed:
            return
        if truth.sample == 0:
            self._first_energy, self._heard = truth.energy, True
        self._energy, self.slipped_s = truth.energy, truth.slipped_s
        displacement = self._rig.model.grid.with_ends(self._rig.system.coordinate_map @ truth.state)
        # A period counts once its force is known, which is at the next sample.
        self._displacement_squares += self._newest_squares
        self._newest_squares = float(displacement @ displacement)
        self._force_squares += float(truth.force @ truth.force)
        if truth.sample * self._rig.steps_per_period + 2 >= self._settle_step:
            self.settled = max(self.settled or 0.0, float(np.abs(displacement).mean()))
        self._recorder.truth(truth.sample, truth.energy, displacement)

    @property
    def energy_ratio(self) -> float | None:
        return self._energy / self._first_energy if self._first_energy > 0 else None

    @property
    def cost(self) -> float | None:
        """`control.cost` summed over the run's periods."""
        if (weights := self._rig.file.control.cost) is None or not self._heard:
            return None
        impulse_squares = self._rig.model.step_s**2 * self._force_squares
        return float(weights.a * self._displacement_squares + weights.c * impulse_squares)
