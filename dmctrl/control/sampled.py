"""A System seen once a control period, and its linearisation at rest."""

from dataclasses import dataclass

import numpy as np

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics.system import System
from dmctrl.types import Array

MAX_STATES = 1000


@dataclass(frozen=True)
class SampledModel:
    """x' = A x + B f, where x is the System's state less `rest`, and f is held for one period."""

    A: Array
    B: Array
    sensors: Array  # x to the sensors' readings
    coordinates: Array  # x to q
    rest: Array
    system: System
    steps_per_period: int

    @property
    def step_s(self) -> float:
        return self.system.step_s

    @property
    def period_s(self) -> float:
        return self.system.step_s * self.steps_per_period

    def roll(self, state: Array, forces: Array, t: float) -> Array:
        """The System's own state at every step, from `state` at `t`, under one row of `forces` a period."""
        return self.system.rollout(state, np.repeat(forces, self.steps_per_period, axis=0), t)


def sample(system: System, steps_per_period: int) -> SampledModel:
    if system.state_size > MAX_STATES:
        raise InputError(
            f"MPC works on the full model, which has {system.state_size} states; the limit is {MAX_STATES}. "
            "Use fewer nodes."
        )
    if system.rest is None:
        raise NoSolutionError("the model has no state of rest to hold: a load accelerates it. Fix an end.")
    A, B, _ = system.at_rest.explicit
    size, width = B.shape
    held = np.linalg.matrix_power(np.block([[A, B], [np.zeros((width, size)), np.eye(width)]]), steps_per_period)
    return SampledModel(
        np.ascontiguousarray(held[:size, :size]),
        np.ascontiguousarray(held[:size, size:]),
        system.sensor_map.toarray(),
        system.coordinate_map.toarray(),
        system.rest,
        system,
        steps_per_period,
    )
