"""The keys of `model.type: multibody`."""

import unicodedata
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field, Tag

from dmctrl.channels.options import one_or_several
from dmctrl.core.options import Options, key
from dmctrl.core.values import (
    ANY_CASE,
    NO_NULLS,
    ONE_OR_BY_NAME,
    Expression,
    ExpressionOrTable,
    FilePath,
    Flag,
    MatrixOrTablePath,
    MatrixPath,
    Positive,
    Vector,
    Whole,
)
from dmctrl.models.options import Parameters
from dmctrl.symbolic.expression import RESERVED_NAMES

MAX_BODIES, MAX_COORDINATES, MAX_MODES, MAX_CONTACTS = 200, 24, 24, 32
MOST_NAMES = 4 * MAX_BODIES


def _name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    if not (name.isidentifier() and len(name) <= 64):
        raise ValueError("a name here is letters, digits and underscores, and starts with a letter. Rename it.")
    return name


def _coordinate_name(name: str) -> str:
    if name in RESERVED_NAMES or name == "t":
        raise ValueError(f"'{name}' already has a meaning in expressions. Rename the coordinate.")
    return name


Name: TypeAlias = Annotated[str, AfterValidator(_name)]
_ONE_OR_SEVERAL = one_or_several(Expression)
Names: TypeAlias = Annotated[list[Name], Field(max_length=MOST_NAMES), _ONE_OR_SEVERAL]
Pair: TypeAlias = Annotated[list[Name], Field(min_length=2, max_length=2)]
OneOrTwo: TypeAlias = Annotated[list[Name], Field(min_length=1, max_length=2), _ONE_OR_SEVERAL]
Places: TypeAlias = Annotated[dict[Name, Vector], Field(max_length=MOST_NAMES), NO_NULLS]
# Names, which stand where the drawn pose has them, or each with its place in the body's own frame.
Markers: TypeAlias = Annotated[Annotated[Names, Tag("[one]")] | Annotated[Places, Tag("[each]")], ONE_OR_BY_NAME]
_Nodes: TypeAlias = Annotated[list[Whole], Field(min_length=1), one_or_several(int)]
Interface: TypeAlias = Annotated[
    Annotated[list[_Nodes], Tag("[one]")] | Annotated[dict[Name, _Nodes], NO_NULLS, Tag("[each]")], ONE_OR_BY_NAME
]


class Flexible(Options):
    modes: Whole = key(
        "How many modes it keeps, with its points held as in the linkage. A beam in space has so many each way.",
        4,
        ge=1,
        le=MAX_MODES,
    )
    damping: Expression = key(
        "In proportion to its stiffness (s): a mode at omega rad/s gets the ratio damping omega / 2.", "0"
    )
    sections: Annotated[dict[Name, Names], NO_NULLS] = key(
        "For any of the body's vectors, the point or the points at which it is fixed. By default the first.", {}
    )
    EI: Annotated[list[Expression], Field(min_length=1, max_length=2), _ONE_OR_SEVERAL] | None = key(
        "A beam's bending stiffness (N m^2). In space it may be a pair: along the body's first vector across it, and "
        "the other way."
    )
    EA: Expression | None = key("Its axial stiffness (N).")
    GJ: Expression | None = key("In space, its torsional stiffness (N m^2). Without it, it does not twist.")
    E: Expression | None = key("Its Young's modulus (Pa), for reporting the stress.")
    fibre: Expression | None = key(
        "From its neutral axis to its surface (m). By default a rectangle's, the root of 3 EI / EA."
    )
    mass: MatrixPath | None = key(
        "A finite-element part's mass matrix, with no supports: a `.mtx` path, or `FILE:VARIABLE`."
    )
    stiffness: MatrixPath | None = key("Its stiffness matrix, likewise.")
    nodes: MatrixOrTablePath | None = key(
        "Its nodes' places in the frame of the body's points (m), as a matrix or a table."
    )
    interface: Interface | None = key(
        "For each of the body's points, by name or in order, the node or the nodes that it is fixed to."
    )
    stress: MatrixPath | None = key("A matrix from its degrees of freedom to the stresses to report (Pa).")


class Body(Options):
    points: Markers = key(
        "The points that it carries. A list of names takes its shape from the drawn pose. `{NAME: place}` gives them "
        "in a frame of its own, and the drawn pose may then be rough.",
        ...,
    )
    vectors: Markers = key("The vectors that it carries, likewise.", [])
    mass: Expression | None = key("Its mass (kg). Only a finite-element part goes without.")
    centre: Vector | None = key("Its centre of mass (m). By default the mean of its points.")
    inertia: Annotated[list[Expression], Field(max_length=6), _ONE_OR_SEVERAL] | None = key(
        "About the centre, in the frame of its points (kg m^2). One number in the plane, else `[xx, yy, zz]`, or those "
        "and the tensor's `xy, xz, yz`. Without it, two points make a slender rod and one a particle."
    )
    flexible: Flexible | None = key(
        "It makes the body a uniform beam between its two points, or a finite-element part."
    )


class Element(Options):
    stiffness: Expression = key("A spring along its coordinate (N/m, N m/rad).", "0")
    rest: Expression | None = key("Where that spring is slack (m, rad). By default 0, or a spring's drawn length.")
    damping: Expression = key("A damper along it (N s/m, N m s/rad).", "0")
    load: Expression = key("A constant force or torque (N, N m).", "0")
    friction: Expression = key(
        "Sliding friction (N, N m), times tanh(rate / `friction_speed`). It creeps, and never sticks.", "0"
    )
    friction_speed: Expression = key("The rate at which friction builds up (m/s, rad/s).", "0.01")
    coulomb: Expression = key("Dry friction that sticks (N, N m).", "0")


class Mimic(Options):
    joint: Name = key("The revolute or prismatic joint that it follows.", ...)
    multiplier: Expression = key("Its coordinate is this times that joint's, plus the offset.", "1")
    offset: Expression = key("Its coordinate where that joint's is zero (m, rad).", "0")


class Joint(Element):
    type: Annotated[Literal["revolute", "prismatic", "spherical", "universal"], ANY_CASE] | None = key(
        "Its kind. Only a joint of a URDF file goes without this and the next two."
    )
    bodies: Pair | None = key("The two that it joins. One may be `ground`.")
    point: OneOrTwo | None = key("The point that they share, or on a slide one on each.")
    axis: OneOrTwo | None = key("The vector that they share, or on a universal joint one on each.")
    friction_coefficient: Expression = key("On a slide, this times the normal force adds to the friction.", "0")
    sticks: Flag = key("It makes `friction` and `friction_coefficient` dry friction that sticks.", False)
    motion: ExpressionOrTable | None = key(
        "Its coordinate, prescribed as an expression in `t` or a table's path (m, rad)."
    )
    mimic: Mimic | None = key("It follows another joint, as through a gear or a belt.")


class Spring(Element):
    points: Pair = key("The two that it joins. Its coordinate is their distance.", ...)


class Contact(Options):
    point: Name = key("It stays where `normal` . position is at least `offset`.", ...)
    normal: Vector = key("Of the plane, towards the point.", ...)
    offset: Expression = key("Of the plane (m).", "0")
    restitution: Expression = key("The speed of rebound over that of approach, from 0 to 1.", "0")
    friction: Expression = key("Coulomb's coefficient.", "0")


class Tyre(Options):
    joint: Name = key("The revolute joint at its centre, whose second body is the wheel.", ...)
    radius: Expression = key("With no load (m).", ...)
    stiffness: Expression = key("Against the road (N/m).", ...)
    damping: Expression = key("Likewise (N s/m).", "0")
    slip_stiffness: Expression = key(
        "Its force over its slip, forward and sideways: the cornering stiffness (N/rad).", ...
    )
    friction: Expression = key("Coulomb's coefficient, which bounds that force.", "1")


class MultibodyOptions(Options):
    type: Annotated[Literal["multibody"], ANY_CASE] = key("It makes the model a linkage.", ...)
    parameters: Parameters = key("Names and numbers, which every size may use.", {})
    step: Positive = key("The time step h (s).", ...)
    integrator: Annotated[
        Literal["variational", "baumgarte", "augmented_lagrangian", "partitioning", "projection", "adams", "bdf"],
        ANY_CASE,
    ] = key("The others are textbook methods, for comparison in `simulate` only.", "variational")
    urdf: FilePath | None = key("A URDF file, whose links and joints the keys below add to.")
    gravity: Vector | None = key(
        "Its acceleration (m/s^2). Its potential counts from the origin. With `urdf` it is 9.81 along -z by default."
    )
    points: Places = key("Names, and where they are in one drawn pose (m). Two numbers make a plane.", {})
    vectors: Places = key("Names, and their directions in that pose.", {})
    ground: Names = key("The points and vectors that never move.", [])
    bodies: Annotated[dict[Name, Body], NO_NULLS] = key(
        "The bodies, by name. They are joined by the points and vectors that they share.", {}, max_length=MAX_BODIES
    )
    joints: Annotated[dict[Name, Joint], NO_NULLS] = key(
        "Joints to act on, to sense or to make slide, by name.", {}, max_length=2 * MAX_BODIES
    )
    springs: Annotated[dict[Name, Spring], NO_NULLS] = key("Springs and dampers, by name.", {}, max_length=MAX_BODIES)
    contacts: Annotated[dict[Name, Contact], NO_NULLS] = key(
        "Points that meet fixed planes, by name.", {}, max_length=MAX_CONTACTS
    )
    tyres: Annotated[dict[Name, Tyre], NO_NULLS] = key(
        "Tyres on a road through the origin that is square to gravity, by name.", {}, max_length=MAX_CONTACTS
    )
    platform: Name | None = key("A point on a parallel manipulator's platform, whose workspace `check` then maps.")
    coordinates: list[Annotated[Name, AfterValidator(_coordinate_name)]] = key(
        "Coordinates of your own, in place of bodies.", [], max_length=MAX_COORDINATES
    )
    lagrangian: Expression | None = key("In those coordinates, their rates such as `angle_t`, and `t`.")
    constraints: Annotated[dict[Name, Expression], NO_NULLS] = key(
        "Expressions in those coordinates that must be zero, by name.", {}, max_length=MAX_COORDINATES
    )
    rolling: Annotated[dict[Name, Expression], NO_NULLS] = key(
        "Likewise, but linear in their rates, such as `x_t - r*angle_t`.", {}, max_length=MAX_COORDINATES
    )
    damping: Annotated[dict[Name, Expression], NO_NULLS] = key("A damper for any of those coordinates.", {})
