"""The rms of each channel over the last half of a run."""

from collections.abc import Callable, Mapping

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.plant.plant import Plant
from dmctrl.runtime.last_half import LastHalf
from dmctrl.runtime.link import Sample

_BATCH = 32


class ChannelRms:
    def __init__(self, plant: Plant, references: Callable[[], Mapping[str, Signal]]) -> None:
        """The `references` may get other signals during the run."""
        self._names = [f"sensor.{name}" for name in plant.sensors]
        self._names += [f"force.{name}" for name in (*plant.actuators, *plant.exciters)]
        self._names += [f"error.{name}" for name in references()]
        self._references, self._places = references, [list(plant.sensors).index(name) for name in references()]
        self._period_s, self._samples, self._squares = plant.period, list[Sample](), LastHalf(len(self._names))

    def add(self, sample: Sample) -> None:
        self._samples.append(sample)
        if len(self._samples) == _BATCH:
            self._sum()

    def _sum(self) -> None:
        samples, self._samples = self._samples, []
        readings, forces = np.array([one.sensors for one in samples]), np.array([one.applied for one in samples])
        excitation = np.array([one.excitation for one in samples])
        t = self._period_s * np.array([one.index for one in samples])
        errors = (
            readings[:, place] - signal(t)
            for place, signal in zip(self._places, self._references().values(), strict=True)
        )
        self._squares.add(np.column_stack([readings, forces, excitation, *errors]) ** 2)

    def rms(self) -> dict[str, float]:
        if self._samples:
            self._sum()
        squares = self._squares.mean()
        return {} if squares is None else dict(zip(self._names, np.sqrt(squares).tolist(), strict=True))
