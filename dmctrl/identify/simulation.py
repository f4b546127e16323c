"""A simulation of a plant with other values of its model's keys, and the gradient of any cost on it."""

from collections.abc import Mapping

import numpy as np

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.models.options import INITIAL
from dmctrl.models.simulation import AdjointMotion
from dmctrl.planning import motions
from dmctrl.plant.plant import Plant
from dmctrl.systems import adjoint


class Simulation:
    def __init__(
        self, plant: Plant, values: Mapping[str, float], forces: Array, progress: Progress = no_progress
    ) -> None:
        """From `initial`, under one row of `forces` a step. `values` replace some of the model's."""
        model, self._plant, self._forces = plant.model, plant, forces
        self._values, self._description = model.values | dict(values), model.description
        self._structure, self.system, self._start = model.structure, plant.system, model.start
        if values:
            self._description = model.with_values(values)
            self._structure = model.built(self._description, ("model",), model.sensor_ports)
            self.system = ChannelDynamics(self._structure, plant.responses)
            self._start = model.start_of(model.context.initial, self._description, self._structure, INITIAL)
        self.states = self.system.rollout(self.system.settled(self._start.motion), forces, self._start.t, progress)

    def gradient(self, by_states: Array, by_target: Array | None = None) -> tuple[dict[str, float], Array]:
        """By each of the model's values, and by the forces.

        `by_states` is the cost's partial derivative, and `by_target` that by `plan.target` at each step from the first.
        """
        system, states, forces, start = self.system, self.states, self._forces, self._start
        multipliers, by_forces, by_start = adjoint.sweep(system, states, forces, start.t, by_states)
        size, times = self._structure.state_size, start.t + system.step_s * np.arange(len(forces))
        blocks = (
            (system.inner(np.hstack([states[at], forces[at], states[1:][at]])), multipliers[at, :size], times[at])
            for at in motions.blocks(self._plant, len(forces), has_matrices=self._plant.model.has_large_motion)
        )
        by_motion = system.by_motion(by_start)
        along = AdjointMotion(self._values, self._description, self._structure, start, blocks, by_motion, by_target)
        with np.errstate(all="ignore"):
            return dict(zip(self._values, self._plant.model.gradient(along).tolist(), strict=True)), by_forces
