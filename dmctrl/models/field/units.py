"""Whether a field is a length or an angle. The rig file does not say, so its density and its name must."""

import math
import re
from typing import NamedTuple

import sympy

from dmctrl.mechanics.fields import FieldDescription
from dmctrl.models.field.grids import section_angles
from dmctrl.symbolic import expression

_ANGLE_NAME = re.compile(r"(?i)(theta|phi|psi|alpha|beta|gamma|[θφψαβγ]|angle|twist|rotation)_?\w*")


class FieldUnit(NamedTuple):
    si: str  # m or rad
    largest: float  # that a shape of this field may plausibly reach


def unit_of(model: FieldDescription, name: str) -> FieldUnit:
    grid, symbol = model.grid, expression.symbol(name)
    if any(term.has(symbol) for term in model.lagrangian(with_zeros=True).atoms(sympy.sin, sympy.cos)):
        return FieldUnit("rad", 4 * math.pi)  # a chain of pendulums goes over the top
    if _ANGLE_NAME.fullmatch(name) or name in section_angles(
        model.density, list(grid.names), grid.axes, model.parameters
    ):
        return FieldUnit("rad", 1.0)
    return FieldUnit("m", max(grid.lengths))
