"""A tree's dynamics by the decoupled natural orthogonal complement. compiled/recursion.c does the same.

A link's twist t is its angular velocity and its origin's velocity, along the ground's axes. It follows from its
parent's, t = B t_parent + p dq/dt, so the orthogonal complement is a triangle of B times a diagonal of p.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.frames import moment
from dmctrl.mechanics.robots.tree import Frames, Tree


class _Link(NamedTuple):
    B: Array
    p: Array
    bias: Array  # of the twist's rate
    mass: Array  # 6 x 6, about the origin
    wrench: Array  # that its spin takes


def _crossing(vector: Array) -> Array:
    return moment(vector, np.eye(3)).T


class Recursion:
    """Each argument is one value for each coordinate, or one for all. Any other raises ValueError."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self._count = tree, len(tree.order)

    def _by_coordinate(self, values: ArrayLike) -> Array:
        return np.broadcast_to(np.asarray(values, float), self._count)

    def frames(self, q: ArrayLike) -> Frames:
        tree, q = self.tree, self._by_coordinate(q)
        turns, origins = np.tile(np.eye(3), (self._count + 1, 1, 1)), np.zeros((self._count + 1, 3))
        for k in tree.order:
            above, (travel, angle) = tree.parent[k], (q[k], 0.0) if tree.slides[k] else (0.0, q[k])
            c, s = np.cos(angle), np.sin(angle)
            turns[k + 1] = turns[above] @ tree.turn[k] @ [[c, -s, 0], [s, c, 0], [0, 0, 1]]
            origins[k + 1] = origins[above] + turns[above] @ tree.place[k] + travel * turns[k + 1, :, 2]
        return Frames(turns, origins)

    def _links(self, q: ArrayLike, rates: ArrayLike) -> tuple[dict[int, _Link], Array]:
        """By coordinate, in order; and each link's angular velocity."""
        tree, (turns, origins), rates = self.tree, self.frames(q), self._by_coordinate(rates)
        links, spins, none = {}, np.zeros_like(origins), np.zeros(3)
        for k in tree.order:
            turn, before, arm = turns[k + 1], spins[tree.parent[k]], origins[k + 1] - origins[tree.parent[k]]
            B, p = np.eye(6), np.concatenate([none, turn[:, 2]] if tree.slides[k] else [turn[:, 2], none])
            B[3:, :3] = -_crossing(arm)
            spin = spins[k + 1] = before + p[:3] * rates[k]
            inward = moment(before, 2 * p[3:] * rates[k] + moment(before, arm))
            centre, inertia, m = turn @ tree.centre[k], turn @ tree.inertia[k] @ turn.T, tree.mass[k]
            lever, force = _crossing(centre), m * moment(spin, moment(spin, centre))
            mass = np.block([[inertia - m * lever @ lever, m * lever], [-m * lever, m * np.eye(3)]])
            wrench = np.concatenate([moment(spin, inertia @ spin) + lever @ force, force])
            links[int(k)] = _Link(B, p, np.concatenate([moment(before, spin), inward]), mass, wrench)
        return links, spins

    def _twist_rates(self, links: dict[int, _Link], accelerations: Array) -> Array:
        """Gravity is an acceleration of the ground."""
        rates = np.tile(np.concatenate([np.zeros(3), -self.tree.gravity]), (self._count + 1, 1))
        for k, link in links.items():
            rates[k + 1] = link.B @ rates[self.tree.parent[k]] + link.bias + link.p * accelerations[k]
        return rates

    def motions(self, q: ArrayLike, rates: ArrayLike) -> Array:
        """As `Markers.accelerations` takes them, where no coordinate accelerates."""
        links, spins = self._links(q, rates)
        return np.hstack([spins, self._twist_rates(links, np.zeros(self._count))]).reshape(-1, 3, 3)

    def inverse(self, q: ArrayLike, rates: ArrayLike, accelerations: ArrayLike) -> Array:
        links, _ = self._links(q, rates)
        twist_rates, forces = self._twist_rates(links, self._by_coordinate(accelerations)), np.empty(self._count)
        wrenches = np.zeros_like(twist_rates)
        for k, link in reversed(links.items()):
            wrench = wrenches[k + 1] + link.mass @ twist_rates[k + 1] + link.wrench
            forces[k] = link.p @ wrench
            wrenches[self.tree.parent[k]] += wrench @ link.B
        return forces

    def mass(self, q: ArrayLike) -> Array:
        """From the composite body of each link and all that it carries."""
        (links, _), parent = self._links(q, 0.0), self.tree.parent
        composites, matrix = np.zeros((self._count + 1, 6, 6)), np.zeros((self._count,) * 2)
        for k, link in reversed(links.items()):
            composite = composites[k + 1] + link.mass
            composites[parent[k]] += link.B.T @ composite @ link.B
            wrench, j = composite @ link.p, k
            while j >= 0:
                matrix[j, k] = matrix[k, j] = links[j].p @ wrench
                wrench, j = wrench @ links[j].B, parent[j] - 1
        return matrix

    def forward(self, q: ArrayLike, rates: ArrayLike, forces: ArrayLike) -> Array:
        """By the factors U D U' of the mass matrix, which the articulated bodies give link by link."""
        (links, _), parent, forces = self._links(q, rates), self.tree.parent, self._by_coordinate(forces)
        masses, wrenches = np.zeros((self._count + 1, 6, 6)), np.zeros((self._count + 1, 6))
        columns, accelerations = np.empty((self._count, 6)), np.empty(self._count)
        for k, link in reversed(links.items()):
            mass, wrench = masses[k + 1] + link.mass, wrenches[k + 1] + link.wrench
            pivot = link.p @ (column := mass @ link.p)
            columns[k], accelerations[k] = column / pivot, (forces[k] - link.p @ wrench) / pivot
            mass = mass - np.outer(column, columns[k])
            masses[parent[k]] += link.B.T @ mass @ link.B
            wrenches[parent[k]] += (wrench + mass @ link.bias + column * accelerations[k]) @ link.B
        twist_rates = self._twist_rates({}, accelerations)
        for k, link in links.items():
            carried = link.B @ twist_rates[parent[k]] + link.bias
            accelerations[k] -= columns[k] @ carried
            twist_rates[k + 1] = carried + link.p * accelerations[k]
        return accelerations
