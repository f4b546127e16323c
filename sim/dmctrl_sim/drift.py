"""A rig whose parameters change with time, as a blend of rigs whose parameters do not.

The parameters' values lie in a grid of knots. Each period is the mean of that period at the corners of the simplex
that holds them, which is exact at a knot and of second order between knots. The values change between periods. The
coordinates and their momenta then stay, and the change in energy is the parameters' work.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import NoSolutionError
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
    exciters: int
    _blocks: dict[int, list[Blend]] = field(default_factory=dict)

    @cached_property
    def start(self) -> Array:
        """Each knot derives and factorises now, rather than in a period of the run."""
        for knot in self.knots.values():
            knot.energy(self.first.start[None], np.zeros(1))
            knot.kick(self.first.start, knot.momentum(self.first.start))
            with suppress(NoSolutionError):
                knot.advance(self.first.start, np.zeros(self.actuators + self.exciters), self.start_s)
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

    def _changed(self, state: Array, old: Blend, new: Blend, t: float) -> tuple[Array, float]:
        """The state under the new values, and their work."""
        gains = {knot: new.get(knot, 0.0) - old.get(knot, 0.0) for knot in old | new}
        momenta = np.array([self.knots[knot].momentum(state) for knot in gains])
        gained = np.dot(list(gains.values()), momenta)
        if not gained.dot(gained) > _ROUND_OFF**2 * momenta[0].dot(momenta[0]):
            return state, self._energy(gains, state, t)
        after = state - sum(share * self.knots[knot].kick(state, gained) for knot, share in new.items())
        return after, self._energy(new, after, t) - self._energy(old, state, t)

    def advance(self, state: Array, forces: Array, t: float) -> tuple[Array, Array]:
        """The trace is a record, since flows cost far less when each knot gets many periods at once."""
        old, new, work = self._blend(t), self._blend(t, 1), 0.0
        if new != old:
            state, work = self._changed(state, old, new, t)
        after, traces = np.zeros(len(state)), {}
        for knot, share in new.items():
            reached, traces[knot] = self.knots[knot].advance(state, forces, t)
            after += share * reached
        return after, np.array([work, new, traces], dtype=object)

    def flows(self, traces: Array) -> Array:
        (work, blends, knot_traces), flows = traces.T, np.zeros((len(traces), self.actuators + 2))
        flows[:, -1] = work
        for knot, rows, shares in _by_knot(blends):
            part = self.knots[knot].flows(np.array([knot_traces[row][knot] for row in rows]))
            flows[rows, : part.shape[1]] += shares[:, None] * part
        return flows

    def disturbed(self, state: Array, change: Array) -> Array:
        return self.first.disturbed(state, change)

    def energy(self, states: Array, times: Array) -> Array:
        total = np.zeros(len(states))
        for knot, rows, shares in _by_knot(list(map(self._blend, times.tolist()))):
            total[rows] += shares * self.knots[knot].energy(states[rows], times[rows])
        return total


def _by_knot(blends: Sequence[Blend]) -> Iterator[tuple[int, list[int], Array]]:
    """Each that has a share in some of them: their places, and those shares."""
    for knot in sorted(set[int]().union(*blends)):
        rows = [row for row, blend in enumerate(blends) if knot in blend]
        yield knot, rows, np.array([blends[row][knot] for row in rows])
