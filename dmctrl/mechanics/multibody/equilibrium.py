"""Where a mechanism rests, perhaps on its contacts, and the forces that hold it there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.coulomb import TOUCHING, Coulomb
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.poses import RANK, chart, nearest, stride, tangent
from dmctrl.mechanics.multibody.quadrics import restrained

_ITERATIONS = 100
_BALANCED = 1e-11  # of a typical force


class Equilibrium(NamedTuple):
    z: Array
    forces: Array  # of the actuators
    multipliers: Array
    holds: bool  # otherwise it is only the pose where the search began
    mechanism: Mechanism  # with the closed contacts as its first constraints


def _statics(mechanism: Mechanism, z: Array, pushes: Array) -> tuple[Array, Array, Array, Array]:
    """The multipliers, the allowed motions, and the force and the stiffness along those."""
    x, motions = np.concatenate([z, 0 * z]), tangent(mechanism, z)
    load = mechanism.lagrangian.gradient(x, 0.0)[: len(z)] + pushes
    multipliers = mechanism.bearing(mechanism.normals(z), load)
    bending = mechanism.curvature(z, multipliers)
    curvature = mechanism.lagrangian.hessian(x, 0.0)[: len(z), : len(z)] + bending
    return multipliers, motions, motions.T @ load, -motions.T @ curvature @ motions


def _step(
    mechanism: Mechanism,
    actuators: Array,
    pinned: NDArray[np.bool],
    statics: tuple[Array, Array, Array],
    largest: float,
) -> tuple[Array, Array]:
    """Towards rest: along the allowed motions, and in the actuators' forces."""
    (motions, load, stiffness), size = statics, mechanism.size
    if not pinned.any():
        sizes, ways = np.linalg.eigh(stiffness)
        softest = np.abs(load).max() / (size * mechanism.chain**1.5)
        return ways @ (ways.T @ load / np.maximum(np.abs(sizes), softest)), np.zeros(len(actuators))
    free = linalg.null_space((mechanism.spread / mechanism.units[:, None])[pinned] @ motions, RANK)
    # Forces come first, so that a pose that they can hold stays as it is. A flexible body sags all the same.
    scale = size / largest * 1e-3
    solution = np.linalg.lstsq(
        np.hstack([stiffness @ free * scale, -motions.T @ actuators.T]), load, 1e-13 if mechanism.flexible else 1e-10
    )[0]
    return free @ solution[: free.shape[1]] * scale, solution[free.shape[1] :]


def equilibrium(free: Mechanism, start: Array, actuators: Array, pinned: NDArray[np.bool]) -> Equilibrium:
    """With the `pinned` coordinates as at `start`, which may take forces. With none, it is downhill from there.

    A contact that has friction sticks where it lands, or else where it slides to. A joint's dry friction is left out.
    """
    coulomb, stuck = free.coulomb, _search(free, start, actuators, pinned)
    if stuck.holds or not coulomb.coefficient[: len(coulomb.contacts)].any():
        return stuck
    slid = _search(
        replace(free, coulomb=coulomb._replace(coefficient=0 * coulomb.coefficient)), start, actuators, pinned
    )
    return _search(free, slid.z, actuators, pinned) if slid.holds else stuck


def _search(free: Mechanism, start: Array, actuators: Array, pinned: NDArray[np.bool]) -> Equilibrium:
    coulomb, size, count = free.coulomb, free.size, len(free.coulomb.contacts)
    z, forces, closed = start, np.zeros(len(actuators)), coulomb.gaps(start) <= TOUCHING * size
    is_normal, rubs = np.arange(len(coulomb.rows)) < count, coulomb.by_row(coulomb.coefficient[:count] > 0)

    def on_contacts() -> tuple[Mechanism, NDArray[np.bool]]:
        held = coulomb.by_row(closed) & (is_normal | rubs)
        return restrained(free, coulomb.rows[held], np.append(coulomb.offsets, coulomb.rows[count:] @ z)[held]), held

    mechanism, held = on_contacts()
    for _ in range(round(_ITERATIONS * (count + free.chain**0.5))):
        multipliers, motions, load, stiffness = _statics(mechanism, z, forces @ actuators)
        if not np.isfinite(stiffness).all():
            break
        typical = max(np.abs(part).max(initial=0) for part in (multipliers, size * stiffness, forces))
        bearing = np.zeros(len(held))
        bearing[held] = multipliers[: held.sum()]
        least = _BALANCED * max(typical, np.abs(load).max(initial=0))
        if np.abs(load).max(initial=0) > least * (1e-3 if free.flexible else 1) * free.chain**3:
            step, more = _step(mechanism, actuators, pinned, (motions, load, stiffness), least / _BALANCED)
            moved = mechanism.projected(
                z + motions @ step * stride(mechanism, z, motions @ step, np.abs(step).max() / size)
            )[0]
            before, after = coulomb.gaps(z), coulomb.gaps(moved)
            if (lands := ~closed & (after < 0)).any():
                shares = np.where(lands, before / np.where(lands, before - after, 1.0), 1.0)
                z, closed = z + shares.min() * (moved - z), closed | (shares <= shares.min() + 1e-9)
                mechanism, held = on_contacts()
                moved = mechanism.projected(z)[0]
            goal = np.where(pinned, mechanism.whole(start), mechanism.whole(moved))
            z, forces = nearest(mechanism, moved, goal, [pinned]) if pinned.any() else moved, forces + more
        elif bearing[:count].min(initial=0) < -least:
            closed[bearing[:count].argmin()] = False
            mechanism, held = on_contacts()
        else:
            rubbing = np.array([np.linalg.norm(bearing[rows]) for rows in coulomb.rubbing()[:count]])
            if (rubbing <= coulomb.coefficient[:count] * bearing[:count] + least).all():
                return Equilibrium(z, forces, multipliers, True, mechanism)
            break
    return Equilibrium(start, 0 * forces, _statics(free, start, 0 * start)[0], False, free)


def sagged(mechanism: Mechanism, z: Array) -> Array:
    """With its flexible bodies at rest under their loads, while all else that could move is held."""
    pinned = np.zeros(len(mechanism.names), bool)
    pinned[chart(mechanism, z)] = True
    pinned &= mechanism.modal_stiffness == 0
    free = replace(mechanism, coulomb=Coulomb.none(len(z), mechanism.constraints.count))
    return _search(free, z, mechanism.spread[pinned], pinned).z
