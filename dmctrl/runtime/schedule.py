"""The last word on what is sent: finite, within the limits, with a fallback for a failed solve."""

import numpy as np

from dmctrl.planning.limits import ForceLimits
from dmctrl.runtime.hardware import Command
from dmctrl.types import Array


class Schedule:
    """Turns a controller's answers into commands, and remembers what the device was given for each period."""

    def __init__(self, limits: ForceLimits, memory: int, end: int | None) -> None:
        """It remembers the newest `memory` periods. From period `end` on, every force is zero."""
        self._limits, self._end = limits, end
        self._width = len(limits.force)
        self._forces, self._periods = np.zeros((memory, self._width)), np.full(memory, -1)
        self._answer = Command(0, np.zeros((0, self._width)))

    def sent(self, first: int, count: int) -> Array:
        """The forces given for `count` periods from `first`; zero where there is none, as on the device."""
        periods = np.arange(first, first + count)
        slots = periods % len(self._periods)
        return self._forces[slots] * (self._periods[slots] == periods)[:, None]

    def command(self, first: int, answer: Array | None, count: int) -> tuple[Command, bool]:
        """The command for `count` periods from `first`, and whether `answer` was usable.

        If it was not, the last usable answer's tail stands in. Zeros follow an answer that is too short.
        """
        if answer is not None and (answer.ndim != 2 or answer.shape[1] != self._width):
            raise ValueError(f"a controller must return periods x {self._width} forces, not {answer.shape}")
        usable = answer is not None and bool(np.isfinite(answer[:count]).all())
        if usable and answer is not None:
            self._answer = Command(first, answer)
        wanted = self._answer.forces[first - self._answer.first :][:count]
        if self._end is not None:
            wanted = wanted[: max(self._end - first, 0)]
        forces: Array = np.zeros((count, self._width))
        forces[: len(wanted)] = wanted
        if not usable:
            forces[~np.isfinite(forces)] = 0  # the tail beyond `count` was never checked
        forces = self._limits.enforce(forces, before=self.sent(first - 1, 1)[0])

        periods = np.arange(first, first + count)
        slots = periods % len(self._periods)
        self._forces[slots], self._periods[slots] = forces, periods
        return Command(first, forces), usable
