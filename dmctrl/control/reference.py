"""The motion that feedback follows."""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.sampled import SampledModel


class Reference(NamedTuple):
    """From its end on, the reference is `held_state` under `held_force`: rest, unless it is a set point."""

    states: Array  # (periods + 1) x states, less the model's `rest`; the last is where the motion was heading
    forces: Array  # periods x actuators
    start_s: float  # the model's time at sample 0
    held_state: Array
    held_force: Array

    @staticmethod
    def rest(model: SampledModel, start_s: float = 0.0) -> "Reference":
        still = np.zeros(len(model.A))
        return Reference(still[None], np.zeros((0, model.B.shape[1])), start_s, still, model.rest_force)

    @staticmethod
    def driven(model: SampledModel, start: Array, forces: Array, start_s: float, planned: Array) -> "Reference":
        """`planned` has the leading part of the state at each sample. An unstable model would stray from it."""
        states = np.tile(start, (len(forces) + 1, 1))
        for index, force in enumerate(forces):
            states[index, : planned.shape[1]] = planned[index]
            states[index + 1] = model.roll(states[index], force[None], start_s + index * model.period_s)[-1]
        return Reference.rest(model, start_s)._replace(states=states - model.rest, forces=forces)

    def state(self, index: int) -> Array:
        return self.states[index] if index < len(self.forces) else self.held_state

    def window(self, first: int, count: int) -> Array:
        """`count` states from `first` on."""
        known = self.states[first : min(first + count, len(self.forces))]
        return np.concatenate([known, np.tile(self.held_state, (count - len(known), 1))])
