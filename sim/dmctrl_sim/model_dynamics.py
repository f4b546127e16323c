"""The plant's dynamics from a description of its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.response import Responses
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import Description
from dmctrl.systems.equations import DENSE_STATES
from dmctrl_sim.dynamics import BLOWN_UP, LinearDynamics, SteadyDynamics

_STEPS_AT_ONCE, _TRACED_VALUES = 32, 400


@dataclass(frozen=True)
class ModelDynamics:
    """Plain values, from which any process builds the system."""

    description: Description  # with the simulated rig's parameters and step
    ports: tuple[Sequence[Any], Sequence[Any]]  # the actuators' and the loads', and the sensors'
    responses: Responses
    steps: int  # that an input is held for
    motion: Array  # the structure's state at the start

    @cached_property
    def system(self) -> ChannelDynamics:
        return ChannelDynamics(self.description.build(*self.ports), self.responses)

    @cached_property
    def start(self) -> Array:
        return self.system.settled(self.motion)

    @cached_property
    def sensor_map(self) -> Array:
        return self.system.sensor_map.toarray()

    @cached_property
    def _traces_states(self) -> bool:
        """A short period's trace is its time, forces and states, since flows cost far less for many periods at once."""
        return self.steps * self.system.state_size <= _TRACED_VALUES

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        system = self.system
        if self._traces_states:
            states = system.rollout(state, forces[None].repeat(self.steps, axis=0), t)
            state, trace = states[-1], np.concatenate(((t,), forces, states.ravel()))
        else:
            trace = np.zeros(len(forces) + system.power.is_driven + 1)
            for done in range(0, self.steps, _STEPS_AT_ONCE):
                held, start_s = np.tile(forces, (min(self.steps - done, _STEPS_AT_ONCE), 1)), t + done * system.step_s
                states = system.rollout(state, held, start_s)
                state, trace = states[-1].copy(), trace + system.flows(states, held, start_s).sum(axis=0)
        if not state.dot(state) < BLOWN_UP**2:
            raise system.overflow(t)
        system.check(state[None], np.array([t]))
        return state, trace

    def flows(self, traces: Array) -> Array:
        if not self._traces_states:
            return traces
        system, count = self.system, len(traces)
        times, forces, states = np.hsplit(traces, [1, 1 + system.actuator_count])
        states = states.reshape(count, self.steps + 1, -1)
        windows = np.concatenate((states[:, :-1], forces[:, None].repeat(self.steps, axis=1), states[:, 1:]), axis=2)
        times = (times + system.step_s * np.arange(self.steps)).ravel()
        return system.power.flows(windows.reshape(len(times), -1), times).reshape(count, self.steps, -1).sum(axis=1)

    def disturbed(self, state: Array, change: Array) -> Array:
        return self.system.disturbed(state, change)

    def energy(self, states: Array, times: Array) -> Array:
        return self.system.energy(states, times)

    def momentum(self, state: Array) -> Array:
        return self.system.momentum(state)

    def kick(self, state: Array, impulse: Array) -> Array:
        return self.system.kick(state, impulse)

    def simplest(self, nominal: ChannelDynamics, is_nominal: bool) -> SteadyDynamics:
        """As arrays where that can be. `nominal` is the rig's own system, which may be this very one."""
        if not nominal.is_linear or nominal.state_size > DENSE_STATES:
            return self
        system = nominal if is_nominal else replace(self).system  # a copy's, so that this one can still be pickled
        if not system.is_linear or system.state_size > DENSE_STATES:
            return self
        return as_arrays(system, self.steps, self.motion) or self


def as_arrays(system: ChannelDynamics, steps: int, motion: Array) -> LinearDynamics | None:
    """Of a linear system, over so many steps. None if it has no rest, or overflows in that time."""
    if system.rest is None:
        return None
    step = np.eye(system.state_size + system.actuator_count + 1)
    step[: system.state_size] = np.column_stack(system.at_rest.explicit)
    forms = system.power.forms(np.vstack([np.eye(len(step) - 1, len(step)), step[: system.state_size]]))
    with np.errstate(all="ignore"):
        period_map, forms = _repeated(step, forms, steps)
    if not np.abs(period_map).max() < BLOWN_UP:
        return None
    maps = system.sensor_map.toarray(), period_map[: system.state_size], system.energy_hessian.toarray()
    momenta = system.momentum(np.eye(system.state_size))
    kicks = system.kick(system.rest, np.eye(momenta.shape[1]))
    return LinearDynamics(system.settled(motion), *maps, system.rest, forms, momenta, kicks)


def _repeated(step: Array, forms: Array, count: int) -> tuple[Array, Array]:
    """The map over `count` steps, and the sum of each quadratic form along them, by doubling."""
    if count == 1:
        return step, forms
    half, sums = _repeated(step, forms, count // 2)
    whole, sums = half @ half, sums + half.T @ sums @ half
    return (whole @ step, forms + step.T @ sums @ step) if count % 2 else (whole, sums)
