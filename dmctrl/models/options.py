"""The keys that every kind of model reads: its parameters, its start, its limits and a disturbance."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, TypeAdapter
from scipy import sparse

from dmctrl.channels.options import OnField, Place, one_or_several
from dmctrl.core.options import Options, key
from dmctrl.core.values import ANY_CASE, NO_NULLS, ByName, Expression, Flag, NotNegative, Number
from dmctrl.mechanics import damping
from dmctrl.symbolic.expression import RESERVED_NAMES
from dmctrl.systems.system import System

# Of the sections outside `model`, the keys that only some kinds take.
FIELD_KEYS = {
    *("node", "at", "edge", "width", "field", "fibre", "between"),
    *("displacement", "second_step", "third_step", "fourth_step", "modes"),
}
PARTICULAR_KEYS = {
    *FIELD_KEYS,
    *("joint", "joints", "tyre", "body", "point", "direction", "coordinate", "dof", "position", "hold", "sag", "pose"),
}


INITIAL, TARGET, PARAMETERS = ("initial",), ("plan", "target"), ("sim", "parameters")


def _parameter_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)  # as Python's parser reads it in an expression
    if not name.isidentifier():
        raise ValueError("a parameter's name is letters, digits and underscores, and starts with a letter. Rename it.")
    if name in RESERVED_NAMES or re.fullmatch(r"[xyt]|u(_[xyt]+)?", name):
        raise ValueError(f"'{name}' already has a meaning in expressions. Rename the parameter.")
    return name


Parameters: TypeAlias = Annotated[dict[Annotated[str, AfterValidator(_parameter_name)], Number], NO_NULLS]


def _number_or_text(value: Any) -> float | str:
    try:
        float(str(value).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if isinstance(value, str) and value.strip():
            return value
    return _NUMBER.validate_python(value)


_NUMBER: TypeAdapter[float] = TypeAdapter(Number)
VaryingParameters: TypeAlias = Annotated[
    dict[Annotated[str, AfterValidator(_parameter_name)], Annotated[float | str, BeforeValidator(_number_or_text)]],
    NO_NULLS,
]


def _ratio(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"it is {value:g}. Give a ratio from 0 to under 1, and not a percentage.")
    return value


class Damping(Options):
    mass: NotNegative = key("Rayleigh damping (1/s): a mode at omega rad/s gets the ratio mass / (2 omega).", 0.0)
    stiffness: NotNegative = key("Rayleigh damping (s): it adds the ratio stiffness omega / 2.", 0.0)
    ratios: Annotated[list[Annotated[Number, AfterValidator(_ratio)]], one_or_several(float)] | None = key(
        "A damping ratio for each mode that vibrates, from the lowest. The last serves for the rest.",
        min_length=1,
        max_length=150,
    )

    @property
    def values(self) -> dict[str, float]:
        """By key, those that can be fitted. Beside ratios, Rayleigh's two count only where they are given."""
        rayleigh = {name: value for name in ("mass", "stiffness") if (value := getattr(self, name)) or not self.ratios}
        ratios = {f"ratios.{place}": ratio for place, ratio in enumerate(self.ratios or ())}
        return {f"model.damping.{name}": value for name, value in (rayleigh | ratios).items()}

    def with_values(self, values: Mapping[str, float]) -> damping.Damping:
        ratios = (values.get(f"model.damping.ratios.{place}", ratio) for place, ratio in enumerate(self.ratios or ()))
        rayleigh = (values.get(f"model.damping.{name}", getattr(self, name)) for name in ("mass", "stiffness"))
        return damping.Damping(next(rayleigh), next(rayleigh), tuple(ratios))


class Initial(Options):
    displacement: ByName | None = key("The shape at step 1 (m): an expression in `x`, a table's path, or one by field.")
    position: ByName | None = key("The pose at step 1 (m, rad), by name. The nearest one that closes is taken.")
    hold: list[str] | None = key("Names in `position` and `velocity` that are kept exactly.", max_length=800)
    sag: Flag | None = key(
        "If true, a linkage's flexible bodies start bent by their weight and loads, and not straight."
    )
    velocity: ByName | None = key(
        "At step 1 (m/s), given as the shape or the pose is. What a linkage's leaves open has the least kinetic energy."
    )
    second_step: ByName | None = key("The shape at step 2 (m), in place of `velocity`.")
    third_step: ByName | None = key("At step 3 (m). A density in `u_tt` needs four steps, unless it starts at rest.")
    fourth_step: ByName | None = key("At step 4 (m).")


class Limit(Place, OnField):
    kind: Annotated[Literal["displacement", "velocity"], ANY_CASE] = key("What it bounds.", "displacement")
    min: Expression | None = key("The lowest value (m, rad; m/s, rad/s). On a grid it may hold `x`.")
    max: Expression | None = key("The highest value (m, rad; m/s, rad/s).")
    between: list[Number] | None = key(
        "The nodes in [from, to] (m). With no place at all, every node.", min_length=2, max_length=2
    )
    after: NotNegative = key("It holds from this time on (s).", 0.0)

    @property
    def suffix(self) -> str:
        return "_t" * (self.kind == "velocity")

    def map_of(self, system: System) -> sparse.csr_array:
        """Its state to this quantity at every coordinate."""
        return system.velocity_map if self.kind == "velocity" else system.coordinate_map


class Disturbance(Options):
    t: NotNegative = key("It is added to the state at the sample nearest this time (s).", ...)
    displacement: ByName | None = key("A shape (m).")
    velocity: ByName | None = key("A velocity (m/s). A linkage gets it by the least impulse that its joints allow.")
