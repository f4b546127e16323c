"""The default method, and what all share: other starts for a pose, and a path that keeps to one branch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.robots.ik.arm import Arm, Goal
from dmctrl.mechanics.robots.ik.descent import descent_of

REACHED, _PROMISING = 1e-6, 1e-3  # of the size
_CONTINUOUS, _HALVINGS = 0.2, 12  # rad, or sizes, from one solution to the next


class Damped:
    starts = 200  # of a serial arm

    def __init__(self, arm: Arm) -> None:
        self.arm, self.size = arm, arm.loops.cut.size
        self._quickly, self._closely = descent_of(arm, 60, 3e-3), descent_of(arm, 2000, 1e-9)

    def near(self, q: Array, goal: Goal) -> tuple[Array, float]:
        """The solution that q leads to, and its miss (m)."""
        q, miss = self._quickly(q, goal)
        return self._closely(q, goal) if 1e-12 < miss / self.size < _PROMISING else (q, miss)

    @cached_property
    def _others(self) -> Array:
        """Spread over one turn, or over the range if that is less."""
        arm, cut = self.arm, self.arm.loops.cut
        span = 2 * np.where(cut.tree.slides, self.size, math.pi)
        lower = np.maximum(arm.lower, np.minimum(cut.pose - span / 2, arm.upper - span))[arm.moving]
        upper = np.minimum(arm.upper[arm.moving], lower + span[arm.moving])
        return np.random.default_rng(0).uniform(lower, upper, (self.starts // (1 if arm.is_serial else 20), len(lower)))

    def _starts(self, first: Array) -> Iterator[Array]:
        yield first
        for values in self._others:
            if self.arm.is_serial:
                (q := first.copy())[self.arm.moving] = values
                yield q
            else:
                with suppress(NoSolutionError):
                    if self.arm.is_within(q := self.arm.loops.reached(first, self.arm.independent, values)):
                        yield q

    def _unwound(self, q: Array, start: Array) -> Array:
        """By whole turns, as near to the start as the limits allow."""
        arm = self.arm
        if arm.is_serial and np.abs(q - start).max() > math.pi:
            fewest, most = np.ceil((arm.lower - q) / math.tau), np.floor((arm.upper - q) / math.tau)
            return q + math.tau * np.clip(np.rint((start - q) / math.tau), fewest, most) * ~arm.loops.cut.tree.slides
        return q

    def pose(self, start: Array, goal: Goal) -> Array:
        best, least = start, math.inf
        for other in self._starts(start):
            q, miss = self.near(other, goal)
            if miss < REACHED * self.size:
                return self._unwound(q, start)
            best, least = (q, miss) if miss < least else (best, least)
        return self._unwound(self.last_try(best, goal), start)

    def last_try(self, q: Array, goal: Goal, place: str = "the target is out of reach") -> Array:
        (q, miss), arm = self._closely(q, goal), self.arm
        if miss < REACHED * self.size:
            return q
        gap, angle = np.linalg.norm(arm.error(q, goal).reshape(2, 3), axis=1)
        stopped = [name for k, name in enumerate(arm.loops.cut.joints) if q[k] in (arm.lower[k], arm.upper[k])]
        raise NoSolutionError(
            f"{place}: '{arm.point}' stays {gap:.4g} m{f' and {angle:.3g} rad' * (goal.rows > 3)} from it"
            + f", with {', '.join(stopped)} at a limit" * bool(stopped)
            + ". Check its unit, or move it nearer."
        )

    def path(self, start: Array, goals: Sequence[Goal]) -> Array:
        rows = list[Array]()
        try:
            rows.append(self.pose(start, goals[0]))
            for last, goal in pairwise(goals):
                rows.append(self.onward(rows[-1], last, goal))
        except NoSolutionError as error:
            raise NoSolutionError(f"at row {len(rows) + 1} of the path, {error}") from None
        return np.array(rows)

    def onward(self, q: Array, last: Goal, goal: Goal) -> Array:
        """From the solution for the last goal, on its branch."""
        q, miss = self._through(q, last, goal, _HALVINGS)
        if miss < REACHED * self.size:
            return q
        if self.arm.distance(q, closer := self.last_try(q, goal, "this branch does not reach it")) > _CONTINUOUS:
            raise _jump()
        return closer

    def _through(self, q: Array, last: Goal, goal: Goal, halvings: int) -> tuple[Array, float]:
        reached, miss = self.near(q, goal)
        if self.arm.distance(q, reached) <= _CONTINUOUS:
            return reached, miss
        if not halvings:
            raise _jump()
        middle = last.halfway(goal)
        return self._through(self._through(q, last, middle, halvings - 1)[0], middle, goal, halvings - 1)


def _jump() -> NoSolutionError:
    return NoSolutionError(
        "the joints would have to jump, at a singularity or a limit. Move the path, or start from another 'initial'."
    )
