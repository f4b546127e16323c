"""Assembling a mechanism: the nearest pose and velocity that keep its constraints, and its equilibria."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.natural import cannot_close

RANK = 1e-8  # of the largest singular value
_ITERATIONS, _SETTLED, _CLOSED = 200, 1e-14, 1e-10
_NEAR = 1e-6  # of the size
_STRIDE = 0.2  # of the size, or in radians: the longest step, which keeps a loop on its branch


class Wish(NamedTuple):
    """Values for some of the coordinates q."""

    values: Array  # NaN where there is none
    held: NDArray[np.bool]  # these are met exactly, and the others as nearly as can be

    @property
    def named(self) -> NDArray[np.bool]:
        return ~np.isnan(self.values)


def tangent(mechanism: Mechanism, z: Array) -> Array:
    """Columns that span the allowed motions, orthonormal in metres: the null space of G, from its SVD."""
    jacobian = mechanism.constraints.at(z)[1] * mechanism.scales
    return mechanism.scales[:, None] * (linalg.null_space(jacobian, RANK) if len(jacobian) else np.eye(len(z)))


def _in_turn(tasks: Sequence[tuple[Array, Array]], free: Array) -> Array:
    """The combination of the columns `free` that best meets each task (rows x = values), without harming an earlier."""
    x = np.zeros(len(free))
    for rows, values in tasks:
        if len(rows) and free.size:
            left, sizes, right = np.linalg.svd(rows @ free)
            rank = int((sizes > RANK * np.abs(rows).max() * np.abs(free).max()).sum())
            x = x + free @ right[:rank].T @ (left[:, :rank].T @ (values - rows @ x) / sizes[:rank])
            free = free @ right[rank:].T
    return x


def _nearest(mechanism: Mechanism, z: Array, goal: Array, tiers: Sequence[NDArray[np.bool]]) -> Array:
    """Gauss-Newton on the constraints first, and then on the distance from `goal` in each tier of coordinates."""
    rows, share, last = mechanism.spread / mechanism.units[:, None], 1.0, np.zeros(len(z))
    for iteration in range(_ITERATIONS):
        g, jacobian = mechanism.constraints.at(z)
        if not np.isfinite(jacobian).all():
            break
        away = (goal - mechanism.whole(z)) / mechanism.units * (share if iteration < _ITERATIONS - 20 else 0)
        step = _in_turn([(jacobian, -g), *((rows[tier], away[tier]) for tier in tiers)], np.diag(mechanism.scales))
        length = np.abs(step / mechanism.scales).max() / mechanism.size
        if length < _SETTLED * max(np.abs(z / mechanism.scales).max() / mechanism.size, 1):
            break
        if step @ last < -0.5 * last @ last:  # far from a curved constraint, whole steps swing about the answer
            share /= 2
        last = step * min(1.0, _STRIDE / length)
        z = z + last
        if np.abs(g).max(initial=0) < _NEAR * mechanism.size:  # off the constraints, a redundant one would lock it
            z = mechanism.projected(z)[0]
    return z


def assembled(mechanism: Mechanism, wish: Wish, start: Array | None = None) -> Array:
    """z, by least squares from `start` or else from the drawn pose. A joint is turned to its value bit by bit."""
    drawn = mechanism.whole(mechanism.reference if start is None else start)
    walked = wish.named & mechanism.relative
    goal = np.where(wish.named & ~walked, wish.values, drawn)
    z = mechanism.projected(goal[mechanism.kept])[0] if start is None else start
    z = z if np.isfinite(z).all() else goal[mechanism.kept]
    z = _nearest(mechanism, z, goal, [wish.held & ~walked, wish.named & ~walked, ~mechanism.relative])
    if walked.any():
        first = mechanism.whole(z)
        goal = np.where(wish.named, wish.values, first)
        strides = np.abs((goal - first) / mechanism.units)[walked].max() / (_STRIDE * mechanism.size)
        for share in np.linspace(0, 1, min(math.ceil(strides), 1000) + 1)[1:]:
            now = mechanism.whole(z)
            part = np.where(walked, first + share * (goal - first), np.where(wish.named | wish.held, goal, now))
            z = _nearest(mechanism, z, part, [wish.held, wish.named, mechanism.relative, ~mechanism.relative])
    misses = np.append(mechanism.constraints.at(z)[0], ((mechanism.whole(z) - goal) / mechanism.units)[wish.held])
    if not np.abs(misses).max(initial=0) < _CLOSED * max(mechanism.size, np.abs(z).max()):
        raise cannot_close(mechanism.gaps(np.where(wish.held, goal, mechanism.whole(z)), wish.held))
    return z


def inertia(mechanism: Mechanism, z: Array) -> Array:
    return mechanism.lagrangian.hessian(np.concatenate([z, 0 * z]), 0.0)[len(z) :, len(z) :]


def velocity(mechanism: Mechanism, z: Array, wish: Wish) -> Array:
    """What the wish leaves open has the least kinetic energy."""
    rows, values = mechanism.spread / mechanism.units[:, None], np.nan_to_num(wish.values) / mechanism.units
    sizes, ways = np.linalg.eigh(inertia(mechanism, z))
    tasks = [(rows[tier], values[tier]) for tier in (wish.held, wish.named)]
    rates = _in_turn([*tasks, ((ways * np.sqrt(np.abs(sizes))).T, 0 * z)], tangent(mechanism, z))
    if (missed := wish.held & (np.abs(rows @ rates - values) > 1e-9 * np.abs(values).max())).any():
        names = ", ".join(np.array(mechanism.names)[missed])
        raise InputError(f"the joints do not allow these velocities of {names} together. Hold fewer of them.")
    return rates


class Equilibrium(NamedTuple):
    z: Array
    forces: Array  # of the actuators
    multipliers: Array
    holds: bool  # otherwise it is only the pose where the search began


def _statics(mechanism: Mechanism, z: Array, pushes: Array) -> tuple[Array, Array, Array, Array]:
    """The multipliers, the allowed motions, and the force and the stiffness along those."""
    x, motions = np.concatenate([z, 0 * z]), tangent(mechanism, z)
    load = mechanism.lagrangian.gradient(x, 0.0)[: len(z)] + pushes
    multipliers = -mechanism.normal_inverse(mechanism.constraints.at(z)[1]).T @ load
    bending = mechanism.constraints.curvature(z, multipliers)
    curvature = mechanism.lagrangian.hessian(x, 0.0)[: len(z), : len(z)] + bending
    return multipliers, motions, motions.T @ load, -motions.T @ curvature @ motions


def equilibrium(mechanism: Mechanism, start: Array, actuators: Array, pinned: NDArray[np.bool]) -> Equilibrium:
    """With the `pinned` coordinates as at `start`, which may take forces. With none, it is downhill from there."""
    z, forces, rows = start, np.zeros(len(actuators)), (mechanism.spread / mechanism.units[:, None])[pinned]
    for _ in range(_ITERATIONS // 2):
        multipliers, motions, load, stiffness = _statics(mechanism, z, forces @ actuators)
        if not np.isfinite(stiffness).all():
            break
        size = mechanism.size
        typical = max(np.abs(part).max(initial=0) for part in (multipliers, size * stiffness, forces))
        if np.abs(load).max(initial=0) <= 1e-11 * typical:
            return Equilibrium(z, forces, multipliers, holds=True)
        if pinned.any():
            free, largest = linalg.null_space(rows @ motions, RANK), max(typical, np.abs(load).max())
            # Forces come first, so that a pose that they can hold stays as it is.
            matrix = np.hstack([stiffness @ free * size / largest * 1e-3, -motions.T @ actuators.T])
            solution = np.linalg.lstsq(matrix, load, 1e-10)[0]
            step = free @ solution[: free.shape[1]] * size / largest * 1e-3
            forces = forces + solution[free.shape[1] :]
        else:
            sizes, ways = np.linalg.eigh(stiffness)
            step = ways @ (ways.T @ load / np.maximum(np.abs(sizes), np.abs(load).max() / size))
        moved = z + motions @ step * min(1.0, _STRIDE * size / (np.abs(step).max(initial=0) or 1.0))
        moved = mechanism.projected(moved)[0]
        z = _nearest(mechanism, moved, np.where(pinned, mechanism.whole(start), mechanism.whole(moved)), [pinned])
    return Equilibrium(start, 0 * forces, _statics(mechanism, start, 0 * start)[0], holds=False)
