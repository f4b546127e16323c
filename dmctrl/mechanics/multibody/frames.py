"""A rigid body as a centre and some directors, all of whose points and vectors are linear in those.

A linear form is a matrix with a row for each axis, on the unknowns y and then 1.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.forms import Form, product
from dmctrl.mechanics.multibody.parts import Body, Vector

_FLAT = 1e-7  # of a body's extent
QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


class Shape(NamedTuple):
    """A body in numbers, about its centre of mass."""

    points: dict[str, Array]
    vectors: dict[str, Array]
    mass: float
    moments: Array  # the integral of r r' dm
    basis: Array  # columns that span all of it. A rod has one, and so cannot spin about itself

    @property
    def length(self) -> float:
        return 2 * max(float(np.linalg.norm(point)) for point in self.points.values())

    @property
    def extent(self) -> float:
        """Its length, or else its radius of gyration (m)."""
        return self.length or float(np.sqrt(np.trace(self.moments) / (self.mass or 1.0)))

    @property
    def unknowns(self) -> int:
        axes, directors = self.basis.shape
        return axes * (1 + (min(directors, 1) if axes == 2 else directors))

    @property
    def freedom(self) -> int:
        axes, directors = self.basis.shape
        return axes + (min(directors, 1) if axes == 2 else (0, 2, 3, 3)[directors])


class Placement(NamedTuple):
    """A body in some pose, along the ground's axes. In the plane it has a third axis too."""

    points: Mapping[str, Array]
    vectors: Mapping[str, Array]
    mass: float
    moments: Array
    centre: Array
    directors: list[Array]
    turn: Array  # from its own frame


def unit(vector: Array, name: str) -> Array:
    if not (length := np.linalg.norm(vector)) > 0:
        raise InputError(f"the vector {name} is zero. Give it a direction.")
    return vector / length


def across(along: Array) -> list[Array]:
    """Two unit vectors that make a right-handed set with one in space."""
    helper = np.eye(3)[int(abs(along[0]) > 0.8)]
    first = unit(helper - (helper @ along) * along, "")
    return [first, np.cross(along, first)]


def shape_of(name: str, body: Body, number: Callable[[Vector], Array], needs_axes: bool) -> Shape:
    points = {label: number(place) for label, place in body.points.items()}
    vectors = {label: unit(number(place), label) for label, place in body.vectors.items()}
    centre = np.mean(list(points.values()), axis=0) if body.centre is None else number(body.centre)
    points = {label: place - centre for label, place in points.items()}
    (mass,), axes = number((body.mass,)), len(centre)
    if body.inertia is None:  # a slender rod between its points, or a particle
        span = np.subtract(*[*points.values(), *points.values()][:2])
        moments = mass * np.outer(span, span) / 12
    elif axes == 2:
        moments = number(body.inertia) / 2 * np.eye(2)
    else:
        xx, yy, zz, xy, xz, yz = np.pad(number(body.inertia), (0, 6 - len(body.inertia)))
        moments = (xx + yy + zz) / 2 * np.eye(3) - np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    if mass < 0 or np.linalg.eigvalsh(moments).min() < -1e-9 * np.abs(moments).max():
        raise InputError(
            f"no real body has the mass and inertia of '{name}'. None may be negative, and no moment may exceed the "
            "sum of the other two."
        )
    spans = [np.array(list(markers.values())).reshape(-1, axes) for markers in (points, vectors)] + [moments]
    _, sizes, rows = np.linalg.svd(np.vstack([span / (np.abs(span).max(initial=0) or 1.0) for span in spans]))
    count = axes if needs_axes else int((sizes > _FLAT).sum())
    is_whole = count == axes or (axes == 2 and count > 0)
    return Shape(points, vectors, float(mass), moments, np.eye(axes) if is_whole else _signed(rows[:count]).T)


def _signed(rows: Array) -> Array:
    """So that they vary smoothly with the body."""
    return rows * np.where(rows @ np.array([1.0, 0.7, 0.3])[: rows.shape[1]] < 0, -1, 1)[:, None]


class Frame:
    def __init__(self, shape: Shape, unknowns: Array) -> None:
        """`unknowns` has a row for each of its own, which picks it from (y, 1)."""
        self.shape, self._unknowns, self.columns = shape, unknowns, unknowns.argmax(axis=1)
        self.centre, *self.own_directors = np.split(unknowns, len(unknowns) // len(shape.basis))
        self._directors = self.own_directors
        if len(shape.basis) == 2 and self.own_directors:  # in the plane, the second is the first one turned
            self._directors = [self.own_directors[0], QUARTER_TURN @ self.own_directors[0]]

    @staticmethod
    def ground(points: dict[str, Array], vectors: dict[str, Array], one: Array, axes: int) -> "Frame":
        at_rest = np.concatenate([np.zeros(axes), np.eye(axes)[: 1 if axes == 2 else 3].ravel()])
        return Frame(Shape(points, vectors, 0.0, np.zeros((axes, axes)), np.eye(axes)), np.outer(at_rest, one))

    def direction(self, local: Array) -> Array:
        shares = zip(local @ self.shape.basis, self._directors, strict=True)
        return sum((share * director for share, director in shares), 0 * self.centre)

    def marker(self, name: str) -> Array:
        if name in self.shape.points:
            return self.centre + self.direction(self.shape.points[name])
        return self.direction(self.shape.vectors[name])

    def across(self, axis: str | None) -> list[Array]:
        """Unit directions normal to one of its vectors: two in space, right-handed; in the plane, one or its axes."""
        if axis is None:
            return self._directors
        along = self.shape.vectors[axis]
        if len(along) == 2:
            return [self.direction(QUARTER_TURN @ along)]
        return list(map(self.direction, across(along)))

    def rigidity(self) -> Iterator[tuple[Array, Array, float]]:
        """Pairs of directors, and their scalar product."""
        for place, one in enumerate(self.own_directors):
            yield from ((one, other, float(other is one)) for other in self.own_directors[place:])

    def kinetic_energy(self) -> Form:
        """On the rates."""
        moments = self.shape.basis.T @ self.shape.moments @ self.shape.basis
        weighted = [sum(map(np.multiply, row, self._directors), 0 * self.centre) for row in moments]
        return product(
            np.vstack([self.shape.mass * self.centre, *weighted]) / 2, np.vstack([self.centre, *self._directors])
        )

    def posed(self, centre: Array, turn: Array) -> Array:
        """Its part of (y, 1)."""
        return np.concatenate([centre, *(turn @ self.shape.basis).T[: len(self.own_directors)]]) @ self._unknowns

    def fitted(self, drawn: Mapping[str, Array], known_turn: Array | None = None) -> tuple[Array, Array]:
        """Its centre and its rotation, in the pose that is nearest to the drawn one."""
        shape = self.shape
        ours, theirs = np.array(list(shape.points.values())), np.array([drawn[name] for name in shape.points])
        overlap = (theirs - theirs.mean(axis=0)).T @ ours / (shape.extent or 1.0) ** 2
        overlap += sum(np.outer(drawn[name], vector) for name, vector in shape.vectors.items())
        overlap += 1e-9 * np.eye(len(overlap)) if known_turn is None else known_turn  # what is left open stays unturned
        left, _, right = np.linalg.svd(overlap)
        left[:, -1] *= np.linalg.det(left @ right)
        turn = left @ right
        return theirs.mean(axis=0) - turn @ ours.mean(axis=0), turn

    def placement(self, y: Array) -> Placement:
        shape, extra = self.shape, 3 - len(self.centre)
        images = np.reshape([director @ y for director in self._directors], (-1, len(self.centre)))
        carrying = np.pad(images.T @ shape.basis.T, (0, extra))
        left, _, right = np.linalg.svd(carrying + 1e-9 * (len(images) < 2) * np.eye(3))  # as in `fitted`
        left[:, -1] *= np.linalg.det(left @ right)
        points, vectors = (
            {name: np.pad(self.marker(name) @ y, (0, extra)) for name in markers}
            for markers in (shape.points, shape.vectors)
        )
        moments = carrying @ np.pad(shape.moments, (0, extra)) @ carrying.T
        centre, *directors = (np.pad(rows @ y, (0, extra)) for rows in (self.centre, *self.own_directors))
        return Placement(points, vectors, shape.mass, moments, centre, directors, left @ right)

    def wrench(self, y: Array, forces: Array, about: Array) -> Array:
        """The force and the moment about a point, of generalised `forces` on its `columns`. One row an instant."""
        arms, forces = (rows.reshape(len(y), -1, len(self.centre)) for rows in (y[:, self.columns], forces))
        return np.hstack([forces[:, 0], moment(arms, forces).sum(axis=1) - moment(about, forces[:, 0])])


def moment(arm: Array, force: Array) -> Array:
    """The cross product, which in the plane has one component."""
    if arm.shape[-1] == 2:
        return arm[..., :1] * force[..., 1:] - arm[..., 1:] * force[..., :1]
    return arm[..., [1, 2, 0]] * force[..., [2, 0, 1]] - arm[..., [2, 0, 1]] * force[..., [1, 2, 0]]
