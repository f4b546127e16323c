"""Condensed blocks: runs of a linear model's steps with their states eliminated. Two join, so doubling makes any."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array

_NEGLIGIBLE = 1e-60  # ahead of a wave front the entries fall until they underflow, which slows some processors


class CondensedBlock(NamedTuple):
    """In z = (the state at its start, its moves)."""

    transition: Array  # z to the state at its end
    hessian: Array  # the cost of the states after each of its steps is z' hessian z / 2
    steps: int

    def weighed(self, weight: float) -> "CondensedBlock":
        return self._replace(hessian=weight * self.hessian)

    def then(self, later: "CondensedBlock") -> "CondensedBlock":
        """`later` has moves of its own."""
        first, size = self.transition, len(self.transition)
        cross = first.T @ later.hessian[:size]
        earlier, mixed = self.hessian + cross[:, :size] @ first, cross[:, size:]
        hessian = np.block([[earlier, mixed], [mixed.T, later.hessian[size:, size:]]])
        transition = np.hstack([later.transition[:, :size] @ first, later.transition[:, size:]])
        return CondensedBlock(_pruned(transition), _pruned(hessian), self.steps + later.steps)

    def held_through(self, later: "CondensedBlock") -> "CondensedBlock":
        """Both have one move, and it is the same."""
        size, known = self.transition.shape
        first = np.vstack([self.transition, np.eye(known - size, known, size)])
        hessian = self.hessian + first.T @ later.hessian @ first
        return CondensedBlock(_pruned(later.transition @ first), _pruned(hessian), self.steps + later.steps)


class Doublings:
    """A block, twice that, four times that, and so on."""

    def __init__(self, one: CondensedBlock, join: Callable[[CondensedBlock, CondensedBlock], CondensedBlock]) -> None:
        self._levels, self._join = [one], join

    def covering(self, count: int, most: int) -> list[CondensedBlock]:
        """`count` of the first in all, longest first, and at most `most` in each, which is a power of two."""
        whole, rest = divmod(count, most)
        levels = [most.bit_length() - 1] * whole + [bit for bit in range(rest.bit_length())[::-1] if rest >> bit & 1]
        while len(self._levels) <= max(levels, default=0):
            self._levels.append(self._join(self._levels[-1], self._levels[-1]))
        return [self._levels[level] for level in levels]


def _pruned(matrix: Array) -> Array:
    sizes = np.abs(matrix)
    matrix[sizes < _NEGLIGIBLE * sizes.max(initial=0)] = 0
    return matrix
