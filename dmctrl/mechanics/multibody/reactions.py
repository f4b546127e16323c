"""The forces and moments that a linkage's joints bear."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.forms import Form
from dmctrl.mechanics.multibody.frames import moment
from dmctrl.mechanics.multibody.network import Network
from dmctrl.mechanics.multibody.parts import GROUND
from dmctrl.mechanics.multibody.quadrics import Quadrics
from dmctrl.mechanics.multibody.sharing import Sharing


class _Bearing(NamedTuple):
    name: str
    point: str  # that its moment is about
    links: list[tuple[str, str]]  # the frames, and the points and vectors that they share there
    frames: set[str]  # on which the joint's own constraints act
    sign: int


class Inertia(NamedTuple):
    """On (y, 1)."""

    mass: sparse.csr_array
    potential: sparse.csr_array  # (y, 1)' potential (y, 1) / 2
    first_moment: Array  # axes x (y, 1)


class Reactions:
    def __init__(
        self, net: Network, sharing: Sharing, forms: Sequence[Form], inertia: Inertia, shown: NDArray[np.intp]
    ) -> None:
        """`forms` are those of the network that have multipliers, and `shown` says where q stands in y."""
        self._net, self._sharing, self._forms, self._inertia, self._shown = net, sharing, forms, inertia, shown
        self._bearings = list(self._all_bearings())
        self.names = [bearing.name for bearing in self._bearings]

    def _all_bearings(self) -> Iterator[_Bearing]:
        """Each named joint, and then each other body at a shared point."""
        net, seen, named = self._net, set[tuple[str, str]](), set[str]()
        for name, joint in net.parts.joints.items():
            side = int(joint.bodies[1] != GROUND)
            body, point = joint.bodies[side], joint.points[side]
            shared = (point,) * (joint.kind != "prismatic") + joint.axes[:1] * (joint.kind != "universal")
            links = [(net.bearer(body, marker, point), marker) for marker in shared]
            seen, named = seen | set(links), named | set(shared)
            yield _Bearing(
                name, joint.points[1], links, {net.bearer(body, point), net.turning(joint, side)}, 2 * side - 1
            )
        owners = Counter([*net.parts.ground, *(name for _, name in net.links)])
        for frame, name in net.links:
            if name in net.parts.points and owners[name] > 1 + (name in named) and (frame, name) not in seen:
                yield _Bearing(f"{frame.partition('.')[0]}.{name}", name, [(frame, name)], set(), 1)

    @cached_property
    def _maps(self) -> tuple[Quadrics, sparse.csr_array, sparse.csr_array]:
        """The constraints on y; and from (z, 1) to (y, 1), and from that to every point and vector."""
        markers = sparse.csr_array(np.vstack(list(self._net.markers.values())))
        return self._net.quadrics(self._forms), sparse.csr_array(self._sharing.to_all), markers

    def __call__(self, z: Array, accelerations: Array, multipliers: Array, applied: Array, ground: Array) -> Array:
        net, inertia, (quadrics, to_all, to_markers) = self._net, self._inertia, self._maps
        y = (to_all @ np.column_stack([z, np.ones(len(z))]).T).T
        left = (inertia.mass @ (to_all @ np.pad(accelerations, ((0, 0), (0, 1))).T) + inertia.potential @ y.T).T
        left = (left + ground @ inertia.first_moment)[:, :-1] - quadrics.forces(y[:, :-1], multipliers)
        left[:, self._shown] -= applied
        # What is left on a frame or a point comes through what it shares. A joint's own coordinate shares nothing.
        through = dict(zip(net.links, np.hsplit(self._sharing.forces(left), len(net.links)), strict=True))
        at = dict(zip(net.markers, np.hsplit((to_markers @ y.T).T, len(net.markers)), strict=True))
        wrenches = np.zeros((len(self._bearings), len(z), 3 * len(net.axes) - 3))
        bearings = {bearing.name: (bearing, wrench) for bearing, wrench in zip(self._bearings, wrenches, strict=True)}
        for bearing, wrench in bearings.values():
            for link in bearing.links:
                if link[1] in net.parts.points:
                    wrench[:, : len(net.axes)] += bearing.sign * through[link]
                else:
                    wrench[:, len(net.axes) :] += bearing.sign * net.size * moment(at[link[1]], through[link])
        for form, sizes in zip(self._forms, multipliers.T, strict=False):
            if form.role in ("normal", "turn"):
                bearing, wrench = bearings[form.owner]
                for frame in map(net.frames.__getitem__, bearing.frames):
                    pushes = sizes[:, None] * form.slopes(y, frame.columns)
                    wrench += bearing.sign * frame.wrench(y, pushes, at[bearing.point])
        return wrenches.swapaxes(0, 1)
