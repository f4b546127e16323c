"""What the plant needs of a model. A small linear one is only arrays, which need no SymPy or SciPy to load."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dmctrl.errors import NoSolutionError
from dmctrl.types import Array

BLOWN_UP = 1e50
_ONE = np.ones(1)


class Dynamics(Protocol):
    """It can be pickled until it is first used. The state is that of a LaggedSystem."""

    @property
    def start(self) -> Array: ...

    @property
    def sensor_map(self) -> Array: ...

    def advance(self, state: Array, forces: Array, t: float) -> Array:
        """One period. Raises NoSolutionError if the motion blows up."""

    def energy(self, states: Array, times: Array) -> Array: ...


@dataclass(frozen=True)
class LinearDynamics:
    start: Array
    sensor_map: Array
    period_map: Array  # (state, forces, 1) to the next state
    energy_hessian: Array
    rest: Array

    def advance(self, state: Array, forces: Array, t: float) -> Array:
        state = self.period_map.dot(np.concatenate((state, forces, _ONE)))
        if not state.dot(state) < BLOWN_UP**2:
            raise NoSolutionError(
                f"the motion grows without bound: it overflows at t = {t:.6g} s. Check the signs in the density."
            )
        return state

    def energy(self, states: Array, times: Array) -> Array:
        motion = states - self.rest
        return (motion @ self.energy_hessian * motion).sum(axis=-1) / 2
