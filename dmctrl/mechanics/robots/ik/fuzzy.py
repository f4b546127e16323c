"""A fuzzy associative memory from a place to the joints.

Each axis has triangular sets that overlap by half. A rule takes one set of each axis to one pose, and is learnt when it
first fires, as the pose that the start leads to. The rules fire by the product of their memberships, and the answer is
the centroid of their poses.
"""

from itertools import product

import numpy as np

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.robots.ik.arm import Arm, Goal
from dmctrl.mechanics.robots.ik.damped import Damped

_SETS = 12  # in one size
_AGREEING = 1.0  # rad, between rules that fire together
_CORNERS = np.array(list(product((0, 1), repeat=3)))


class Fuzzy(Damped):
    def __init__(self, arm: Arm) -> None:
        super().__init__(arm)
        if not arm.is_serial or len(arm.chain) > 3:
            raise InputError("the method 'fuzzy' is for a serial arm of up to three joints. Use --method damped.")
        self._teacher, self._spacing, self._start = Damped(arm), self.size / _SETS, arm.loops.cut.pose
        self._rules = dict[tuple[int, ...], Array]()

    def _rule(self, sets: Array) -> Array:
        """A place out of reach gets the nearest pose."""
        if (key := tuple(sets.astype(int))) not in self._rules:
            pose = np.eye(4)
            pose[:3, 3] = self._spacing * sets
            self._rules[key] = self._closely(self._start, Goal(pose, 3))[0]
        return self._rules[key]

    def _recalled(self, goal: Goal, exact: Array) -> Array:
        if goal.rows > 3:
            raise InputError("the method 'fuzzy' takes a place alone. Drop the angles.")
        below, shares = np.divmod(goal.pose[:3, 3] / self._spacing, 1)
        strengths = np.where(_CORNERS, shares, 1 - shares).prod(axis=1)
        poses = np.array([self._rule(below + corner) for corner in _CORNERS])
        if max(self.arm.distance(pose, exact) for pose in poses[strengths > 0]) > _AGREEING:
            raise NoSolutionError(
                "the fuzzy rules there lie on several branches. Start from a nearer 'initial', or use --method damped."
            )
        return strengths @ poses

    def pose(self, start: Array, goal: Goal) -> Array:
        if not np.array_equal(start, self._start):
            self._start, self._rules = start, {}
        return self._recalled(goal, self._teacher.pose(start, goal._replace(rows=3)))

    def onward(self, q: Array, last: Goal, goal: Goal) -> Array:
        return self._recalled(goal, self._teacher.onward(q, last, goal))
