"""A parallel manipulator's platform: how it can move, how near it is to a singularity, and its workspace."""

from collections import deque
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array, Indices
from dmctrl.mechanics.multibody.poses import RANK
from dmctrl.mechanics.robots.ik.arm import Arm, Goal

_CELLS = {2: 24, 3: 8}  # across the workspace, by the number of axes
_MOST_CELLS, _FURTHEST = 3000, 40  # the latter in strides
_STRIDE, _LONGEST = 0.1, 0.7  # of the size
_ITERATIONS = 8


class Distances(NamedTuple):
    """Each is 0 at that kind of singularity, and at most 1."""

    serial: float  # an actuated joint can move while the platform stands still
    parallel: float  # the platform can move while the actuated joints are locked
    constraint: float  # the linkage gains a freedom, so that a platform which translates may turn


class Platform:
    def __init__(self, arm: Arm, actuated: Indices, axes: int) -> None:
        self._arm, self._loops, self._actuated, self._axes = arm, arm.loops, actuated, axes
        self._size, self.first = arm.loops.cut.size, arm.loops.cut.pose
        twists = self._twists(self.first) @ self._loops.motions(self.first)
        self.mobility, self.rotations = (int(np.linalg.matrix_rank(rows, RANK)) for rows in (twists, twists[3:]))
        self._rows = 6 if self.mobility > axes else 3  # it keeps its first axes if it can

    def _twists(self, q: Array) -> Array:
        """In metres, by metres of each coordinate."""
        return np.repeat([1, self._size], 3)[:, None] * self._arm.twists(q) * self._loops.cut.units

    def distances(self, q: Array) -> tuple[Distances, float]:
        """And a sign that changes across a parallel singularity, or zero unless each actuator is needed."""
        jacobian, freedom, count = self._loops.conditions(q)[1], len(self._arm.independent), len(self._actuated)
        _, sizes, ways = np.linalg.svd(jacobian)
        motions, rank = ways[len(q) - freedom :].T, len(q) - freedom
        driven, twists = motions[self._actuated], self._twists(q) @ motions
        # Of a motion of unit length, so much is the actuated joints' and so much the platform's.
        both = linalg.orth(np.vstack([driven, twists]), RANK)
        parallel, serial = (
            float(np.sqrt(np.linalg.eigvalsh(part.T @ part).min(initial=1).clip(0))) for part in np.split(both, [count])
        )
        rows = twists[: self._axes] if self._rows == 3 else twists[[0, 1, 5]] if self._axes == 2 else twists
        side = np.sign(np.linalg.det(driven @ np.linalg.pinv(rows))) if len(rows) == count else 0.0
        return Distances(serial, parallel, float(sizes[rank - 1] / sizes[0]) if rank else 1.0), float(side)

    def moved(self, q: Array, place: Array) -> Array | None:
        """By Newton's method on every coordinate, which a parallel singularity does not stop."""
        arm, start, pose = self._arm, q, self._arm.pose(self.first)
        pose[:3, 3], last = place, np.inf
        goal = Goal(pose, self._rows)
        for _ in range(_ITERATIONS):
            g, jacobian = self._loops.conditions(q)
            misses = np.concatenate([-g, (arm.weights(goal) * arm.error(q, goal))[: self._rows]])
            if (miss := np.abs(misses).max()) < self._loops.tolerance(q):
                return q if arm.is_within(q) else None
            matrix = np.vstack([jacobian, self._twists(q)[: self._rows]])
            q = q + self._loops.cut.units * linalg.lstsq(matrix, misses, RANK, lapack_driver="gelsy")[0]
            if miss > last or arm.distance(q, start) > _LONGEST:
                break
            last = miss
        return None

    def _reach(self, way: Array) -> float:
        q, place = self.first, self._arm.pose(self.first)[:3, 3]
        for strides in range(_FURTHEST):
            if (further := self.moved(q, place + (strides + 1) * _STRIDE * self._size * way)) is None:
                break
            q = further
        return (strides + 0.5) * _STRIDE * self._size

    def workspace(self) -> tuple[float, list[Array]]:
        """A grid's spacing (m), and q at each place on it that the first pose leads to, that one first."""
        ways = np.eye(3)[: self._axes]
        spacing = max(self._reach(way) + self._reach(-way) for way in ways) / _CELLS[self._axes]
        origin, poses = self._arm.pose(self.first)[:3, 3], {(0, 0, 0): self.first}
        waiting, tried = deque(poses), set(poses)
        while waiting and len(poses) < _MOST_CELLS:
            cell = waiting.popleft()
            for neighbour in (other for other in self._neighbours(cell) if other not in tried):
                tried.add(neighbour)
                if (q := self.moved(poses[cell], origin + spacing * np.array(neighbour))) is not None:
                    poses[neighbour] = q
                    waiting.append(neighbour)
        return spacing, list(poses.values())

    def _neighbours(self, cell: tuple[int, int, int]) -> Iterator[tuple[int, int, int]]:
        for axis, step in product(range(self._axes), (-1, 1)):
            x, y, z = (at + step * (place == axis) for place, at in enumerate(cell))
            yield x, y, z
