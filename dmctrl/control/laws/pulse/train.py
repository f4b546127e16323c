"""One pulse after another, for as long as they take energy out."""

import numpy as np

from dmctrl.control.laws.pulse.balance import PulseTable, Shot
from dmctrl.core.types import Array


class PulseTrain:
    def __init__(self, table: PulseTable, predictor: Array) -> None:
        """`predictor` takes the estimate and the forces under way to the state that a pulse is to work on."""
        self._table, self._predictor = table, predictor
        self._forces = self._none = np.zeros((1, table.highest.shape[1]))
        self._first = -1  # the period of the first row of those forces
        self._shot: Shot | None = None  # that they belong to, unless it has been cut short

    def forces(self, period: int, estimate: Array, pending: Array) -> Array:
        """From that period on, down to zero.

        The first pulse is chosen from very few readings, and another impact may come at any time. So a pulse's heights
        follow the estimate through its first half, and in its second half it ends early if it no longer helps.
        """
        elapsed, shot = period - self._first, self._shot
        if elapsed >= len(self._forces):
            shot = self._shot = self._table.best(self._ahead(estimate, pending)) if estimate.any() else None
            self._first, self._forces = period, self._none if shot is None else shot.forces
        elif shot and 0 < 2 * elapsed < len(shot.forces) - 1:
            self._shot = self._table.revised(shot, elapsed, self._ahead(estimate, pending))
            self._forces = self._shot.forces
        elif shot and elapsed and not self._table.still_helps(shot, elapsed, self._ahead(estimate, pending)):
            self._first, self._forces, self._shot = period, self._table.cut_short(shot, elapsed), None
        return self._forces[period - self._first :]

    def _ahead(self, estimate: Array, pending: Array) -> Array:
        return self._predictor.dot(np.concatenate((estimate, pending.ravel())))
