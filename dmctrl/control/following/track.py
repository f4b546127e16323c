"""A reference that is worked out as the run goes on, a little ahead of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.control.following.preview import Preview
from dmctrl.control.reference import Reference
from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits
from dmctrl.systems.sampled import SampledModel

_KEPT = 1200  # periods: the longest horizon, and the longest delay either way
_BLOCK = 512
_FAR = 10**6  # periods ahead, which stands for wherever it ends
_SMOOTHING, _LARGEST = 0.3, 1e30


class Fade(NamedTuple):
    """A step in the reference is made smoothly, by taking off a share of it."""

    first: int
    periods: int
    step: Array

    def at(self, periods: np.ndarray) -> Array:
        """A fade that is to come takes off all of its step."""
        done = np.clip((periods - self.first) / self.periods, 0, 1)
        return np.outer(1 - done**3 * (10 - 15 * done + 6 * done**2), self.step)


class Goal(NamedTuple):
    signals: Mapping[str, Signal]  # by sensor
    period_s: float
    fades: tuple[Fade, ...] = ()

    def values(self, first: int, count: int) -> Array:
        """A signal need be finite only while the run lasts, and after that it stays."""
        periods = first + np.arange(count)
        values = np.column_stack([signal(self.period_s * periods) for signal in self.signals.values()])
        last = np.maximum.accumulate(np.where(np.abs(values) <= _LARGEST, np.arange(count)[:, None], 0))
        return np.nan_to_num(np.take_along_axis(values, last, 0), posinf=0, neginf=0) - sum(
            fade.at(periods) for fade in self.fades
        )

    def redirected(self, signals: Mapping[str, Signal], first: int, periods: int) -> "Goal":
        """From period `first` on, over so many periods."""
        before, after = (Goal(goal, self.period_s).values(first, 1)[0] for goal in (self.signals, signals))
        fades = tuple(fade for fade in self.fades if fade.first + fade.periods > first)
        return Goal(signals, self.period_s, (*fades, Fade(first, periods, after - before)))


class Generator(NamedTuple):
    """The law's model under a Preview."""

    preview: Preview
    sensors: Sequence[int]
    limits: ForceLimits
    # For a nonlinear model: its state to the Preview's, and an error in that to the force that would make it.
    to_linear: Array | None = None
    to_force: Array | None = None


class Track(Reference):
    """It belongs to one run. Every state is one that the model reaches under its forces."""

    def __init__(self, model: SampledModel, generator: Generator, goal: Goal, start: Array, start_s: float) -> None:
        self.model, self.generator, self.goal = model, generator, goal
        self._cuts = len(start), len(start) + len(model.rest_force)
        # Each row has a state, the last period's forces, and the force that stands for the model's nonlinearity.
        self._rows = np.zeros((2 * _KEPT, len(start) + 2 * len(model.rest_force)))
        self._rows[0, : len(start)], self._oldest, self._newest = start, 0, 0
        self._values: Array = np.zeros((0, 0))
        self._first_value = 0
        super().__init__(model, start_s)
        self.has_set_point = True

    def redirect(self, signals: Mapping[str, Signal], first: int, periods: int) -> None:
        self.goal = self.goal.redirected(signals, first, periods)
        self._newest, self._values = min(self._newest, first), np.zeros((0, 0))

    def _span(self, first: int, count: int) -> Array:
        while self._newest < first + count - 1:
            self._extend()
        return self._rows[first - self._oldest :][:count]

    def _extend(self) -> None:
        index, model, (preview, sensors, limits, to_linear, to_force) = self._newest, self.model, self.generator
        if index - self._oldest + 1 == len(self._rows):
            self._rows[:_KEPT], self._oldest = self._rows[_KEPT:], self._oldest + _KEPT
        if not 0 <= index - self._first_value <= len(self._values) - preview.length:
            self._values = self.goal.values(index, preview.length + _BLOCK) - model.readings[sensors]
            self._first_value = index
        (size, end), row = self._cuts, self._rows[index - self._oldest]
        state, before, residue = row[:size], row[size:end], row[end:]
        values, linear = self._values[index - self._first_value :][: preview.length], state
        if to_linear is not None:
            linear = to_linear @ state
            values = values - (model.C[sensors] @ state - preview.rows @ linear)
        wanted = model.rest_force + preview.gains @ values.ravel() - preview.feedback @ linear - residue
        force = limits.enforce(wanted[None], before if index else wanted)[0]
        after = model.A @ state + model.B @ (force - model.rest_force)
        if to_linear is not None and to_force is not None:
            after = model.advance(state, force, self.start_s + index * model.period)
            missed = to_linear @ after - preview.model.A @ linear - preview.model.B @ (force - model.rest_force)
            residue = residue + _SMOOTHING * (to_force @ missed - residue)
        np.concatenate((after, force, residue), out=self._rows[index + 1 - self._oldest])
        self._newest += 1

    def state(self, index: int) -> Array:
        return self._span(index, 1)[0, : self._cuts[0]]

    def window(self, first: int, count: int) -> Array:
        return self._span(first, count)[:, : self._cuts[0]]

    def planned(self, first: int, count: int) -> Array:
        return self._span(first + 1, count)[:, self._cuts[0] : self._cuts[1]].copy()

    def reading(self, index: int) -> Array:
        return self.model.readings + self.model.C @ self.state(index if index < self._newest + _FAR else self._newest)

    def opening(self, periods: int) -> Array:
        return self.planned(0, periods)
