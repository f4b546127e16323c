"""The last word on what is sent: finite, within the limits, with a fallback for a failed solve."""

import math
from typing import NamedTuple

import numpy as np

from dmctrl.control.controller import Command
from dmctrl.control.core.core import Core
from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits

LONGEST_S = 0.5
_MOST_CYCLES = 2  # of the fundamental, in each of the two moving averages
_SHORTEST_STEP_S = 0.1
_LEAST_FORCE = 1e-3  # of the limit
_FEWEST_PERIODS = 8
_RECENT = 8  # the level is the mean over the window's last part, of so many


class LetDown(NamedTuple):
    """The end of a run that holds a force. To drop it would swing the structure as far the other way."""

    shares: Array  # of the held forces, in each period after the run; the last is zero
    window: int  # the run's last so many periods show whether a force is held
    period_s: float
    bearable: tuple[Array | float, Array | float]  # the lowest and the highest forces that can count as held

    @staticmethod
    def shaped(cycle_s: float, period_s: float, bearable: tuple[Array | float, Array | float]) -> "LetDown":
        """An input shaper for a fundamental whose period is `cycle_s`.

        The rate of fall is a convolution. A moving average over whole cycles leaves that mode still, and so do two
        equal steps half a cycle apart. Two such averages also bear an error in the frequency.
        """
        room, cycle = math.floor(LONGEST_S / period_s + 1e-9), max(cycle_s / period_s, 1.0)
        if 2 * cycle <= room:
            shaper = np.ones(round(min(room // (2 * cycle), _MOST_CYCLES) * cycle))
            room = min(room, 2 * len(shaper))
        elif cycle <= room:
            shaper = np.ones(round(cycle))
        elif cycle / 2 + max(_SHORTEST_STEP_S / period_s, 2) <= room:
            shaper = np.array([1.0, *np.zeros(max(round(cycle / 2) - 1, 0)), 1.0])
        else:
            shaper = np.ones(1)
        fallen = np.cumsum(np.convolve(shaper, np.ones(max(room - len(shaper), 0) + 1)))
        window = max(round(min(cycle_s, LONGEST_S) / period_s), _FEWEST_PERIODS)
        return LetDown(1 - fallen / fallen[-1], window, period_s, bearable)


def held_forces(forces: Array, limits: Array) -> Array:
    """The level at which `forces` (periods x actuators) end. It is zero for noise, or a swing about zero."""
    level = forces[-max(len(forces) // _RECENT, 1) :].mean(axis=0)
    is_steady = np.abs(forces.mean(axis=0)) > forces.std(axis=0) / 2
    return level * (is_steady & (np.abs(level) > _LEAST_FORCE * limits))


class CommandBuffer:
    """Turns a controller's answers into commands, and remembers what the device was given for each period."""

    def __init__(
        self,
        limits: ForceLimits,
        memory: int,
        end: int | None,
        let_down: LetDown | None = None,
        is_open_loop: bool = False,
    ) -> None:
        """It remembers the newest `memory` periods. From period `end` on every force is zero, or is let down to it."""
        memory += let_down.window if let_down else 0
        self._limits, self._end, self._memory = limits, end, memory
        self._let_down, self._is_open_loop = let_down, is_open_loop
        self._width = len(limits.force)
        self._forces, self._oldest = np.zeros((2 * memory, self._width)), -1  # and the period of its first row
        self._answer: tuple[int, Array] = 0, np.zeros((0, self._width))  # the last usable one, after its first period
        self._held: Array = np.zeros(self._width)  # at the end
        self._core: Core | None = None

    @property
    def ends_holding(self) -> bool:
        """Once the run's last period is commanded."""
        return bool(self._held.any())

    def _make_room(self, end: int) -> None:
        if end > self._oldest + len(self._forces):
            oldest = end - self._memory
            kept = self._forces[oldest - self._oldest :].copy()
            self._forces[: len(kept)], self._forces[len(kept) :], self._oldest = kept, 0, oldest

    def _rows(self, first: int, count: int) -> Array:
        self._make_room(first + count)
        return self._forces[first - self._oldest : first - self._oldest + count]

    def sent(self, first: int, count: int) -> Array:
        """The forces given for `count` periods from `first`; zero where there is none, as on the device."""
        return self._rows(first, count).copy()

    def row_for(self, index: int, reach: int) -> int | None:
        """That of the period before sample `index`, for the core to write a command that ends `reach` periods after it.

        None if the command reaches the end of the run.
        """
        if self._end is not None and index + reach >= self._end:
            return None
        self._make_room(index + reach)
        return index - 1 - self._oldest

    def share_with(self, core: Core, count: int) -> None:
        """It then writes each command of `count` periods, until the run nears its end."""
        core.send_to(self._forces, self._limits, count)
        self._core, self._count = core, count

    def written_by(self, core: Core, first: int, count: int) -> Command:
        self._answer = first, core.capped
        return Command(first, self.sent(first, count))

    def command(self, first: int, answer: Array | None, count: int) -> tuple[Command, bool]:
        """The command for `count` periods from `first`, and whether `answer` was usable.

        If it was not, the last usable answer's tail stands in. Zeros follow an answer that is too short.
        """
        if answer is not None and (answer.ndim != 2 or answer.shape[1] != self._width):
            raise ValueError(f"a controller must return periods x {self._width} forces, not {answer.shape}")
        if answer is not None and self._core and count == self._count:
            row = self.row_for(first, count)
            if row is not None and self._core.command(row + 1, answer):
                self._answer = first, answer
                return Command(first, self._forces[row + 1 : row + 1 + count].copy()), True
        if answer is not None and np.count_nonzero(np.isfinite(forces := answer[:count])) == forces.size:
            usable, self._answer = True, (first, answer)
        else:
            usable, forces = False, self._tail(first)[:count]
            forces = np.where(np.isfinite(forces), forces, 0)  # the tail beyond `count` was never checked
        known = len(forces) if self._end is None else min(len(forces), max(self._end - first, 0))
        if known < count:
            forces = np.concatenate((forces[:known], np.zeros((count - known, self._width))))
        rows = self._rows(first - 1, count + 1)
        rows[1:] = forces = self._limits.enforce(forces, before=rows[0])
        if self._let_down and self._end is not None and first + count >= self._end:
            self._ramp(self._let_down, self._end, first, forces)
            rows[1:] = forces = self._limits.enforce(forces, before=rows[0])
        return Command(first, forces), usable

    def _tail(self, first: int) -> Array:
        began, forces = self._answer
        return forces[first - began :]

    def _ramp(self, let_down: LetDown, end: int, first: int, forces: Array) -> None:
        """Fill in those of `forces` that come after the run."""
        if first < end:
            window = min(let_down.window, end)
            last = self._rows(end - window, window)
            self._held = held_forces(last, self._limits.force)
            if self._is_open_loop:  # stored forces have no noise, and those that would have gone on are cut short
                goes_on = self._tail(end)[:1].any(axis=0)
                self._held = np.where(goes_on | (self._held != 0), last[-1], 0.0)
            self._held = np.clip(self._held, *let_down.bearable)
        after = forces[max(end - first, 0) :]
        shares = let_down.shares[max(first - end, 0) :][: len(after)]
        after[:] = 0
        after[: len(shares)] = np.outer(shares, self._held)
