"""A System seen once a control period, and its linearisation at rest."""

from dataclasses import dataclass

import numpy as np

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.linearization import Linearization
from dmctrl.systems.system import System

MAX_STATES = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledModel(LinearSystem):
    """A linearisation that keeps its operating point and its System. x is that one's state less `rest`."""

    rest: Array
    system: System
    steps_per_period: int
    lift: Array  # the System's state to that of the rig's whole model, of which it may be a reduction
    projection: Array  # and back
    origin: Array  # the whole model's state where the System's is zero
    readings: Array  # at rest
    rest_force: Array  # that holds it there. A and B act on the difference from it

    def lifted(self, x: Array) -> Array:
        """The whole model's state, for x or for each row."""
        return self.origin + (self.rest + x) @ self.lift.T

    def projected(self, whole: Array) -> Array:
        return self.projection @ (whole - self.origin) - self.rest

    @property
    def step_s(self) -> float:
        return self.system.step_s

    def advance(self, x: Array, force: Array, t: float) -> Array:
        """One period on."""
        if self.system.is_linear:
            return self.A @ x + self.B @ (force - self.rest_force)
        return self.roll(self.rest + x, force[None], t)[-1] - self.rest

    def roll(self, state: Array, forces: Array, t: float) -> Array:
        """The System's own state at every step, from `state` at `t`, under one row of `forces` a period."""
        felt = forces + (self.system.rest_force - self.rest_force)
        return self.system.rollout(state, felt.repeat(self.steps_per_period, axis=0), t)


def held(step: Linearization, steps: int) -> tuple[Array, Array]:
    """A and B over that many steps."""
    A, B, _ = step.explicit
    size, width = B.shape
    power = np.linalg.matrix_power(np.block([[A, B], [np.zeros((width, size)), np.eye(width)]]), steps)
    return np.ascontiguousarray(power[:size, :size]), np.ascontiguousarray(power[:size, size:])


def sample(system: System, steps_per_period: int) -> SampledModel:
    if system.state_size > MAX_STATES:
        raise InputError(
            f"this model has {system.state_size} states, and feedback takes {MAX_STATES}. Use fewer nodes, or give "
            "control.modes."
        )
    if system.rest is None:
        raise NoSolutionError(
            "the model has no state of rest to hold: a load accelerates it. Fix an end, or give a linkage a "
            "control.pose that its actuators can hold."
        )
    A, B = held(system.at_rest, steps_per_period)
    same = np.eye(len(A))
    return SampledModel(
        A,
        B,
        system.sensor_map.toarray(),
        period=system.step_s * steps_per_period,
        rest=system.rest,
        system=system,
        steps_per_period=steps_per_period,
        lift=same,
        projection=same,
        origin=np.zeros(len(A)),
        readings=system.sensor_map @ system.rest,
        rest_force=system.rest_force,
    )
