"""A rig whose parameters change with time, as a blend of rigs whose parameters do not.

The parameters' values lie in a grid of knots. Each period is the mean of that period at the corners of the simplex
that holds them, which is exact at a knot and of second order between knots. The values change between periods. The
coordinates and their momenta then stay, and the change in energy is the parameters' work.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array
from dmctrl_sim.dynamics import SteadyDynamics

Blend: TypeAlias = dict[int, float]  # each knot's share, by its number in the flattened grid
_BLOCK = 256
_ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Schedule:
    """Row 0 holds the values at t = 0, and row n + 1 those in the middle of period n. The last row then stands."""

    signals: Sequence[Callable[[Array], Array]]
    period_s: float
    last: int
    knots: Sequence[Array] = ()  # of each parameter, rising

    def times(self, rows: NDArray[np.intp]) -> Array:
        return np.maximum(np.minimum(rows, self.last) - 0.5, 0) * self.period_s

    def values(self, rows: NDArray[np.intp]) -> Array:
        return np.column_stack([signal(self.times(rows)) for signal in self.signals])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.knots))

    def blends(self, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], Array]:
        """For each row, the knots at its simplex's corners and their shares, by Kuhn's triangulation."""
        columns = zip(self.values(rows).T, self.knots, strict=True)
        places = np.column_stack([np.interp(values, knots, np.arange(len(knots))) for values, knots in columns])
        whole, parts = np.divmod(np.round(places, 9), 1.0)
        order, strides = np.argsort(-parts), np.cumprod([1, *self.shape[:0:-1]])[::-1]
        corners = np.column_stack([whole.astype(int) @ strides, strides[order]]).cumsum(axis=1)
        return corners, -np.diff(np.take_along_axis(parts, order, axis=1), prepend=1, append=0)


@dataclass(frozen=True)
class DriftingDynamics:
    first: SteadyDynamics  # at t = 0
    knots: Mapping[int, SteadyDynamics]
    schedule: Schedule
    start_s: float  # the model's time at sample 0
    actuators: int
    _blocks: dict[int, list[Blend]] = field(default_factory=dict)

    @cached_property
    def start(self) -> Array:
        """Each knot derives and factorises now, rather than in a period of the run."""
        for knot in self.knots.values():
            knot.energy(self.first.start[None], np.zeros(1))
            knot.kick(self.first.start, knot.momentum(self.first.start))
        return self.first.start

    @property
    def sensor_map(self) -> Array:
        return self.first.sensor_map

    def _blend(self, t: float, ahead: int = 0) -> Blend:
        """That in force as the sample at `t` is taken, or so many periods later."""
        block, row = divmod(round((t - self.start_s) / self.schedule.period_s) + ahead, _BLOCK)
        if block not in self._blocks:
            self._blocks.pop(block - 3, None)
            corners, shares = (part.tolist() for part in self.schedule.blends(block * _BLOCK + np.arange(_BLOCK)))
            self._blocks[block] = [
                {knot: share for knot, share in zip(*pair, strict=True) if share}
                for pair in zip(corners, shares, strict=True)
            ]
        return self._blocks[block][row]

    def _energy(self, blend: Blend, state: Array, t: float) -> float:
        return sum(share * self.knots[knot].energy(state[None], np.array([t]))[0] for knot, share in blend.items())

    def _changed(self, state: Array, old: Blend, new: Blend) -> Array:
        momenta = {knot: self.knots[knot].momentum(state) for knot in old | new}
        lost = np.sum([(old.get(knot, 0) - new.get(knot, 0)) * momenta[knot] for knot in momenta], axis=0)
        if not np.abs(lost).max() > _ROUND_OFF * np.abs(momenta[next(iter(new))]).max():
            return state
        return state + sum(share * self.knots[knot].kick(state, lost) for knot, share in new.items())

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        old, new, flows = self._blend(t), self._blend(t, 1), np.zeros(self.actuators + 2)
        if new != old:
            before, state = self._energy(old, state, t), self._changed(state, old, new)
            flows[-1] = self._energy(new, state, t) - before
        after = np.zeros(len(state))
        for knot, share in new.items():
            reached, trace = self.knots[knot].advance(state, forces, t)
            (own,) = self.knots[knot].flows(trace[None])
            after += share * reached
            flows[: len(own)] += share * own
        return after, flows

    def flows(self, traces: Array) -> Array:
        return traces

    def disturbed(self, state: Array, change: Array) -> Array:
        return self.first.disturbed(state, change)

    def energy(self, states: Array, times: Array) -> Array:
        blends, total = list(map(self._blend, times.tolist())), np.zeros(len(states))
        for knot in set[int]().union(*blends):
            total += np.array([blend.get(knot, 0.0) for blend in blends]) * self.knots[knot].energy(states, times)
        return total
