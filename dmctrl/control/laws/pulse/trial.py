"""Pulses tried on a struck model, to choose their modes, strength and timing. They have no poles to check."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.control.laws.pulse.balance import Variant
from dmctrl.control.laws.pulse.observer import ImpactObserver
from dmctrl.control.laws.pulse.train import PulseTrain
from dmctrl.core.types import Array

RIDGES = (0.1, 0.5, 1.5, 4.0, 10.0)
_LONGER = 1.6  # each wait over the one before, up to a cycle
_NEGLIGIBLE = 1e-3  # of the strike's energy
_FED = 1.05  # a pulse bends the structure for as long as it lasts, which may store a little
_AS_GOOD = 1.03  # modes are given up for stronger or prompter pulses, unless that leaves so much more energy


class Choice(NamedTuple):
    """With the energies that it leaves, over those with no control."""

    modes: int
    ridge: float
    wait: int  # readings, from an impact's detection to the first pulse
    nominal_mean: float = 0.0
    worst_mean: float = 0.0
    worst_late: float = 0.0  # the mean over the last half
    highest: float = 0.0  # on any of the rigs, at any instant

    @property
    def adds_energy(self) -> bool:
        return self.highest > _FED

    @property
    def cost(self) -> float:
        """The mean alone would favour a prompt start, and leave a mode ringing for it."""
        return math.inf if self.adds_energy else self.worst_mean + self.worst_late


class Trial(NamedTuple):
    rigs: Sequence[Variant]  # the nominal one first
    strikes: Array  # first states. A small one meets no limit, which is when spillover is worst
    observer: ImpactObserver
    train_of: Callable[[int, float], PulseTrain]  # for a count of modes and a ridge
    delay: int
    ticks: int
    cycle: int  # of the main vibration, in periods

    def best(self, counts: Sequence[int]) -> Choice:
        """`counts` rise. If every choice adds energy, it is the last that was tried."""
        best = self._strongest(counts[-1])
        for count in reversed(counts[:-1]):
            if not best.adds_energy and (best.ridge, best.wait) == (RIDGES[0], self.observer.wait):
                break
            fewer = self._strongest(count)
            is_bolder = fewer.ridge < best.ridge or fewer.wait < best.wait
            if not (best.adds_energy or (is_bolder and fewer.cost <= _AS_GOOD * best.cost)):
                break
            best = fewer
        return best

    def _strongest(self, count: int) -> Choice:
        """With the least ridge that adds no energy."""
        for ridge in RIDGES:
            choice = self._promptest(count, ridge)
            if not choice.adds_energy and not (choice := self._followed(choice)).adds_energy:
                break
        return choice

    def _promptest(self, count: int, ridge: float) -> Choice:
        """With the shortest wait after which the first pulses add no energy, whatever the modes' phases."""
        least, most = self.observer.wait, max(self.cycle, self.observer.wait)
        for wait in np.geomspace(least, most, round(math.log(most / least, _LONGER)) + 1).round().astype(int).tolist():
            choice = Choice(count, ridge, wait)
            for rig, strike in zip(itertools.cycle(self.rigs), self.strikes[1:]):
                if (choice := self._tried(choice, rig, strike, wait + self.cycle)[0]).adds_energy:
                    break
            else:
                break
        return choice

    def _followed(self, choice: Choice) -> Choice:
        """The first strike, to its end on each rig."""
        for rig in reversed(self.rigs):
            choice, mean, late = self._tried(choice, rig, self.strikes[0], self.ticks)
            worst_mean, worst_late = max(mean, choice.worst_mean), max(late, choice.worst_late)
            choice = choice._replace(nominal_mean=mean, worst_mean=worst_mean, worst_late=worst_late)
            if choice.adds_energy:
                break
        return choice

    def _tried(self, choice: Choice, rig: Variant, strike: Array, ticks: int) -> tuple[Choice, float, float]:
        """With no noise. Also the mean energy and that of the last half, over those with no control."""
        observer, train = self.observer.waiting(choice.wait), self.train_of(choice.modes, choice.ridge)
        model, filtering, delay = rig.model, observer.init(), self.delay
        states = np.zeros((ticks + 1, len(strike), 2))  # with pulses, and with none
        states[0], forces = strike[:, None], np.zeros((ticks + delay + 1, model.B.shape[1]))
        with np.errstate(all="ignore"):
            for index in range(ticks):  # the force of period k is in row k + 1
                estimate = observer.after_impact(filtering, forces[index], model.C.dot(states[index, :, 0]))
                forces[index + delay + 1] = train.forces(index + delay, estimate, forces[index + 1 :][:delay])[0]
                states[index + 1] = model.A.dot(states[index])
                states[index + 1, :, 0] += model.B.dot(forces[index + 1])
            pulsed, free = (states * (rig.energy @ states)).sum(axis=1).T
            # A damper takes energy in steps, twice a cycle, and a pulse may only have put one of them off.
            envelope = np.maximum(np.pad(free, (self.cycle // 2, 0), "edge")[: len(free)], _NEGLIGIBLE * free[0])
            late = pulsed[ticks // 2 :].sum() / envelope[ticks // 2 :].sum()
            ratios = (pulsed / envelope).max(), pulsed.sum() / free.sum(), late
        highest, mean, late = np.nan_to_num(ratios, nan=np.inf).tolist()
        return choice._replace(highest=max(highest, choice.highest)), mean, late
