"""What the plant needs of a model. A small linear one is only arrays, which need no SymPy or SciPy to load."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.overflow import unbounded_motion
from dmctrl_sim.products import linear_map, quadratic_forms

BLOWN_UP = 1e50
_ONE = np.ones(1)


class Dynamics(Protocol):
    """It can be pickled until it is first used. The state is that of a ChannelDynamics."""

    @property
    def start(self) -> Array: ...

    @property
    def sensor_map(self) -> Array: ...

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        """The state one period on, and a trace of that period. Raises NoSolutionError if the motion blows up."""

    def flows(self, traces: Array) -> Array:
        """For each row, each actuator's work and then the energy dissipated (J)."""

    def disturbed(self, state: Array, change: Array) -> Array: ...

    def energy(self, states: Array, times: Array) -> Array: ...


class SteadyDynamics(Dynamics, Protocol):
    """With constant parameters. These two are a Structure's."""

    def momentum(self, state: Array) -> Array: ...

    def kick(self, state: Array, impulse: Array) -> Array: ...


@dataclass(frozen=True)
class LinearDynamics:
    start: Array
    sensor_map: Array
    period_map: Array  # (state, forces, 1) to the next state
    energy_hessian: Array
    rest: Array
    flow_forms: Array  # each flow is quadratic in (state, forces, 1)
    momentum_map: Array
    kick_map: Array

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_products"}

    @cached_property
    def _products(self) -> tuple[Callable[[Array], Array], ...]:
        forms = self.flow_forms, self.energy_hessian[None] / 2
        return linear_map(self.period_map), *map(quadratic_forms, forms)

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        state = self._products[0](trace := np.concatenate((state, forces, _ONE)))
        if not state.dot(state) < BLOWN_UP**2:
            raise unbounded_motion(t)
        return state, trace

    def flows(self, traces: Array) -> Array:
        return self._products[1](traces)

    def disturbed(self, state: Array, change: Array) -> Array:
        return state + change

    def energy(self, states: Array, times: Array) -> Array:
        return self._products[2](states - self.rest)[..., 0]

    def momentum(self, state: Array) -> Array:
        return state @ self.momentum_map

    def kick(self, state: Array, impulse: Array) -> Array:
        return impulse @ self.kick_map

    def lifted(self, loads: int, holds: int) -> "LinearDynamics":
        """Over so many of its periods. Each of its last `loads` inputs takes a value for each, and the others one."""
        size, first = len(self.start), self.period_map.shape[1] - 1 - loads
        whole = np.eye(first + loads * holds + 1)
        state: Array = whole[:size]
        forms: Array = np.zeros((len(self.flow_forms), *whole.shape))
        for hold in range(holds):
            inputs = np.vstack([state, whole[size:first], whole[first + hold : -1 : holds], whole[-1]])
            state, forms = self.period_map @ inputs, forms + inputs.T @ self.flow_forms @ inputs
        return replace(self, period_map=state, flow_forms=forms)


@dataclass(frozen=True)
class LoadedDynamics:
    """The loads change faster than the forces, so a period is several holds. Their work follows what was dissipated."""

    held: SteadyDynamics  # over one stage of the period, with the samples of each signal in turn as further inputs
    actuators: int  # the forces after theirs are the driven loads
    signals: Sequence[Callable[[Array], Array]]  # of the other loads
    starts_s: Sequence[float]  # of the stages
    middles_s: Array  # stages x holds

    @staticmethod
    def of(
        hold: SteadyDynamics, actuators: int, signals: Sequence[Callable[[Array], Array]], holds: int, hold_s: float
    ) -> "LoadedDynamics":
        """A linear model takes all of its holds in one stage."""
        starts_s = hold_s * np.arange(holds)
        if isinstance(hold, LinearDynamics):
            return LoadedDynamics(
                hold.lifted(len(signals), holds), actuators, signals, [0], starts_s[None] + hold_s / 2
            )
        return LoadedDynamics(hold, actuators, signals, starts_s.tolist(), starts_s[:, None] + hold_s / 2)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "held"), name)

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        traces, times = [], t + self.middles_s
        for start_s, *loads in zip(self.starts_s, *(signal(times) for signal in self.signals), strict=True):
            state, trace = self.held.advance(state, np.concatenate((forces, *loads)), t + start_s)
            traces.append(trace)
        return state, np.array(traces)

    def flows(self, traces: Array) -> Array:
        flows = self.held.flows(np.concatenate(traces)).reshape(len(traces), len(self.starts_s), -1).sum(axis=1)
        width = self.actuators
        return np.concatenate((flows[:, :width], flows[:, -1:], flows[:, width:-1].sum(axis=1, keepdims=True)), axis=1)
