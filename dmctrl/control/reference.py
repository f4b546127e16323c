"""The motion that feedback follows."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.sampled import SampledModel
from dmctrl.types import Array


class Reference(NamedTuple):
    """From its end on, the reference is rest."""

    states: Array  # (periods + 1) x states, less the model's `rest`; the last is where the motion was heading
    forces: Array  # periods x actuators
    start_s: float  # the model's time at sample 0

    @staticmethod
    def rest(model: SampledModel, start_s: float = 0.0) -> "Reference":
        return Reference(np.zeros((1, len(model.A))), np.zeros((0, model.B.shape[1])), start_s)

    @staticmethod
    def driven(model: SampledModel, start: Array, forces: Array, start_s: float = 0.0) -> "Reference":
        states = model.roll(start, forces, start_s)[:: model.steps_per_period]
        return Reference(states - model.rest, forces, start_s)

    def state(self, index: int) -> Array:
        return self.states[index] if index < len(self.forces) else np.zeros(self.states.shape[1])

    def window(self, first: int, count: int) -> Array:
        """`count` states from `first` on."""
        known = self.states[first : min(first + count, len(self.forces))]
        return np.concatenate([known, np.zeros((count - len(known), self.states.shape[1]))])
