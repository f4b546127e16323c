"""What the actuators and the structure may do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array


@dataclass(frozen=True)
class ForceLimits:
    """One entry an actuator; infinity where there is no limit."""

    force: Array  # N
    change: Array  # N from one period to the next: the slew limit times the period

    @cached_property
    def has_slew(self) -> bool:
        return bool(np.isfinite(self.change).any())

    @cached_property
    def unit(self) -> Array:
        """By which a QP scales each force: its limit, or else the largest limit that there is."""
        is_finite = np.isfinite(self.force)
        return np.where(is_finite, self.force, self.force[is_finite].max() if is_finite.any() else 1.0)

    @cached_property
    def _least(self) -> Array:
        return -self.force

    def enforce(self, forces: Array, before: Array) -> Array:
        """Finite `forces` (periods x actuators), clipped to both limits. `before` precedes the first row."""
        forces = np.minimum(np.maximum(forces, self._least), self.force)
        if not self.has_slew or (np.abs(np.diff(forces, axis=0, prepend=[before])) <= self.change).all():
            return forces
        for row in forces:
            row[:] = before = np.minimum(np.maximum(row, before - self.change), before + self.change)
        return forces


class StateLimits(NamedTuple):
    """lower <= rows x <= upper, from the time `after` on. Neighbouring rows should be neighbouring places."""

    rows: sparse.csr_array
    lower: Array
    upper: Array
    after: Array  # s
    scale: Array  # the size of the motion, in each row's unit
    labels: Sequence[str]  # what each row is, and where

    @staticmethod
    def joined(parts: Sequence["StateLimits"], state_size: int) -> "StateLimits":
        rows = sparse.vstack([sparse.csr_array((0, state_size)), *(part.rows for part in parts)], format="csr")
        lower, upper, after, scale = (np.concatenate([[], *(part[at] for part in parts)]) for at in range(1, 5))
        return StateLimits(rows, lower, upper, after, scale, [label for part in parts for label in part.labels])

    def excess(self, values: Array, times: Array) -> Array:
        """How far `values` (times x rows) are outside, over `scale`. Negative inside; -inf where no limit holds."""
        outside = np.maximum(self.lower - values, values - self.upper) / self.scale
        return np.where(times[:, None] >= self.after * (1 - 1e-12), outside, -np.inf)

    def breach(
        self, values: Array, times: Array, tolerance: float, among: NDArray[np.bool] | bool = True
    ) -> str | None:
        """The worst, in words, if it is past `tolerance` of the scale."""
        excess = np.where(among, self.excess(values, times), -np.inf)
        if not excess.size or excess.max() <= tolerance:
            return None
        at, row = np.unravel_index(excess.argmax(), excess.shape)
        value, bound = values[at, row], np.clip(values[at, row], self.lower[row], self.upper[row])
        return f"{self.labels[int(row)]} and t = {times[at]:.6g} s, where it has {value:.6g} for {bound + 0.0:.6g}"


def peaks(excess: Array) -> NDArray[np.bool]:
    """Where each row is no lower than its neighbours. Holding those places holds most of the others."""
    padded = np.pad(excess, ((0, 0), (1, 1)), constant_values=-np.inf)
    return (excess >= padded[:, :-2]) & (excess > padded[:, 2:])
