"""The gradient of a motion's cost, by one pass back through its steps.

With a multiplier for each step's equations R, the cost changes with any parameter p by the sum of multiplier' dR/dp,
plus what p does to the start.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.equations import DENSE_STATES
from dmctrl.systems.linearization import Linearization
from dmctrl.systems.system import System

_BLOCK_VALUES = 2_000_000


class Adjoint(NamedTuple):
    multipliers: Array  # steps x equations
    by_forces: Array  # steps x actuators
    by_start: Array


@np.errstate(all="ignore")
def sweep(system: System, states: Array, forces: Array, t: float, by_states: Array) -> Adjoint:
    """`by_states` is the cost's partial derivative by each of `states`, of which the first stands at `t`."""
    size, h, costate = system.state_size, system.step_s, by_states[-1]
    multipliers, by_forces = np.empty((len(forces), size)), np.empty(forces.shape)
    if system.is_linear or size > DENSE_STATES:
        for at in reversed(range(len(forces))):
            window = np.concatenate([states[at], forces[at], states[at + 1]])
            step = system.at_rest if system.is_linear else Linearization.near(system.equations, window, t + at * h)
            multipliers[at], (costate, by_forces[at]) = -step.solve(costate, trans="T"), step.pull_back(costate)
            costate = costate + by_states[at]
        return Adjoint(multipliers, by_forces, costate)
    rows = _BLOCK_VALUES // size**2
    for first in reversed(range(0, len(forces), rows)):
        block = slice(first, first + rows)
        steps = system.linearize_along(states[first : block.stop + 1], forces[block], t + first * h)
        for at, transition in reversed(list(enumerate(steps.transitions, first))):
            multipliers[at], both = costate, costate @ transition
            costate, by_forces[at] = both[:size] + by_states[at], both[size:]
        multipliers[block] = steps.multipliers(multipliers[block])
    return Adjoint(multipliers, by_forces, costate)
