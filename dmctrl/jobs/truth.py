"""Figures of a simulated run that only the plant's true state can give."""

import math
from typing import Any

import numpy as np

from dmctrl.core import audit
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig
from dmctrl.planning import costs
from dmctrl.planning.course import Course
from dmctrl.planning.trajectory import by_node
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.guards.balancing import turns_between
from dmctrl.runtime.recorder import Recorder
from dmctrl_sim.truth import Truth


def _final_state(rig: Rig) -> Array:
    """Where the rig is meant to end up."""
    if not isinstance(rig, FieldRig):
        return rig.system.linearised_at
    if rig.file.plan is None or rig.file.plan.target is None:
        return np.zeros(rig.system.state_size)
    last = rig.target_levels(rig.file.plan.target, rig.file.plan.steps)[-1]
    return rig.states_of(np.tile(last, (rig.structure.levels.blocks, 1)))[0]


class TruthTally:
    def __init__(
        self, rig: Rig, ticks: int | None, course: Course | None, recorder: Recorder, rest_energy: float
    ) -> None:
        self._rest_energy = rest_energy
        self._rig, self._course, self._recorder = rig, course, recorder
        self._ticks = math.inf if ticks is None else ticks
        self._cost = rig.file.control.cost and costs.step_cost(rig, rig.file.control.cost)
        self._origin = _final_state(rig)
        self._first_energy = self._energy = self._total = self._newest = 0.0
        self.settled: float | None = None  # the largest value of eq. (22) from the settle step on
        self.slipped_s = 0.0
        self.last_force_time: float | None = None
        self._heard, self._turns = False, 0 * self._origin
        self._at_arming: float | None = None
        self._flows = np.zeros(len(rig.actuators) + 2)

    def add(self, truth: Truth) -> None:
        rig, course = self._rig, self._course
        if truth.last_driven is not None:
            self.last_force_time = round(truth.last_driven * rig.period, 12)
        if not (end := int(np.searchsorted(truth.samples, self._ticks, "right"))):
            return
        self._energy, self.slipped_s = float(truth.energies[end - 1]), truth.slipped_s
        displacements = rig.shown((rig.system.coordinate_map @ truth.states[:end].T).T)
        flows = np.vstack([self._flows, truth.flows[:end]]).cumsum(axis=0)[1:]
        self._flows = flows[-1]
        if self._at_arming is None:
            self._at_arming = float(truth.energies[0])
        self._recorder.truth(truth.samples[:end], truth.energies[:end], displacements, flows)

        periods = truth.samples[:end] - (course.lead_in if course else 0)
        if (start := int(np.searchsorted(periods, 0))) == end:
            return
        periods, counted = periods[start:], slice(start, end)
        if periods[0] == 0:
            self._first_energy, self._heard = float(truth.energies[start]), True
            references = np.array([course.start if course else self._origin, self._origin])
            self._turns = turns_between(rig, truth.states[start], references)
        displacements -= rig.shown(rig.system.coordinate_map @ self._turns)
        if cost := self._cost:  # a period counts once its force is known, which is at the next sample
            outputs = cost.outputs @ (truth.states[counted] - self._origin - self._turns).T
            squares = cost.early * (outputs * (cost.metric @ outputs)).sum(axis=0)
            efforts = (periods > 0) @ truth.forces[counted] ** 2 @ cost.effort
            self._total += self._newest + float(squares[:-1].sum() + efforts)
            self._newest = float(squares[-1])
        steps = periods * rig.steps_per_period + len(rig.start.levels) + 1
        if course and (late := steps >= course.plan.meta["settle_step"]).any():
            planned = steps <= len(course.plan.t)
            displacements[start:][planned] -= by_node(course.plan.target)[steps[planned] - 1]
            displacements[start:][~planned] -= rig.shown(rig.system.coordinate_map @ self._origin)
            self.settled = max(self.settled or 0.0, float(np.abs(displacements[start:][late]).mean(axis=1).max()))

    @property
    def energy_ratio(self) -> float | None:
        return audit.ratio(self._first_energy, self._energy, self._rest_energy) if self._heard else None

    @property
    def energy_audit(self) -> dict[str, Any] | None:
        if self._at_arming is None:
            return None
        return audit.totals(list(self._rig.actuators), self._at_arming, self._energy, self._flows)

    @property
    def cost(self) -> float | None:
        """`control.cost` summed over the run's periods."""
        return self._total if self._cost and self._heard else None
