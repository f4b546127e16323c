"""Forces that are not smooth: a contact only pushes, and dry friction sticks."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array

TOUCHING = 1e-9  # of the size: the widest gap of a contact that is closed
SUNK = 1e-6  # likewise: how far past its plane a point is jammed
SWEEPS = 2000
SETTLED = 1e-7  # of Newton's tolerance, in what a sweep changes a rate
_AT_THE_LIMIT = 1 - 1e-9
_Scalar = TypeVar("_Scalar", bound=np.generic)


class Coulomb(NamedTuple):
    """Forces along `rows`: each contact's normal, then each contact's tangents, then each joint's coordinate."""

    rows: Array  # on z, in metres
    on_q: Array  # the same on q, where a contact's is on its own point
    least_mobility: float  # 1/kg. It stands for none, where the joints allow no motion along a row
    contacts: Sequence[str]
    offsets: Array  # a contact's gap is its normal's row of z, less this
    restitution: Array
    joints: Sequence[str]
    scales: Array  # a joint's row over its coordinate
    # Friction is at most `force`, plus `coefficient` times the normal force. The contacts come first.
    force: Array
    coefficient: Array
    normals: Array  # joints x constraints: 1 for each multiplier that is a component of its normal force

    @staticmethod
    def none(size: int, constraints: int) -> "Coulomb":
        empty = np.zeros(0)
        rows, normals = np.zeros((0, size)), np.zeros((0, constraints))
        return Coulomb(rows, rows, 0.0, (), empty, empty, (), empty, empty, empty, normals)

    @property
    def tangents(self) -> int:
        """Of each contact."""
        return (len(self.rows) - len(self.joints)) // max(len(self.contacts), 1) - 1

    def gaps(self, z: Array) -> Array:
        return z @ self.rows[: len(self.contacts)].T - self.offsets

    def by_row(self, values: NDArray[_Scalar]) -> NDArray[_Scalar]:
        """Each contact's for all of its rows, in the last axis, and zero for the joints'."""
        of_joints = np.zeros((*values.shape[:-1], len(self.joints)), values.dtype)
        return np.concatenate([values, values.repeat(max(self.tangents, 0), axis=-1), of_joints], axis=-1)

    def rubbing(self) -> list[slice]:
        """The rows of each contact's friction, and then of each joint's."""
        count, first = len(self.contacts), len(self.rows) - len(self.joints)
        of_contacts = [slice(count + at * self.tangents, count + (at + 1) * self.tangents) for at in range(count)]
        return of_contacts + [slice(at, at + 1) for at in range(first, len(self.rows))]


class Response(NamedTuple):
    """To a change in each of the forces, a row each."""

    rates: Array  # along the rows
    multipliers: Array


class Trial(NamedTuple):
    forces: Array
    rates: Array  # along the rows, under those forces. A normal's must end at 0 or more, so infinity leaves it out
    multipliers: Array  # likewise
    before: Array  # the rates before the step


def balanced(coulomb: Coulomb, trial: Trial, response: Response, least: float, settled: float) -> Array:
    """The forces that keep the laws, by the projected Gauss-Seidel method, which redundant rows do not trouble.

    Friction stops a rate, or opposes it. Where it would push the way of the rate before, it takes their sum instead,
    and so never does work. `least` is the least response of a rate to its own force.
    """
    (forces, rates, multipliers, before), count = map(np.copy, trial), len(coulomb.contacts)
    mobilities, rubbing = np.maximum(response.rates.diagonal(), least), coulomb.rubbing()

    def move(rows: slice, wanted: Array) -> float:
        change, forces[rows] = wanted - forces[rows], wanted
        rates[:] += change @ response.rates[rows]
        multipliers[:] += change @ response.multipliers[rows]
        return float(np.abs(change * mobilities[rows]).max())

    for _ in range(SWEEPS):
        largest = 0.0
        for at, rows in enumerate(rubbing):
            if at < count:
                normal = max(forces[at] - rates[at] / mobilities[at], 0)
                largest = max(largest, move(slice(at, at + 1), np.array([normal])))
                load, coupling = forces[at], np.abs(response.rates[rows, at]).max() / mobilities[at]
            else:
                load = np.sqrt(coulomb.normals[at - count] @ multipliers**2)
                coupling = np.sqrt(coulomb.normals[at - count] @ response.multipliers[rows.start] ** 2)
            most = coulomb.force[at] + coulomb.coefficient[at] * load
            holding = forces[rows] - rates[rows] / mobilities[rows].max()
            if speed := np.linalg.norm(before[rows]):
                onward = np.clip(holding @ before[rows] / speed, 0, speed / mobilities[rows].max())
                holding -= before[rows] * onward / speed
            wanted = holding if (size := np.linalg.norm(holding)) <= most else holding * (most / size)
            # Friction changes its own normal force, and whole steps would swing about the answer.
            lag = 1 - 1 / (1 + coulomb.coefficient[at] * coupling) if most else 0.0
            largest = max(largest, move(rows, wanted + lag * (forces[rows] - wanted)))
        if not largest > settled:
            break
    return forces


def with_contacts(coulomb: Coulomb, forces: Array, changes: Array, responses: Array, step_s: float) -> Array:
    """Changes in the next state (z', v'), a row each, once the contacts' forces have answered them.

    `responses` has that change for each of the `forces`. A contact stays closed if it is, and likewise stuck.
    """
    count, rows = len(coulomb.contacts), coulomb.rows
    loads = coulomb.by_row(forces[..., :count])
    rubs = np.sqrt(
        (forces[..., count : len(rows) - len(coulomb.joints)] ** 2).reshape(*forces.shape[:-1], count, -1).sum(axis=-1)
    )
    sticks = coulomb.by_row(rubs < _AT_THE_LIMIT * coulomb.coefficient[:count] * forces[..., :count])
    is_normal = np.arange(len(rows)) < count
    is_held = (loads > 0) & (is_normal | sticks)
    held = (
        np.hstack([rows * is_normal[:, None] / step_s, rows * np.where(is_normal, 0.5, 1.0)[:, None]])
        * is_held[..., None]
    )
    # A sliding contact's friction follows its normal force.
    owners = coulomb.by_row(np.eye(count)) * ~is_normal
    ratios = np.divide(forces, loads, np.zeros(forces.shape), where=(loads > 0) & ~is_held)
    pushes = responses * is_held[..., None]
    pushes[..., :count, :] += (owners * ratios[..., None, :]) @ responses
    return changes - changes @ held.mT @ np.linalg.pinv(pushes @ held.mT, 1e-10) @ pushes
