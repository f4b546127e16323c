"""Where on the structure a channel, a mass, a spring or a limit is, and on which field."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from dmctrl.errors import did_you_mean
from dmctrl.mechanics import line_ports
from dmctrl.mechanics.line_grid import LineGrid
from dmctrl.mechanics.line_ports import Port
from dmctrl.rig import schema
from dmctrl.rig.source import Source
from dmctrl.rig.yaml_source import Key

_ROUND_OFF = 1e-9  # of the length


def position(place: schema.Place, grid: LineGrid, source: Source, key: Key) -> float:
    """In metres."""
    if place.node is not None and place.at is None:
        if not 1 <= place.node <= grid.nodes:
            raise source.error((*key, "node"), f"node {place.node} is off the grid. Nodes run from 1 to {grid.nodes}.")
        return (place.node - 1) * grid.spacing
    if place.at is not None and place.node is None:
        if not 0 <= place.at <= grid.length:
            raise source.error(
                (*key, "at"), f"{place.at:g} m is off the grid. Positions run from 0 to {grid.length:g} m."
            )
        return place.at
    raise source.error(key, "give its place as either 'node' or 'at', not both or neither.")


def field_named(name: str, fields: Sequence[str], source: Source, key: Key) -> str:
    if name not in fields:
        raise source.error(key, f"the model has no such field. {did_you_mean(name, fields)}")
    return name


def field_of(place: schema.OnField, grid: LineGrid, source: Source, key: Key, turns: bool = False) -> str:
    """By default the first. What `turns` a cross-section takes the first that bends, or else the second of two."""
    if place.field is not None:
        name = field_named(place.field, grid.names, source, (*key, "field"))
        if turns and name == grid.names[0] and not grid.fields[0].bends:
            raise source.error(
                (*key, "field"), f"{name} is no angle, and does not bend. Name the angle's field, or none."
            )
        return name
    if not turns:
        return grid.names[0]
    if bent := [each.name for each in grid.fields if each.bends]:
        return bent[0]
    if len(grid.fields) != 2:
        raise source.error(
            key, "this needs a model that bends: one with u_xx, or with a field for the angle, named here as 'field'."
        )
    return grid.names[1]


def _side(at: float, grid: LineGrid) -> int | None:
    return next((side for side in range(2) if abs(at / grid.length - side) < _ROUND_OFF), None)


def with_shaker(grid: LineGrid, shaker: schema.Actuator, used: Container[str], source: Source, key: Key) -> LineGrid:
    """`used` holds the density's names."""
    field, side = grid.field(field_of(shaker, grid, source, key)), _side(position(shaker, grid, source, key), grid)
    if side is None or field.ends[side] == "free" or field.shaken[side] or shaker.width:
        raise source.error(key, "a shaker moves a held end, one shaker to an end. Put it at a fixed or pinned end.")
    if any(f"{name}_tt" in used for name in grid.names) or (grid.clamps_two_nodes and field.is_clamped(side)):
        raise source.error(key, "a shaker cannot drive a density in u_tt, or a clamp under 'dividing'. Use a force.")
    shaken = field._replace(shaken=(field.shaken[0] or side == 0, field.shaken[1] or side == 1))
    return replace(grid, fields=tuple(shaken if each is field else each for each in grid.fields))


def port(channel: schema.Actuator | schema.Sensor, grid: LineGrid, source: Source, key: Key) -> Port:
    at, fibre = position(channel, grid, source, key), getattr(channel, "fibre", 0.0)
    if fibre and channel.kind != "strain":
        raise source.error((*key, "fibre"), "only a strain sensor has one. Remove it, or set kind: strain.")
    field = field_of(channel, grid, source, key, turns=channel.kind == "moment" or fibre != 0)
    if channel.kind == "strain" and not fibre and grid.field(field).bends:
        raise source.error(
            key, "add its 'fibre': the distance (m) from the neutral axis along +u, such as half the depth."
        )
    if min(at, grid.length - at) < channel.width / 2 - _ROUND_OFF * grid.length:
        raise source.error((*key, "width"), "the patch sticks out past an end. Its place is its centre: move that in.")
    made = Port(channel.kind, at, field, channel.width, fibre)
    key = (*key, "at" if channel.node is None else "node")
    side, weights = _side(at, grid), line_ports.weights(grid, made)
    is_shaken = side is not None and grid.field(field).shaken[side]
    if isinstance(channel, schema.Actuator) and is_shaken != (channel.kind == "displacement"):
        raise source.error(key, "only a shaker acts on a shaken end, and it acts nowhere else. Move this actuator.")
    if not np.abs(weights.data).max(initial=0) > 0:
        if channel.kind == "strain":
            raise source.error(key, "a pinned or free end has no bending strain. Choose a place inside.")
        raise source.error(key, "this is a fixed node, which never moves. Choose a place inside, or free that end.")
    return made
