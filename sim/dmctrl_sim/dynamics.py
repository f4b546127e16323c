"""What the plant needs of a model. A small linear one is only arrays, which need no SymPy or SciPy to load."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.overflow import unbounded_motion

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


@dataclass(frozen=True)
class LinearDynamics:
    start: Array
    sensor_map: Array
    period_map: Array  # (state, forces, 1) to the next state
    energy_hessian: Array
    rest: Array
    flow_forms: Array  # each flow is quadratic in (state, forces, 1)

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        state = self.period_map.dot(trace := np.concatenate((state, forces, _ONE)))
        if not state.dot(state) < BLOWN_UP**2:
            raise unbounded_motion(t)
        return state, trace

    def flows(self, traces: Array) -> Array:
        return (traces @ self.flow_forms * traces).sum(axis=-1).T

    def disturbed(self, state: Array, change: Array) -> Array:
        return state + change

    def energy(self, states: Array, times: Array) -> Array:
        motion = states - self.rest
        return (motion @ self.energy_hessian * motion).sum(axis=-1) / 2


@dataclass(frozen=True)
class LoadedDynamics:
    """The loads change faster than the forces, so a period is several holds. Their work follows what was dissipated."""

    held: Dynamics  # over one hold, with the loads as further inputs
    signals: Sequence[Callable[[Array], Array]]
    holds: int
    hold_s: float

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "held"), name)

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        traces, starts = [], t + self.hold_s * np.arange(self.holds)
        for start_s, *loads in zip(starts, *(signal(starts + self.hold_s / 2) for signal in self.signals), strict=True):
            state, trace = self.held.advance(state, np.concatenate((forces, loads)), start_s)
            traces.append(trace)
        return state, np.array(traces)

    def flows(self, traces: Array) -> Array:
        flows = self.held.flows(np.concatenate(traces)).reshape(len(traces), self.holds, -1).sum(axis=1)
        width = flows.shape[1] - 1 - len(self.signals)
        return np.column_stack([flows[:, :width], flows[:, -1], flows[:, width:-1].sum(axis=1)])
