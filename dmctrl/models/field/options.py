"""The keys of a `model` that is fields on a grid."""

import unicodedata
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field, Tag

from dmctrl.channels.options import OnField, OnGrid
from dmctrl.core.options import Options, key
from dmctrl.core.values import (
    ANY_CASE,
    NO_NULLS,
    ONE_OR_BY_NAME,
    ByAxis,
    ChannelName,
    Expression,
    Positive,
    Probability,
    Whole,
    one_of,
)
from dmctrl.mechanics.library import LIBRARY
from dmctrl.models.options import Damping, Parameters
from dmctrl.models.registry import MODELS
from dmctrl.symbolic.expression import RESERVED_NAMES

MAX_NODES = 100_001
End: TypeAlias = Annotated[Literal["fixed", "clamped", "pinned", "free"], ANY_CASE]
Ends: TypeAlias = Annotated[
    Annotated[End, Tag("[one]")] | Annotated[dict[str, End], NO_NULLS, Tag("[each]")], ONE_OR_BY_NAME
]


def field_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier() or name in RESERVED_NAMES or name in "xyt":
        raise ValueError("a field's name is letters, digits and underscores, and not x, y, t or a function. Rename it.")
    return name


class Grid(Options):
    length: ByAxis[Positive] = key("The length (m). A pair makes a rectangle.", ...)
    nodes: ByAxis[Annotated[Whole, Field(ge=3, le=MAX_NODES)]] = key("How many nodes, both ends included.", ...)


class Boundary(Options):
    left: Ends = key(
        "At x = 0: `fixed`, `clamped`, `pinned` or `free`. Or one word for each field: `{u: fixed, phi: free}`.",
        "fixed",
    )
    right: Ends = key("The same, at the far end.", "fixed")
    bottom: Ends | None = key("On a rectangle, at y = 0. By default `fixed`.")
    top: Ends | None = key("On a rectangle, at the far side. By default `fixed`.")


class Dividing(Options):
    alpha: Probability = key("The paper's alpha.", ...)
    beta: Probability = key("The paper's beta.", ...)


class Mass(OnGrid, OnField):
    mass: Expression | None = key("Its mass (kg).")
    inertia: Expression | None = key("Its rotary inertia (kg m^2), on the section's angle.")


class GroundSpring(OnGrid, OnField):
    stiffness: Expression | None = key("Its stiffness (N/m).")
    torsion: Expression | None = key("Its stiffness on the section's angle (N m/rad).")


class Rotation(Options):
    rate: Expression = key("The spin rate (rad/s): a number, or an expression in the parameters and `t`.", ...)
    hub: Expression = key("From the spin axis to the root (m), which is the left end.", "0")
    motion: Annotated[Literal["flap", "lag"], ANY_CASE] = key(
        "`flap` has the deflection along the spin axis, and `lag` has it in the plane of rotation.", "flap"
    )


class FieldOptions(Options):
    type: Annotated[str, one_of(LIBRARY, "library model", also=MODELS)] | None = key(
        "A library model, in place of `lagrangian`."
    )
    lagrangian: Expression | None = key(
        "A density in `u`, `u_t`, `u_x`, `u_tt`, `u_tx`, `u_xx`, `x`, `t` and the parameters."
    )
    fields: list[Annotated[str, AfterValidator(field_name)]] | None = key(
        "The density's fields, by default `[u]`. Each has the same derivatives, such as `phi_t`.", max_length=8
    )
    parameters: Parameters = key("Names and numbers. One that no expression uses is an error.", {})
    grid: Grid = key("Where the fields are sampled.", ...)
    step: Positive = key(
        "The time step h (s): one past the stability limit is refused, with the largest that fits.", ...
    )
    scheme: Annotated[Literal["explicit", "midpoint"], ANY_CASE] = key(
        "`explicit` is the paper's, and `midpoint` has no limit on the step. Beams and plates want that.", "explicit"
    )
    dividing: Dividing | None = key("The paper's discrete Lagrangian, exactly. Both ends must be held.")
    boundary: Boundary = key("What holds each end or side.", Boundary())
    damping: Damping = key("Rayleigh damping, a ratio for each mode, or their sum.", Damping())
    masses: Annotated[dict[ChannelName, Mass], NO_NULLS] = key("Point masses, by name.", {}, max_length=32)
    springs: Annotated[dict[ChannelName, GroundSpring], NO_NULLS] = key(
        "Springs to the ground, by name.", {}, max_length=32
    )
    rotation: Rotation | None = key("A hub that spins it as a blade. Only its left end or side may be held.")
