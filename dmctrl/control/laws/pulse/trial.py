"""Pulses tried on a struck model, to choose their modes and their strength. They have no poles to check instead."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.control.laws.pulse.balance import Variant
from dmctrl.control.laws.pulse.observer import ImpactObserver
from dmctrl.control.laws.pulse.train import PulseTrain
from dmctrl.core.types import Array

RIDGES = (0.1, 0.5, 1.5, 4.0, 10.0)
_NEGLIGIBLE = 1e-3  # of the strike's energy
_FED = 1.05  # a pulse bends the structure for as long as it lasts, which may store a little
_AS_GOOD = 1.03  # fewer modes are preferred unless they leave so much more energy


class Choice(NamedTuple):
    """With the energies that it leaves, over those with no control."""

    modes: int
    ridge: float
    nominal_mean: float
    worst_mean: float
    highest: float  # on any of the rigs, at any instant

    @property
    def adds_energy(self) -> bool:
        return self.highest > _FED


class Trial(NamedTuple):
    rigs: Sequence[Variant]  # the nominal one first
    strike: Array  # the first state. A small one meets no limit, which is when spillover is worst
    observer: ImpactObserver
    train_of: Callable[[int, float], PulseTrain]  # for a count of modes and a ridge
    delay: int
    ticks: int

    def best(self, counts: Sequence[int]) -> Choice:
        """`counts` rise. If every choice adds energy, it is the last that was tried."""
        best = self._strongest(counts[-1])
        for count in reversed(counts[:-1]):
            fewer = self._strongest(count)
            if not best.adds_energy and (fewer.adds_energy or fewer.worst_mean > _AS_GOOD * best.worst_mean):
                break
            best = fewer
        return best

    def _strongest(self, count: int) -> Choice:
        """With the least ridge that adds no energy."""
        for ridge in RIDGES:
            choice = Choice(count, ridge, 0.0, 0.0, 0.0)
            for rig in reversed(self.rigs):
                mean, highest = self._energy_ratios(rig, self.train_of(count, ridge))
                choice = Choice(count, ridge, mean, max(mean, choice.worst_mean), max(highest, choice.highest))
                if choice.adds_energy:
                    break
            else:
                break
        return choice

    def _energy_ratios(self, rig: Variant, train: PulseTrain) -> list[float]:
        """The mean and the highest, with no noise."""
        model, filtering, delay = rig.model, self.observer.init(), self.delay
        states = np.zeros((self.ticks + 1, len(self.strike), 2))  # with pulses, and with none
        states[0], forces = self.strike[:, None], np.zeros((self.ticks + delay + 1, model.B.shape[1]))
        with np.errstate(all="ignore"):
            for index in range(self.ticks):  # the force of period k is in row k + 1
                estimate = self.observer.after_impact(filtering, forces[index], model.C.dot(states[index, :, 0]))
                forces[index + delay + 1] = train.forces(index + delay, estimate, forces[index + 1 :][:delay])[0]
                states[index + 1] = model.A.dot(states[index])
                states[index + 1, :, 0] += model.B.dot(forces[index + 1])
            pulsed, free = (states * (rig.energy @ states)).sum(axis=1).T
            ratios = pulsed.sum() / free.sum(), (pulsed / np.maximum(free, _NEGLIGIBLE * free[0])).max()
        return np.nan_to_num(ratios, nan=np.inf).tolist()
