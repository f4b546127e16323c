"""Displacement limits in MPC. They are soft, since a disturbance can always put the rig past one.

The cost gains the square of each excess, at every place and period. A tick takes one Newton step on that cost: its QP
holds the squares that the last solution, shifted, would incur. So the QP keeps its size, and later ticks refine it.

A limit that cannot be kept must not draw full force. One that no steady force keeps is left out. One that the rig has
passed is regained with half of the spare force.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.sampled import SampledModel

_MAX_VALUES = 10_000_000
# One excess weighs this many times what it would cost to remove, where that is cheapest. Much more, and a limit that
# cannot be kept drives the actuators hard for little gain.
_STIFFNESS = 10.0
_FRACTIONS = 0.5 ** np.arange(7)
_PASSED = 0.05  # of a limit's scale. While it is active, a soft limit is passed by less
_RECOVERY_SHARE = 0.5  # of the force that holding the steady state leaves
_USABLE = 0.9  # of a force limit; feedback needs the rest
_RANK, _MISSED = 1e-10, 1e-6


class Penalty(NamedTuple):
    """weight |excess|^2 / 2, over values that are linear in the forces. One entry a period and place."""

    values: Array  # under `forces`
    by_forces: Array
    forces: Array
    lower: Array
    upper: Array
    weight: float
    force_bounds: Array | None = None  # (lowest, highest) x forces, while the rig is past a limit

    def _excess(self, values: Array) -> Array:
        return values - np.minimum(np.maximum(values, self.lower), self.upper)

    def at(self, forces: Array) -> "Penalty":
        return self._replace(values=self.values + self.by_forces @ (forces - self.forces), forces=forces)

    def added_to(self, hessian: Array, gradient: Array) -> tuple[Array, Array]:
        """The same `hessian`, if no limit is passed."""
        excess = self._excess(self.values)
        if not len(rows := self.by_forces[excess != 0]):
            return hessian, gradient
        added = self.weight * (rows.T @ rows)
        return hessian + added, gradient + self.weight * (excess[excess != 0] @ rows) - added @ self.forces

    def bounds(self, hessian: Array, gradient: Array) -> Array | None:
        """Those on the forces, which leave the cost without the penalty all that it asks for."""
        if self.force_bounds is None:
            return None
        free = np.linalg.solve(hessian, -gradient)
        return np.array([np.minimum(self.force_bounds[0], free), np.maximum(self.force_bounds[1], free)])

    def best_towards(self, goal: Array, hessian: Array, gradient: Array) -> Array:
        """The QP's answer `goal` may pass limits that it was not told of, so go only as far as pays."""
        step = goal - self.forces
        excess = self._excess(self.values + np.outer(_FRACTIONS, self.by_forces @ step))
        slope, curvature = (hessian @ self.forces + gradient) @ step, step @ hessian @ step
        costs = _FRACTIONS * (slope + _FRACTIONS * curvature / 2) + self.weight / 2 * (excess**2).sum(axis=1)
        return self.forces + _FRACTIONS[costs.argmin()] * step


@dataclass
class Recovery:
    is_on: bool = False
    excess: float = 0.0  # at the last tick


class SoftLimits:
    def __init__(
        self,
        limits: StateLimits,
        force_limits: ForceLimits,
        model: SampledModel,
        horizon: int,
        hessian: Array,
        resting_s: float,
    ) -> None:
        """From `resting_s` on the reference is at rest. Until then it is a plan, which keeps every limit."""
        self._limits, self.rows = limits, limits.rows @ np.eye(len(model.A))
        size, width = model.B.shape
        if horizon * len(self.rows) * (size + horizon * width) > _MAX_VALUES:
            raise InputError("MPC cannot hold limits at so many places over this horizon. Narrow them, or shorten it.")
        self._ahead_s = model.period * np.arange(1, horizon + 1) + model.step_s / 2

        # The linear model's values at the end of each period: periods x places, by the state and by the forces.
        self.by_state = np.empty((horizon, len(self.rows), size))
        self.by_forces = np.zeros((horizon, len(self.rows), horizon * width))
        seen = self.rows
        for period in range(horizon):
            self.by_forces[period, :, :width] = seen @ model.B
            if period:
                self.by_forces[period, :, width:] = self.by_forces[period - 1, :, :-width]
            seen = self.by_state[period] = seen @ model.A
        last = self.by_forces[-1].T
        self._weight = _STIFFNESS / float((last * linalg.solve(hessian, last, assume_a="pos")).sum(axis=0).max() or 1.0)

        steady = steady_state(model, limits, force_limits)
        self._until = np.where(steady.infeasible, resting_s, np.inf)[:, None]
        self.left_out = [limits.labels[place] for place in np.flatnonzero(steady.infeasible.any(axis=0)).tolist()]
        spare = np.outer([-1, 1], force_limits.force) - steady.force
        self._recovery = np.tile(steady.force + _RECOVERY_SHARE * spare, horizon)

    def penalty(self, values: Array, by_forces: Array, forces: Array, t: float, recovery: Recovery) -> Penalty:
        """`values` (periods x places) are those under `forces`, over a horizon that starts at `t`."""
        limits, times = self._limits, t + self._ahead_s[:, None]
        room = np.where((times >= limits.after) & (times <= self._until), 0.0, np.inf)
        lower, upper = limits.lower - room[0], limits.upper + room[1]
        excess = (np.maximum(lower - values, values - upper) / limits.scale).max(axis=1, initial=0)
        # Recovery lasts while the excess falls, or the last of it would draw full force after all.
        is_unfinished = recovery.is_on and (excess.max() > _PASSED or 0 < excess[0] < recovery.excess)
        recovery.is_on, recovery.excess = bool(excess[0] > _PASSED or is_unfinished), excess[0]
        by_forces, bounds = by_forces.reshape(values.size, -1), self._recovery if recovery.is_on else None
        return Penalty(values.ravel(), by_forces, forces, lower.ravel(), upper.ravel(), self._weight, bounds)


class SteadyState(NamedTuple):
    force: Array  # that holds it
    infeasible: NDArray[np.bool]  # (lower, upper) x places: the bounds that no steady force keeps with the others


def steady_state(model: SampledModel, limits: StateLimits, force_limits: ForceLimits) -> SteadyState:
    """The nearest to rest that keeps the limits. Two linear programs give the least excess, then the least force."""
    at_rest = limits.rows @ model.rest
    room = np.array([at_rest - limits.lower, limits.upper - at_rest]) / limits.scale
    if (room >= -_MISSED).all():
        return SteadyState(model.rest_force, np.zeros(room.shape, dtype=bool))
    size, places = len(model.A), len(at_rest)
    is_limited = np.isfinite(force_limits.force)
    unit = np.where(is_limited, force_limits.force, 1.0)
    equilibria = linalg.null_space(np.hstack([model.A - np.eye(size), model.B * unit]), _RANK)
    reached = np.vstack([limits.rows @ equilibria[:size] / limits.scale[:, None], equilibria[size:]])
    directions, sizes, _ = linalg.svd(reached, full_matrices=False)
    scaled = directions * (sizes > _RANK)  # an absolute rank: where no equilibrium moves a place, all is round-off
    values, forces = np.vstack([-scaled[:places], scaled[:places]]), np.vstack([-scaled[places:], scaled[places:]])
    held = np.concatenate([-model.rest_force, model.rest_force]) / np.tile(unit, 2)
    force_room = np.where(np.tile(is_limited, 2), np.maximum(_USABLE - held, 0), np.inf)

    excess = _least_excess(values, room.ravel(), forces, force_room)[1]
    infeasible = excess > _MISSED
    choice = _least_excess(forces, 0 * held, values, np.where(infeasible, np.inf, room.ravel() + excess + _MISSED))[0]
    return SteadyState(model.rest_force + unit * (scaled[places:] @ choice), infeasible.reshape(room.shape))


def _least_excess(soft: Array, soft_room: Array, hard: Array, hard_room: Array) -> tuple[Array, Array]:
    """x and e >= 0 of the least sum, with soft x <= soft_room + e and hard x <= hard_room."""
    from scipy import optimize, sparse  # slow to load

    count, width = soft.shape
    rows = sparse.block_array([[sparse.csr_array(soft), -sparse.eye_array(count)], [sparse.csr_array(hard), None]])
    room = np.concatenate([soft_room, hard_room])
    bounded = np.isfinite(room)
    bounds = [(None, None)] * width + [(0, None)] * count
    answer = optimize.linprog(np.repeat([0, 1], [width, count]), rows.tocsr()[bounded], room[bounded], bounds=bounds)
    x = answer.x if answer.success else np.zeros(width + count)
    return x[:width], x[width:]
