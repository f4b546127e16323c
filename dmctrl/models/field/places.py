"""Where on the structure a channel, a mass, a spring or a limit is, and on which field."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.channels.options import Actuator, Extent, Mounted, OnField, OnGrid
from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key, Source
from dmctrl.mechanics import ports
from dmctrl.mechanics.fields import Attachment
from dmctrl.mechanics.grid import SIDES, Field, Grid, Point
from dmctrl.mechanics.ports import Port

_ROUND_OFF = 1e-9  # of the length


def by_axis(value: Any, axes: str, source: Source, key: Key) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, list) else (value,)
    if len(values) != len(axes):
        fix = "a line. Give one number." if len(axes) == 1 else "a rectangle. Give a pair, [along x, along y]."
        raise source.error(key, f"the grid is {fix}")
    return values


def position(place: OnGrid, grid: Grid, source: Source, key: Key) -> Point:
    if (place.node is None) == (place.at is None):
        raise source.error(key, "give its place as either 'node' or 'at', not both or neither.")
    key, point = (*key, "at" if place.node is None else "node"), []
    values = by_axis(place.at if place.node is None else place.node, grid.axes, source, key)
    for name, axis, value in zip(grid.axes, grid.along(grid.names[0]), values, strict=True):
        along = "" if grid.is_line else f" along {name}"
        if place.node is not None and not 1 <= value <= axis.nodes:
            raise source.error(key, f"node {value} is off the grid. Nodes{along} run from 1 to {axis.nodes}.")
        if place.node is None and not 0 <= value <= axis.length:
            raise source.error(key, f"{value:g} m is off the grid. Positions{along} run from 0 to {axis.length:g} m.")
        point.append(value if place.node is None else (value - 1) * axis.spacing)
    return tuple(point)


def _extent(channel: Extent, grid: Grid, source: Source, key: Key) -> tuple[Point, Point]:
    """Its centre and its width."""
    if channel.edge is not None:
        if grid.is_line:
            raise source.error((*key, "edge"), "a line has no edges. Give the end's 'at' or 'node'.")
        if channel.node is not None or channel.at is not None or channel.width:
            raise source.error((*key, "edge"), "it covers a whole edge. Remove it, or remove 'node', 'at' and 'width'.")
        across, end = divmod(SIDES.index(channel.edge), 2)
        width = tuple(length * (axis != across) for axis, length in enumerate(grid.lengths))
        return tuple(size / 2 or end * length for size, length in zip(width, grid.lengths, strict=True)), width
    widths = channel.width if isinstance(channel.width, list) else [channel.width] * len(grid.axes)
    at, width = position(channel, grid, source, key), by_axis(widths, grid.axes, source, (*key, "width"))
    for centre, size, length in zip(at, width, grid.lengths, strict=True):
        if min(centre, length - centre) < size / 2 - _ROUND_OFF * length:
            raise source.error(
                (*key, "width"), "the patch sticks out past an end. Its place is its centre: move that in."
            )
    return at, width


def field_named(name: str, fields: Sequence[str], source: Source, key: Key) -> str:
    if name not in fields:
        raise source.error(key, f"the model has no such field. {did_you_mean(name, fields)}")
    return name


def field_of(place: OnField, grid: Grid, source: Source, key: Key) -> str:
    """By default the first."""
    return grid.names[0] if place.field is None else field_named(place.field, grid.names, source, (*key, "field"))


def turning_field(place: OnField, grid: Grid, source: Source, key: Key, width: Point = ()) -> str:
    """For what turns a cross-section, or reads its bending."""
    if not grid.is_line:
        return _plate_angle(place, grid, source, key, width)
    if place.field is not None:
        name = field_of(place, grid, source, key)
        if name == grid.names[0] and not grid.fields[0].bends:
            raise source.error(
                (*key, "field"), f"{name} is no angle, and does not bend. Name the angle's field, or none."
            )
        return name
    if bent := [field.name for field in grid.fields if field.bends]:
        return bent[0]
    if len(grid.fields) != 2:
        raise source.error(
            key, "this needs a model that bends: one with u_xx, or with a field for the angle, named here as 'field'."
        )
    return grid.names[1]


def _plate_angle(place: OnField, grid: Grid, source: Source, key: Key, width: Point) -> str:
    """Unless it names one, a patch bends both ways, and a strip turns about its own length."""
    angles = {field.name: field.turns_along for field in grid.fields if field.turns_along is not None}
    if not angles:
        raise source.error(key, "this needs a model that bends, such as mindlin_plate. Use a force or a displacement.")
    if place.field is None and any(width):
        across = [name for name, axis in angles.items() if not width[axis]]
        if all(width) or len(across) == 1:
            return across[0] if across else grid.names[0]
    if (name := field_of(place, grid, source, key)) not in angles:
        choices = " or ".join(f"{angle} (along {grid.axes[axis]})" for angle, axis in angles.items())
        raise source.error(
            (*key, "field") if place.field else key, f"say which way it bends: give 'field' as {choices}."
        )
    return name


def _end(at: Point, grid: Grid) -> int | None:
    return next((side for side in range(2) if abs(at[0] / grid.lengths[0] - side) < _ROUND_OFF), None)


def with_shaker(grid: Grid, shaker: Actuator, used: Container[str], source: Source, key: Key) -> Grid:
    """`used` holds the density's names."""
    if not grid.is_line:
        raise source.error((*key, "kind"), "a shaker moves the end of a line. On a rectangle use a force or a moment.")
    field, side = grid.field(field_of(shaker, grid, source, key)), _end(_extent(shaker, grid, source, key)[0], grid)
    if side is None or field.ends[side] == "free" or side in field.shaken or shaker.width:
        raise source.error(key, "a shaker moves a held end, one shaker to an end. Put it at a fixed or pinned end.")
    if any(f"{name}_tt" in used for name in grid.names) or (grid.clamps_two_nodes and field.is_clamped(side)):
        raise source.error(key, "a shaker cannot drive a density in u_tt, or a clamp under 'dividing'. Use a force.")
    shaken = field._replace(shaken=(*field.shaken, side))
    return replace(grid, fields=tuple(shaken if other is field else other for other in grid.fields))


def with_turned_ends(grid: Grid, attachments: Sequence[Attachment]) -> Grid:
    """An inertia or a spring on the slope at an end bends the beam right up to it."""
    if grid.clamps_two_nodes:  # the paper's differences stop short of the ends
        return grid

    def turned(field: Field) -> Field:
        sides = {_end(part.at, grid) for part in attachments if part.on_angle and part.field == field.name}
        return field._replace(turned=tuple(side for side in range(2) if side in sides and field.bends))

    return replace(grid, fields=tuple(map(turned, grid.fields)))


def kinks(grid: Grid, inputs: Iterable[Port], attachments: Iterable[Attachment]) -> dict[str, tuple[float, ...]]:
    """By field, where concentrated moments act on a line. An end whose curvature is sampled takes its own in."""
    moments = [
        (port.field, port.at[0] + side * port.width[0] / 2)
        for port in inputs
        for side in (-1, 1)
        if port.kind == "moment"
    ]
    moments += [(part.field, part.at[0]) for part in attachments if part.on_angle]

    def is_kink(field: Field, at: float) -> bool:
        return (side := _end((at,), grid)) is None or field.ghost(side) == "straight"

    return {
        field.name: tuple(sorted({at for name, at in moments if name == field.name and is_kink(field, at)}))
        for field in grid.fields
        if grid.is_line
    }


def port(channel: Mounted, grid: Grid, source: Source, key: Key, bent: Mapping[str, tuple[float, ...]]) -> Port:
    """`bent` has the `kinks`. A rate takes no account of them, so that it stays a moment's conjugate in power."""
    (at, width), transducer = _extent(channel, grid, source, key), channel.transducer
    kind, fibre = transducer.quantity, getattr(transducer.options, "fibre", 0.0)
    if transducer.needs_width and not all(width):
        raise source.error(key, f"a {channel.kind} is a patch. Add its 'width' (m), and give its centre as its place.")
    turns = kind == "moment" or kind.startswith("ang") or fibre != 0
    strip = () if kind.startswith("ang") else width  # on a plate, an angle's field must be named
    field = turning_field(channel, grid, source, key, strip) if turns else field_of(channel, grid, source, key)
    if kind == "strain" and not fibre and (grid.field(field).bends or not grid.is_line):
        raise source.error(
            key, "add its 'fibre': the distance (m) from the neutral axis along +u, such as half the depth."
        )
    along = {field: transducer.scale()} if transducer.is_inertial else {}
    placed = Port(kind, at, field, width, fibre, transducer.scale(), along=along)
    if kind in ("strain", "angle"):
        placed = placed._replace(kinks=bent.get(field, ()))
    key = (*key, next(name for name in ("edge", "node", "at") if getattr(channel, name) is not None))
    is_shaken = _end(at, grid) in grid.field(field).shaken
    if transducer.role == "actuator" and is_shaken != (kind == "displacement"):
        raise source.error(key, "only a shaker acts on a shaken end, and it acts nowhere else. Move this actuator.")
    if not np.abs(ports.weights(grid, placed).data).max(initial=0) > 0:
        if kind == "strain":
            raise source.error(key, "a pinned or free end has no bending strain. Choose a place inside.")
        if placed.reads_angle:
            raise source.error(key, "a clamp holds this angle, so it never turns. Choose a place inside, or pin it.")
        what, side = ("a fixed node", "end") if grid.is_line else ("on a held edge", "edge")
        raise source.error(key, f"this is {what}, which never moves. Choose a place inside, or free that {side}.")
    return placed
