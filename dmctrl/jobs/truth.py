"""Figures of a simulated run that only the plant's true state can give."""

import math

import numpy as np

from dmctrl.control.whole_turns import turns_between
from dmctrl.core import audit
from dmctrl.core.types import Array
from dmctrl.planning import costs
from dmctrl.planning.options import CostOptions
from dmctrl.planning.trajectory import by_node
from dmctrl.plant.plant import Plant
from dmctrl.runtime.job import Job
from dmctrl.runtime.last_half import LastHalf
from dmctrl.runtime.recorder import Recorder
from dmctrl_sim.truth import Truth


def _final_state(plant: Plant) -> Array:
    """Where the rig is meant to end up."""
    if plant.model.has_large_motion:
        return plant.system.linearised_at
    if plant.target is None:
        return np.zeros(plant.system.state_size)
    last = plant.model.target_levels(plant.target, plant.target_steps)[-1]
    return plant.states_of(np.tile(last, (plant.structure.stencil.blocks, 1)))[0]


class TruthTally:
    def __init__(self, job: Job, cost: CostOptions | None, recorder: Recorder, rest_energy: float) -> None:
        plant, ticks, course, self._rest_energy = job.plant, job.ticks, job.course, rest_energy
        self._plant, self._course, self._recorder = plant, course, recorder
        self._ticks = math.inf if ticks is None else ticks
        self._cost = cost and costs.step_cost(plant, cost)
        self._origin = _final_state(plant)
        self._first_energy = self._energy = self._total = self._newest = 0.0
        self.settled: float | None = None  # the largest mean distance from the target, from the settle step on
        self.slipped_s = 0.0
        self.last_force_time: float | None = None
        self._heard, self._turns = False, 0 * self._origin
        self._at_arming: float | None = None
        self._peak, self._energies = 0.0, LastHalf(1)  # from rest
        self._flows = np.zeros(len(plant.actuators) + 2)

    def add(self, truth: Truth) -> None:
        plant, course = self._plant, self._course
        if truth.last_driven is not None:
            self.last_force_time = round(truth.last_driven * plant.period, 12)
        if not (end := int(np.searchsorted(truth.samples, self._ticks, "right"))):
            return
        self._energy, self.slipped_s = float(truth.energies[end - 1]), truth.slipped_s
        displacements = plant.displacements(truth.states[:end])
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
            self._turns = turns_between(plant, truth.states[start], references)
        energies = np.abs(truth.energies[counted] - self._rest_energy)
        self._peak = max(self._peak, float(energies.max()))
        self._energies.add(energies[:, None])
        if cost := self._cost:  # a period counts once its force is known, which is at the next sample
            outputs = cost.outputs @ (truth.states[counted] - self._origin - self._turns).T
            squares = cost.early * (outputs * (cost.metric @ outputs)).sum(axis=0)
            efforts = (periods > 0) @ truth.forces[counted] ** 2 @ cost.effort
            self._total += self._newest + float(squares[:-1].sum() + efforts)
            self._newest = float(squares[-1])
        steps = periods * plant.steps_per_period + len(plant.start.levels) + 1
        if course and (late := steps >= course.plan.meta["settle_step"]).any():
            displacements -= plant.displacements(self._turns)
            planned = steps <= len(course.plan.t)
            displacements[start:][planned] -= by_node(course.plan.target)[steps[planned] - 1]
            displacements[start:][~planned] -= plant.displacements(self._origin)
            self.settled = max(self.settled or 0.0, float(np.abs(displacements[start:][late]).mean(axis=1).max()))

    @property
    def energy_ratio(self) -> float | None:
        return audit.ratio(self._first_energy, self._energy, self._rest_energy) if self._heard else None

    @property
    def peak_energy_ratio(self) -> float | None:
        peak = self._rest_energy + self._peak
        return audit.ratio(self._first_energy, peak, self._rest_energy) if self._heard else None

    @property
    def mean_energy(self) -> float | None:
        return None if (mean := self._energies.mean()) is None else float(mean[0])

    @property
    def energy_audit(self) -> audit.EnergyAudit | None:
        if self._at_arming is None:
            return None
        return audit.totals(list(self._plant.actuators), self._at_arming, self._energy, self._flows)

    @property
    def cost(self) -> float | None:
        """`control.cost` summed over the run's periods."""
        return self._total if self._cost and self._heard else None
