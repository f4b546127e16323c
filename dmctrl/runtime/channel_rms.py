"""The rms of each channel over the last half of a run."""

from collections.abc import Callable, Mapping

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.plant.plant import Plant
from dmctrl.runtime.last_half import LastHalf

_BATCH = 512  # samples


class ChannelRms:
    def __init__(self, plant: Plant, references: Callable[[], Mapping[str, Signal]]) -> None:
        """The `references` may get other signals during the run."""
        self._names = [f"sensor.{name}" for name in plant.sensors]
        self._names += [f"force.{name}" for name in (*plant.actuators, *plant.exciters)]
        self._names += [f"error.{name}" for name in references()]
        self._references, self._places = references, [list(plant.sensors).index(name) for name in references()]
        self._period_s, self._squares = plant.period, LastHalf(len(self._names))
        self._cuts = np.cumsum([1, 1, len(plant.sensors), len(plant.actuators) + len(plant.exciters)]).tolist()
        self._rows = bytearray()

    def add(self, samples: bytearray) -> None:
        """As log/rows.py has them."""
        self._rows += samples
        if len(self._rows) >= _BATCH * 8 * self._cuts[-1] or self._places:  # a reference may soon be another
            self._sum()

    def _sum(self) -> None:
        if not self._rows:
            return
        rows, self._rows = np.frombuffer(self._rows).reshape(-1, self._cuts[-1]), bytearray()
        indices, readings = rows[:, 0], rows[:, self._cuts[1] : self._cuts[2]]
        errors = (
            readings[:, place] - signal(self._period_s * indices)
            for place, signal in zip(self._places, self._references().values(), strict=True)
        )
        self._squares.add(np.column_stack([rows[:, self._cuts[1] :], *errors]) ** 2)

    def rms(self) -> dict[str, float]:
        self._sum()
        squares = self._squares.mean()
        return {} if squares is None else dict(zip(self._names, np.sqrt(squares).tolist(), strict=True))
