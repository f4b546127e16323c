"""The keys of `model.type: multibody`."""

import unicodedata
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from dmctrl.mechanics.expression import RESERVED_NAMES
from dmctrl.rig.schema import RigFile, Section
from dmctrl.rig.values import ANY_CASE, NO_NULLS, Expression, Parameters, Positive, Vector

MAX_BODIES, MAX_COORDINATES = 24, 24


def _name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    if not (name.isidentifier() and len(name) <= 64):
        raise ValueError("a name here is letters, digits and underscores, and starts with a letter. Rename it.")
    return name


def _coordinate_name(name: str) -> str:
    if name in RESERVED_NAMES or name == "t":
        raise ValueError(f"'{name}' already has a meaning in expressions. Rename the coordinate.")
    return name


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict) else [value]


Name: TypeAlias = Annotated[str, AfterValidator(_name)]
Names: TypeAlias = Annotated[list[Name], BeforeValidator(_as_list), Field(max_length=128)]
Pair: TypeAlias = Annotated[list[Name], Field(min_length=2, max_length=2)]
OneOrTwo: TypeAlias = Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1, max_length=2)]
Places: TypeAlias = Annotated[dict[Name, Vector], Field(max_length=128), NO_NULLS]
# Names, which stand where the drawn pose has them, or each with its place in the body's own frame.
Markers: TypeAlias = Annotated[
    Annotated[Names, Tag("[one]")] | Annotated[Places, Tag("[each]")],
    Discriminator(lambda value: "[each]" if isinstance(value, dict) else "[one]"),
]


class Body(Section):
    points: Markers
    vectors: Markers = []
    mass: Expression
    centre: Vector | None = None
    inertia: Annotated[list[Expression], BeforeValidator(_as_list), Field(max_length=6)] | None = None


class Element(Section):
    stiffness: Expression = "0"
    rest: Expression | None = None
    damping: Expression = "0"
    load: Expression = "0"
    friction: Expression = "0"
    friction_speed: Expression = "0.01"


class Joint(Element):
    type: Annotated[Literal["revolute", "prismatic", "spherical", "universal"], ANY_CASE]
    bodies: Pair
    point: OneOrTwo
    axis: OneOrTwo | None = None
    friction_coefficient: Expression = "0"


class Spring(Element):
    points: Pair


class Multibody(Section):
    type: Annotated[Literal["multibody"], ANY_CASE]
    parameters: Parameters = {}
    step: Positive
    integrator: Annotated[
        Literal["variational", "baumgarte", "augmented_lagrangian", "partitioning", "projection"], ANY_CASE
    ] = "variational"
    gravity: Vector | None = None
    points: Places = {}
    vectors: Places = {}
    ground: Names = []
    bodies: Annotated[dict[Name, Body], Field(max_length=MAX_BODIES), NO_NULLS] = {}
    joints: Annotated[dict[Name, Joint], Field(max_length=2 * MAX_BODIES), NO_NULLS] = {}
    springs: Annotated[dict[Name, Spring], Field(max_length=32), NO_NULLS] = {}
    coordinates: Annotated[
        list[Annotated[Name, AfterValidator(_coordinate_name)]], Field(max_length=MAX_COORDINATES)
    ] = []
    lagrangian: Expression | None = None
    constraints: Annotated[dict[Name, Expression], Field(max_length=MAX_COORDINATES), NO_NULLS] = {}
    damping: Annotated[dict[Name, Expression], NO_NULLS] = {}


class LinkageFile(RigFile):
    model: Multibody
