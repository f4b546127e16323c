"""The `model` section's grid, and what its boundary holds."""

import math
from collections.abc import Iterable

from dmctrl.core.source import Source
from dmctrl.mechanics import sampling
from dmctrl.mechanics.grid import SIDES, End, Field, Grid
from dmctrl.models.field import places
from dmctrl.models.field.options import MAX_NODES, FieldOptions
from dmctrl.models.records import Context
from dmctrl.symbolic import expression

MAX_BENDING_NODES = 1001  # the stiffest mode's omega^2 is then 1e12 times the lowest's
_MAX_U_TT_COORDINATES = 200


def grid_of(
    section: FieldOptions, context: Context, density: str, parameters: Iterable[str], names: list[str], axes: str
) -> Grid:
    source, key, used = context.source, ("model", "grid", "nodes"), expression.names_in(density)
    lengths = places.by_axis(section.grid.length, axes, source, ("model", "grid", "length"))
    shape = places.by_axis(section.grid.nodes, axes, source, key)
    for side in SIDES[2 * len(axes) :]:
        if getattr(section.boundary, side) is not None:
            raise source.error(("model", "boundary", side), "a line has only a left and a right end. Remove this.")
    with source.blaming("model", "lagrangian"):
        angles = {} if axes == "x" else section_angles(density, names, axes, parameters)
    fields = [Field(name, (), axes == "x" and f"{name}_xx" in used, (), angles.get(name)) for name in names]
    ends = zip(*(_ends(section, side, fields, source) for side in range(2 * len(axes))), strict=True)
    fields = [field._replace(ends=pair) for field, pair in zip(fields, ends, strict=True)]
    grid, nodes = Grid(lengths, shape, tuple(fields), section.dividing is not None), math.prod(shape)

    def at_most(most: int, count: int, what: str) -> None:
        if count > most:
            raise source.error(key, f"a density {what} takes {most * nodes // count} at most. Use fewer.")

    at_most(MAX_BENDING_NODES, nodes * any(field.bends for field in fields), "with u_xx")
    at_most(MAX_NODES, nodes * len(names), "of several fields" if names[1:] else "on a rectangle")
    if grid.is_line and any(f"{name}_tt" in used for name in names):
        at_most(_MAX_U_TT_COORDINATES, grid.free.sum(), "with u_tt")
    if not grid.free.any(axis=1).all():
        raise source.error(key, "the ends hold all of them. Use more.")
    for name, actuator in context.actuators.items():
        if actuator.kind == "displacement":
            grid = places.with_shaker(grid, actuator, used, source, ("actuators", name))
    return grid


def section_angles(density: str, names: list[str], axes: str, parameters: Iterable[str]) -> dict[str, int]:
    """Each field that a shear term ties to the first field's slope along one axis, and that axis."""
    known = [variable.name for variable in sampling.variables(names, axes)]
    lagrangian = expression.parse(density, [*known, *axes, "t", *parameters])
    shears = [lagrangian.diff(expression.symbol(f"{names[0]}_{axis}")) for axis in axes]
    tied = {name: [at for at, shear in enumerate(shears) if shear.has(expression.symbol(name))] for name in names[1:]}
    return {name: along[0] for name, along in tied.items() if len(along) == 1}


def _ends(section: FieldOptions, side: int, fields: list[Field], source: Source) -> list[End]:
    """One for each field. One word stands for all, but a pin holds only the first, and its angle along an edge."""
    key, names = ("model", "boundary", SIDES[side]), [field.name for field in fields]
    by_field = getattr(section.boundary, SIDES[side]) or {}
    if isinstance(by_field, str):
        turning = [field.name for field in fields[1:] if field.turns_along in (None, side // 2)]
        by_field = {name: "free" if by_field == "pinned" and name in turning else by_field for name in names}
    for name in by_field:
        places.field_named(name, names, source, (*key, name))
    words = [by_field.get(name, "fixed") for name in names]
    if "free" in words and section.dividing:
        raise source.error(key, "the paper's scheme holds every field at both ends. Fix this end, or drop 'dividing'.")
    return [
        "free" if word == "free" else "pinned" if word == "pinned" and field.bends else "fixed"
        for word, field in zip(words, fields, strict=True)
    ]
