"""The model's modes as the monitor uses them: to turn readings into energy, and forces into the most that they can do.

Each mode has a complex amplitude z, whose squared modulus is its energy:

    z(k+1) = exp(-decay + i turn) z(k) + drives . f(k),    readings = Re(shapes z).

A rig's frequencies are not the model's, so what is needed at another frequency is interpolated between the modes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array, Complex
from dmctrl.systems.linear import LinearSystem

_LONGEST_CYCLE = 4000  # samples. A slower mode counts as drift, or one spectrum would stall the loop
_LOWEST = 0.6  # of the fundamental's frequency: no rig is softer than that
_NEAR_A_NODE, _CLOSE = 0.1, 0.6  # a share of what is seen of another mode; and of the fundamental's frequency


@dataclass(frozen=True)
class ModalTable:
    turns: Array  # rad a period, ascending
    decays: Array  # of the amplitude, a period
    shapes: Complex  # modes x sensors, over each sensor's range
    drives: Complex  # modes x actuators

    @staticmethod
    def of(model: LinearSystem, energy: Array, ranges: Array) -> "ModalTable":
        """The modes that vibrate and that a sensor sees. `energy` is a quadratic form on the model's state."""
        poles, left, right = linalg.eig(model.A, left=True)
        sizes = np.sqrt(2 * np.abs(np.einsum("im,ij,jm->m", right.conj(), energy, right, optimize=True)))
        turns, decays = np.angle(poles), -np.log(np.maximum(np.abs(poles), 1e-300))
        kept = np.flatnonzero((turns > 2 * np.pi / _LONGEST_CYCLE) & (decays < turns) & (sizes > 0))
        kept = kept[np.argsort(turns[kept])]
        shapes = 2 * (model.C @ right[:, kept] / sizes[kept]).T / ranges
        visibility = np.linalg.norm(shapes, axis=1) * turns[kept]
        is_seen = visibility > 1e-6 * visibility.max(initial=0)
        kept = kept[is_seen]
        left, right = left[:, kept].conj(), right[:, kept]
        drives = left.T @ model.B * (sizes[kept] / (left * right).sum(axis=0))[:, None]
        return ModalTable(turns[kept], np.maximum(decays[kept], 0), shapes[is_seen], drives)

    @cached_property
    def cycle(self) -> int:
        """The fundamental's period, in samples. It is a multiple of four."""
        return 4 * max(round(np.pi / 2 / self.turns[0]), 2)

    @property
    def lowest_turn(self) -> float:
        return _LOWEST * float(self.turns[0])

    def _between_modes(self, values: Array, turns: Array | float) -> Array:
        """A power law from each mode to the next."""
        return np.exp(np.interp(np.log(np.maximum(turns, 1e-300)), np.log(self.turns), np.log(values + 1e-300)))

    @cached_property
    def _weights(self) -> Array:
        """A mode that is hardly seen would make much energy of what leaks into it from the others. So none counts as
        seen far worse than its neighbours or the modes below it, and modes too close to tell apart count as the best.
        """
        seen, turns = np.linalg.norm(self.shapes, axis=1) ** 2, self.turns
        beside = np.minimum(np.append(seen[1:], 0), np.append(seen[1:2].sum(), seen[:-1]))
        masses = 1 / np.maximum(seen, _NEAR_A_NODE * beside) / turns**2
        masses = np.where(np.abs(turns[:, None] - turns) < _CLOSE * turns[0], masses, np.inf).min(axis=1)
        return np.minimum(masses, np.minimum.accumulate(masses) / _NEAR_A_NODE) * turns**2

    def weight(self, turns: Array) -> Array:
        """The energy of a vibration whose readings have an amplitude of one."""
        weights = self._weights
        # Below the fundamental, the law from the first mode to the second goes on. For a beam that is omega^2.
        octave = self.turns[0] * np.array([1.0, 2.0])
        power = np.clip(np.diff(np.log2(self._between_modes(weights, octave))), 0, 2)
        return self._between_modes(weights, turns) * np.clip(turns / self.turns[0], _LOWEST, 1) ** power

    def drive(self, turns: Array) -> Array:
        """The modulus of `drives`, one row a frequency."""
        return np.column_stack([np.interp(turns, self.turns, np.abs(column)) for column in self.drives.T])

    def decay(self, turns: Array | float) -> Array:
        return self._between_modes(self.decays, turns)

    def nearest(self, turn: float) -> int:
        return int(np.abs(np.log(self.turns / turn)).argmin())
