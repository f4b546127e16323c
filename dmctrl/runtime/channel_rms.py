"""The rms of each channel over the last half of a run."""

from collections.abc import Callable, Mapping

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.runtime.last_half import LastHalf


class ChannelRms:
    def __init__(self, plant: Plant, references: Callable[[], Mapping[str, Signal]]) -> None:
        """The `references` may get other signals during the run."""
        self._names = [f"sensor.{name}" for name in plant.sensors]
        self._names += [f"force.{name}" for name in (*plant.actuators, *plant.exciters)]
        self._names += [f"error.{name}" for name in references()]
        self._references, self._places = references, [list(plant.sensors).index(name) for name in references()]
        self._period_s, self._squares = plant.period, LastHalf(len(self._names))

    def add(self, indices: np.ndarray, readings: Array, forces: Array, excitation: Array) -> None:
        """A row for each sample."""
        errors = (
            readings[:, place] - signal(self._period_s * indices)
            for place, signal in zip(self._places, self._references().values(), strict=True)
        )
        self._squares.add(np.column_stack([readings, forces, excitation, *errors]) ** 2)

    def rms(self) -> dict[str, float]:
        squares = self._squares.mean()
        return {} if squares is None else dict(zip(self._names, np.sqrt(squares).tolist(), strict=True))
