"""Expressions for shapes, as coordinates and states: `initial`, `plan.target` and `limits`."""

import math
from collections.abc import Mapping

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array
from dmctrl.core.values import ByName, is_table
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.field import places
from dmctrl.models.options import Disturbance, Initial, Limit
from dmctrl.models.records import Start
from dmctrl.symbolic import expression
from dmctrl.symbolic.expression import place_text
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.system import System

_NOTABLE_CUT = 0.05


def shape(by_field: ByName, model: FieldDescription, source: Source, key: Key, times: Array | None = None) -> Array:
    """The value at each coordinate, and with `times` at each time. A held end stays at zero whatever is given."""
    grid = model.grid
    texts = {grid.names[0]: (by_field, key)} if isinstance(by_field, str) else {}
    for name, text in by_field.items() if isinstance(by_field, dict) else ():
        if not isinstance(text, str):
            raise source.error(
                (*key, name), "a field takes one expression, not a list. Inside { }, quote one with a comma."
            )
        texts[places.field_named(name, grid.names, source, (*key, name))] = text, (*key, name)
    parts = []
    for name, free in zip(grid.names, grid.free, strict=True):
        text, place = texts.get(name, ("0", key))
        with source.blaming(*place):
            if is_table(text):
                parts.append(_from_table(text, model, name, times, key[-1] == "velocity")[..., free])
            else:
                parts.append(expression.evaluate(text, grid.points[free], model.parameters, times))
    return np.concatenate(parts, axis=-1)


def _from_table(
    path: str, model: FieldDescription, name: str, times: Array | None = None, is_rate: bool = False
) -> Array:
    from dmctrl.models.field.shape_tables import from_table  # its readers are slow to load

    return from_table(path, model, name, times, is_rate)


def cut_off(by_field: ByName, model: FieldDescription) -> list[str]:
    """A warning for each field whose initial displacement is far from zero where it is held."""
    grid, warnings = model.grid, []
    for name, text in by_field.items() if isinstance(by_field, dict) else [(grid.names[0], by_field)]:
        if not isinstance(text, str) or name not in grid.names:
            continue
        try:
            if is_table(text):
                values = np.abs(_from_table(text, model, name))
            else:
                values = np.abs(expression.evaluate(text, grid.points, model.parameters))
        except InputError:  # it need be finite on the free nodes only
            continue
        held = np.where(grid.free[grid.names.index(name)], 0, values)
        if held.max() > _NOTABLE_CUT * values.max():
            warnings.append(
                f"initial.displacement is {held.max() / values.max():.0%} of its peak at "
                f"{place_text(grid.points[held.argmax()])} m, where {name} is held at zero, so the rig starts with a "
                "jump there. Check it against grid.length and the boundary."
            )
    return warnings


def initial_levels(
    initial: Initial, model: FieldDescription, structure: VariationalSystem, source: Source, key: Key
) -> Array:
    """The coordinates at k = 1, and at each later step that is given."""
    names = ["displacement", "second_step", "third_step", "fourth_step"]
    stated = [name for name in names if name == names[0] or getattr(initial, name) is not None]
    if initial.velocity is not None and len(stated) > 1:
        raise source.error((*key, "velocity"), f"'{stated[1]}' already fixes the velocity. Remove one of the two.")
    if structure.stencil.reach == 1 and set(stated) & set(names[2:]):
        raise source.error((*key, stated[-1]), "only a density in u_tt takes more than two steps. Remove this one.")
    if structure.stencil.reach == 2 and stated != names:
        if initial != Initial():
            raise source.error(key, f"a density in u_tt starts from four time levels. Give {', '.join(names)}.")
        return np.zeros((4, structure.coordinate_count))
    levels = [shape(getattr(initial, name) or "0", model, source, (*key, name)) for name in stated]
    return structure.vibration.moving * np.array(levels)


def initial_velocity(
    initial: Initial, model: FieldDescription, structure: VariationalSystem, source: Source, key: Key
) -> Array:
    return structure.vibration.moving * shape(initial.velocity or "0", model, source, (*key, "velocity"))


def start(initial: Initial, model: FieldDescription, structure: VariationalSystem, source: Source, key: Key) -> Start:
    levels, reach = initial_levels(initial, model, structure, source, key), structure.stencil.reach
    if len(levels) > 1:
        motion = structure.stencil.state_of(levels)
    else:
        motion = structure.state_after(levels[0], initial_velocity(initial, model, structure, source, key))
    if not np.isfinite(motion).all():
        raise source.error(key, "the density is singular, or not finite, in this state. Start from a smaller one.")
    return Start(levels[:reach], motion, (reach - 0.5) * model.step_s)


def change_of(
    disturbance: Disturbance, model: FieldDescription, structure: VariationalSystem, source: Source, key: Key
) -> Array:
    """In position, and then in velocity."""
    texts = {"displacement": disturbance.displacement, "velocity": disturbance.velocity}
    parts = (shape(text or "0", model, source, (*key, name)) for name, text in texts.items())
    return np.concatenate([structure.vibration.moving * part for part in parts])


def state_limits(limits: Mapping[str, Limit], model: FieldDescription, system: System, source: Source) -> StateLimits:
    parts, grid = [], model.grid
    for name, limit in limits.items():
        key = ("limits", name)
        field, x = places.field_of(limit, grid, source, key), grid.points
        if limit.node is not None or limit.at is not None:
            x = np.array([places.position(limit, grid, source, key)])
        if limit.between is not None:
            if not grid.is_line:
                raise source.error((*key, "between"), "it is for a line. Write 'min' and 'max' in x and y instead.")
            slack = 1e-9 * grid.lengths[0]
            x = x[(x[:, 0] >= limit.between[0] - slack) & (x[:, 0] <= limit.between[1] + slack)]
        x = x[abs(grid.value(field, x)).sum(axis=1) > 0]
        if not len(x):
            raise source.error(key, "it covers no node that moves. Check its 'at', 'node' or 'between'.")
        if limit.min is None and limit.max is None:
            raise source.error(key, "give its 'min', its 'max' or both.")
        bounds = np.outer([-math.inf, math.inf], np.ones(len(x)))
        for row, side in zip(bounds, ("min", "max"), strict=True):
            if (text := getattr(limit, side)) is not None:
                with source.blaming(*key, side):
                    row[:] = expression.evaluate(text, x, model.parameters)
        if (crossed := bounds[0] > bounds[1]).any():
            raise source.error(
                (*key, "min"), f"it is above 'max' at {place_text(x[crossed][0])} m. Swap or correct them."
            )
        after = np.full(len(x), limit.after or -math.inf)
        scale = np.full(len(x), min(np.abs(side).max() or 1e-3 * max(grid.lengths) for side in bounds))
        labels = [f"the limit '{name}' on {field}{limit.suffix} at {place_text(point)} m" for point in x]
        rows = grid.value(field, x) @ limit.map_of(system)
        parts.append(StateLimits(rows, bounds[0], bounds[1], after, scale, labels))
    return StateLimits.joined(parts, system.state_size)
