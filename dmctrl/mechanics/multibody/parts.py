"""What a linkage of rigid bodies is made of. Each size is an expression in the parameters."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

GROUND = "ground"
Vector: TypeAlias = tuple[str, ...]


class Body(NamedTuple):
    """Its points, vectors, centre and inertia are all in one frame of its own."""

    points: Mapping[str, Vector]
    vectors: Mapping[str, Vector]
    mass: str
    centre: Vector | None  # by default the mean of its points
    inertia: Vector | None  # about the centre: zz on a plane; else xx, yy, zz and perhaps xy, xz, yz


class Element(NamedTuple):
    """What acts along a joint's coordinate, or along the distance between two points."""

    stiffness: str = "0"
    rest: str | None = None  # by default zero for a joint, and the distance in the drawn pose for a spring
    damping: str = "0"
    load: str = "0"
    friction: str = "0"
    friction_coefficient: str = "0"
    friction_speed: str = "0.01"


class Joint(NamedTuple):
    kind: str  # revolute, prismatic, spherical or universal
    bodies: tuple[str, str]
    points: tuple[str, str]  # one on each body; the same, unless it slides
    axes: tuple[str, ...]  # likewise, unless it is universal; none for a sphere, or a pin in the plane
    element: Element

    @property
    def has_coordinate(self) -> bool:
        return self.kind in ("revolute", "prismatic")


class Spring(NamedTuple):
    points: tuple[str, str]
    element: Element


class Bodies(NamedTuple):
    points: Mapping[str, Vector]  # the drawn pose, which may be rough
    vectors: Mapping[str, Vector]
    ground: tuple[str, ...]  # the points and vectors that never move
    bodies: Mapping[str, Body]
    joints: Mapping[str, Joint]
    springs: Mapping[str, Spring]
    gravity: Vector


class Coordinates(NamedTuple):
    """A Lagrangian in coordinates of the user's own."""

    names: tuple[str, ...]
    lagrangian: str
    constraints: Mapping[str, str]
    damping: Mapping[str, str]
