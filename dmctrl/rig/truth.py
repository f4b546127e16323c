"""Figures of a simulated run that only the plant's true state can give."""

import math

import numpy as np

from dmctrl.rig import costs
from dmctrl.rig.plan_fit import Course
from dmctrl.rig.rig import Rig
from dmctrl.runtime.recorder import Recorder
from dmctrl_sim.server import Truth


class TruthTally:
    def __init__(self, rig: Rig, ticks: int | None, course: Course | None, recorder: Recorder) -> None:
        self._rig, self._course, self._recorder = rig, course, recorder
        self._ticks = math.inf if ticks is None else ticks
        self._cost = rig.file.control.cost and costs.step_cost(rig, rig.file.control.cost)
        self._first_energy = self._energy = self._total = self._newest = 0.0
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
        rig, course = self._rig, self._course
        if course or self._recorder.is_open:
            displacement = rig.model.grid.with_ends(rig.system.coordinate_map @ truth.state)
            self._recorder.truth(truth.sample, truth.energy, displacement)
        self._energy, self.slipped_s = truth.energy, truth.slipped_s
        if (period := truth.sample - (course.lead_in if course else 0)) < 0:
            return
        if period == 0:
            self._first_energy, self._heard = truth.energy, True
        if cost := self._cost:  # a period counts once its force is known, which is at the next sample
            self._total += self._newest + (period > 0) * float(cost.effort @ truth.force**2)
            outputs = cost.outputs @ truth.state
            self._newest = cost.early * float(outputs @ (cost.metric @ outputs))
        step = period * rig.steps_per_period + len(rig.start.levels) + 1
        if course and step >= course.plan.meta["settle_step"]:
            target = course.plan.target[step - 1] if step <= len(course.plan.t) else 0.0
            self.settled = max(self.settled or 0.0, float(np.abs(displacement - target).mean()))

    @property
    def energy_ratio(self) -> float | None:
        return self._energy / self._first_energy if self._first_energy > 0 else None

    @property
    def cost(self) -> float | None:
        """`control.cost` summed over the run's periods."""
        return self._total if self._cost and self._heard else None
