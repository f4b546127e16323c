"""What a linkage of bodies is made of. Each size is an expression in the parameters."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.drives import Spline
from dmctrl.mechanics.multibody.flexible.component import Component

GROUND = "ground"
Vector: TypeAlias = tuple[str, ...]


class Beam(NamedTuple):
    """Between a body's two points."""

    EI: Vector  # in space perhaps two: for bending along the body's first vector across it, and the other way
    EA: str
    modes: int
    GJ: str | None = None  # without it, it does not twist
    E: str | None = None
    fibre: str | None = None


class Part(Protocol):
    """A finite-element part, already reduced."""

    @property
    def component(self) -> Component: ...

    @property
    def stresses(self) -> Array | None:
        """Rows x modes (Pa)."""

    @property
    def numbers(self) -> NDArray[np.intp]:
        """Of its nodes, as the user counts them."""

    @property
    def edges(self) -> NDArray[np.intp]:
        """Pairs of nodes that outline it."""

    @property
    def digest(self) -> str: ...


class Flexible(NamedTuple):
    model: Beam | Part
    sections: Mapping[str, tuple[str, ...]]  # for each of the body's vectors: the points at which it is fixed
    damping: str = "0"  # s, in proportion to the stiffness


class Body(NamedTuple):
    """Its points, vectors, centre and inertia are all in one frame of its own."""

    points: Mapping[str, Vector]
    vectors: Mapping[str, Vector]
    mass: str
    centre: Vector | None  # by default the mean of its points
    inertia: Vector | None  # about the centre: zz on a plane; else xx, yy, zz and perhaps xy, xz, yz
    flexible: Flexible | None = None


class Element(NamedTuple):
    """What acts along a joint's coordinate, or along the distance between two points."""

    stiffness: str = "0"
    rest: str | None = None  # by default zero for a joint, and the distance in the drawn pose for a spring
    damping: str = "0"
    load: str = "0"
    friction: str = "0"
    friction_coefficient: str = "0"
    friction_speed: str = "0.01"
    # The same two, as dry friction that sticks.
    coulomb: str = "0"
    coulomb_coefficient: str = "0"

    def smoothed(self) -> "Element":
        """With its dry friction as sliding friction."""
        if (self.coulomb, self.coulomb_coefficient) == ("0", "0"):
            return self
        force = f"{self.friction} + {self.coulomb}"
        coefficient = f"{self.friction_coefficient} + {self.coulomb_coefficient}"
        return self._replace(friction=force, friction_coefficient=coefficient, coulomb="0", coulomb_coefficient="0")


class Mimic(NamedTuple):
    """A joint's coordinate is multiplier x that of another + offset."""

    joint: str
    multiplier: str
    offset: str


class Joint(NamedTuple):
    kind: str  # revolute, prismatic, spherical or universal
    bodies: tuple[str, str]
    points: tuple[str, str]  # one on each body; the same, unless it slides
    axes: tuple[str, ...]  # likewise, unless it is universal; none for a sphere, or a pin in the plane
    element: Element
    motion: str | Spline | None = None  # its coordinate, in t
    mimic: Mimic | None = None

    @property
    def has_coordinate(self) -> bool:
        return self.kind in ("revolute", "prismatic")


class Spring(NamedTuple):
    points: tuple[str, str]
    element: Element


class Contact(NamedTuple):
    """The point stays where normal . position >= offset."""

    point: str
    normal: Vector
    offset: str
    restitution: str
    friction: str


class Tyre(NamedTuple):
    """On the second body of a revolute joint, about that joint's point."""

    joint: str
    element: Element  # along the height of that point. Its `rest` is the tyre's radius
    slip_stiffness: str
    friction: str


class Bodies(NamedTuple):
    points: Mapping[str, Vector]  # the drawn pose, which may be rough
    vectors: Mapping[str, Vector]
    ground: tuple[str, ...]  # the points and vectors that never move
    bodies: Mapping[str, Body]
    joints: Mapping[str, Joint]
    springs: Mapping[str, Spring]
    gravity: Vector
    contacts: Mapping[str, Contact] = {}
    turns: Mapping[str, Vector] = {}  # of some bodies in the drawn pose, by rows. Their points may leave that open
    tyres: Mapping[str, Tyre] = {}


class Coordinates(NamedTuple):
    """A Lagrangian in coordinates of the user's own."""

    names: tuple[str, ...]
    lagrangian: str
    constraints: Mapping[str, str]
    damping: Mapping[str, str]
    rolling: Mapping[str, str] = {}
    drawn: Mapping[str, str] = {}  # those that follow from the others, with their values where the others are zero
