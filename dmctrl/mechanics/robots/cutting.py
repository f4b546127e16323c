"""A linkage of rigid bodies as a tree, and the conditions that close its loops again.

Every revolute and prismatic joint is in the tree. One that closes a loop carries a massless copy of its body, which
must then lie where the body does. Bodies that only share points and vectors get as many pins as that leaves them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.frames import Placement, across
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.parts import GROUND, Bodies, Coordinates, Joint, Vector
from dmctrl.mechanics.robots.inertia import Mass, joined
from dmctrl.mechanics.robots.recursion import Recursion
from dmctrl.mechanics.robots.tree import Frames, Markers, Tree

_PARALLEL, _APART = 1e-7, 1e-9
_Marker = tuple[int, Array, bool]  # its link, its place in that link's frame, and whether it is a point


class Cut(NamedTuple):
    tree: Tree
    joints: list[str]  # the first of its coordinates, in the linkage's order. The others have no names
    pose: Array  # that it was cut in
    units: Array  # each coordinate's change in a motion of one metre
    size: float
    sides: Markers  # each of the first half must meet its own in the second. Each vector is `size` long
    mimics: Array  # rows on (q, 1) that must be zero (m)
    markers: dict[str, _Marker]  # also each body's centre and directors, by their names in the linkage
    springs: dict[str, tuple[str, str]]  # each one's points
    owners: dict[str, str]  # each marker's body
    bodies: Mapping[str, tuple[int, Array]]  # each one's link, and its own axes in that link's frame


def stacked(markers: Iterable[_Marker]) -> Markers:
    links, local, is_point = zip(*markers, (0, np.zeros(3), False), strict=True)
    return Markers(np.array(links[:-1], np.intp), np.array(local)[:-1], np.array(is_point, float)[:-1, None])


def cut(parts: Bodies | Coordinates, mechanism: Mechanism, z: Array, number: Callable[[Vector], Array]) -> Cut:
    """`z` is an assembled pose."""
    for name in mechanism.flexible:
        raise InputError(f"joint coordinates are for rigid bodies, and '{name}' is flexible. Make it rigid.")
    if not (isinstance(parts, Bodies) and mechanism.placements):
        raise InputError("joint coordinates are for bodies, and not for coordinates of your own. Give 'bodies'.")
    values = dict(zip(mechanism.names, mechanism.whole(z).tolist(), strict=True))
    return _Cutter(parts, mechanism.placements(z), values, mechanism.size).cut(number)


class _Cutter:
    """It works along the ground's axes, in the given pose."""

    def __init__(
        self, parts: Bodies, placed: Mapping[str, Placement], values: Mapping[str, float], size: float
    ) -> None:
        self._parts, self._placed, self._values, self._size = parts, placed, values, size
        self._is_plane = len(parts.gravity) == 2
        self._joints = [name for name, joint in parts.joints.items() if joint.has_coordinate]
        self._frames: dict[int, tuple[Array, Array]] = {0: (np.eye(3), np.zeros(3))}
        self._link = {GROUND: 0}
        # By link, in order: its parent, if it slides, its coordinate.
        self._edges = dict[int, tuple[int, bool, float]]()
        self._pairs, self._unnamed = list[tuple[_Marker, _Marker]](), len(self._joints)

    def _marker(self, link: int, place: Array, is_point: bool) -> _Marker:
        turn, origin = self._frames[link]
        return link, (place - origin * is_point) @ turn, is_point

    def _add(self, parent: int, point: Array, axis: Array, slides: bool, name: str | None = None) -> int:
        self._unnamed += name is None
        link = self._unnamed if name is None else self._joints.index(name) + 1
        self._frames[link] = np.column_stack([*across(axis), axis]), point
        self._edges[link] = parent, slides, 0.0 if name is None else self._values[name]
        return link

    def _meet(self, first: int, second: int, place: Array, is_point: bool) -> None:
        place = place * (1 if is_point else self._size)
        self._pairs.append((self._marker(first, place, is_point), self._marker(second, place, is_point)))

    def _cross(self, name: str, joint: Joint) -> None:
        side = int(joint.bodies[0] not in self._link)
        near, far = joint.bodies[side], joint.bodies[1 - side]
        link, point = self._link[near], self._placed[far].points[joint.points[1 - side]]
        if joint.kind == "universal":
            for end in (side, 1 - side):
                link = self._add(link, point, self._placed[joint.bodies[end]].vectors[joint.axes[end]], False)
        else:
            axis = self._placed[near].vectors[joint.axes[0]] if joint.axes else np.eye(3)[2]
            link = self._add(link, point, (1 - 2 * side) * axis, joint.kind == "prismatic", name)
        if self._link.setdefault(far, link) != link:
            for place, is_point in ((point, True), *((axis, False) for axis in np.eye(3))):
                self._meet(link, self._link[far], place, is_point)

    def _hinge(self, near: str, far: str) -> tuple[Array | None, Sequence[Array]]:
        """A point that two bodies share, and the axes about which the second can turn against the first."""
        one, other = self._placed[near], self._placed[far]
        points = [place for name, place in other.points.items() if name in one.points]
        ways = [place for name, place in other.vectors.items() if name in one.vectors]
        ways += [(place - points[0]) / self._size for place in points[1:]]
        fixed = linalg.orth(np.transpose([*ways, np.zeros(3)]), _PARALLEL).T
        axes: Sequence[Array] = list(np.eye(3)) if not len(fixed) else list(fixed[: 2 - len(fixed)])
        if self._is_plane:
            axes = [] if len(fixed) else [np.eye(3)[2]]
        elif len(other.directors) == 1:  # a rod cannot spin about itself
            axes = [] if len(fixed) else across(other.directors[0])
        return points[0] if points else None, axes if len(other.directors) else []

    def _attach(self) -> None:
        """The body that takes the fewest new coordinates."""
        pairs = [(near, far) for far in self._placed if far not in self._link for near in self._link]
        touching = [pair for pair in pairs if self._placed[pair[0]].points.keys() & self._placed[pair[1]].points.keys()]
        hinges = {pair: self._hinge(*pair) for pair in touching or [(GROUND, max(pairs, key=self._weight)[1])]}
        (near, far), (point, axes) = min(hinges.items(), key=lambda item: len(item[1][1]))
        link = self._link[near]
        if point is None:
            point = self._placed[far].centre
            for axis in np.eye(3)[: 3 - self._is_plane]:
                link = self._add(link, point, axis, True)
        for axis in axes:
            link = self._add(link, point, axis, False)
        self._link[far] = link

    def _weight(self, pair: tuple[str, str]) -> float:
        return self._placed[pair[1]].mass

    def _grow(self) -> None:
        left = {name: joint for name, joint in self._parts.joints.items() if joint.kind != "spherical"}
        while left or len(self._link) < len(self._placed):
            if not (reached := [name for name, joint in left.items() if self._link.keys() & joint.bodies]):
                self._attach()
            for name in reached:
                self._cross(name, left.pop(name))

    def _tree(self, gravity: Array) -> Tree:
        count = len(self._edges)
        turn, inertia, place, first = *np.zeros((2, count, 3, 3)), *np.zeros((2, count, 3))
        for link, (parent, slides, q) in self._edges.items():
            (axes, origin), (above, start) = self._frames[link], self._frames[parent]
            c, s = (1.0, 0.0) if slides else (np.cos(q), np.sin(q))
            turn[link - 1] = above.T @ axes @ [[c, s, 0], [-s, c, 0], [0, 0, 1]]
            place[link - 1] = (origin - slides * q * axes[:, 2] - start) @ above
        mass = np.zeros(count)
        for link in set(self._link.values()) - {0}:
            (axes, origin), k = self._frames[link], link - 1
            bodies = [self._placed[name] for name, carrier in self._link.items() if carrier == link]
            whole = joined(Mass(body.mass, body.centre, body.moments) for body in bodies)
            mass[k], first[k], inertia[k] = whole.kg, (whole.centre - origin) @ axes, axes.T @ whole.inertia @ axes
        parents, sliding, _ = map(np.array, zip(*(self._edges[k + 1] for k in range(count)), strict=True))
        return Tree(np.array(list(self._edges)) - 1, parents, sliding, turn, place, mass, first, inertia, gravity)

    def _markers(self) -> tuple[dict[str, _Marker], dict[str, str]]:
        """A shared one must meet itself on each body. It belongs to the last that has axes to give it."""
        markers, owners = dict[str, _Marker](), dict[str, str]()
        for body in sorted(self._link, key=lambda body: len(self._placed[body].directors) > 1 - self._is_plane):
            placed, link = self._placed[body], self._link[body]
            points = {**placed.points, f"{body}.centre": placed.centre}
            directors = {f"{body}.e{k + 1}": director for k, director in enumerate(placed.directors)}
            for name, place in {**points, **directors, **placed.vectors}.items():
                if name in markers:
                    self._meet(markers[name][0], link, place, name in points)
                markers[name], owners[name] = self._marker(link, place, name in points), body
        return markers, owners

    def _mimics(self, units: Array, number: Callable[[Vector], Array]) -> Array:
        rows = []
        for k, name in enumerate(self._joints):
            if mimic := self._parts.joints[name].mimic:
                rows.append(row := np.eye(len(units) + 1)[k])
                row[[self._joints.index(mimic.joint), -1]] -= number(mimic[1:])
                row /= units[k]
        return np.reshape(rows, (-1, len(units) + 1))

    def cut(self, number: Callable[[Vector], Array]) -> Cut:
        self._grow()
        tree = self._tree(np.pad(number(self._parts.gravity), (0, int(self._is_plane))))
        markers, owners = self._markers()
        pose = np.array([self._edges[k + 1][2] for k in range(len(self._edges))])
        units = np.where(tree.slides, 1.0, 1 / self._size)
        # What meets in an arbitrary pose of the open tree meets in all.
        anywhere = Recursion(tree).frames(pose + self._size * units * np.cos(np.arange(len(pose)) ** 2 + 1))
        parting = [pair for pair in self._pairs if self._parts_in(pair, anywhere)]
        sides = stacked(pair[side] for side in (0, 1) for pair in parting)
        bodies = {name: (link, self._frames[link][0].T @ self._placed[name].turn) for name, link in self._link.items()}
        springs = {name: spring.points for name, spring in self._parts.springs.items()}
        closure = sides, self._mimics(units, number)
        return Cut(tree, self._joints, pose, units, self._size, *closure, markers, springs, owners, bodies)

    def _parts_in(self, pair: tuple[_Marker, _Marker], frames: Frames) -> bool:
        return bool(np.ptp(stacked(pair).at(frames), axis=0).max() > _APART * self._size)
