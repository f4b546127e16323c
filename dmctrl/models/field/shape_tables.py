"""A shape, or a motion, from a measured table in place of an expression."""

import math
import re
from typing import NamedTuple

import numpy as np
import sympy

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.files import naming
from dmctrl.core.types import Array
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import Field
from dmctrl.models.field.grids import section_angles
from dmctrl.symbolic import expression
from dmctrl.tables.columns import Table, is_time
from dmctrl.tables.table import read_table

_ANGLE_NAME = re.compile(r"(?i)(theta|phi|psi|alpha|beta|gamma|[θφψαβγ]|angle|twist|rotation)_?\w*")
_POSITION_NAMES = ("x", "position")  # the likelier first
_LARGEST = 1e30
_SLACK = 0.02  # of the length, by which a table may miss an end


class FieldUnit(NamedTuple):
    si: str  # m or rad
    largest: float  # that a shape of this field may plausibly reach


def unit_of(model: FieldDescription, name: str) -> FieldUnit:
    """A length or an angle. The rig file does not say, so the field's density and its name must."""
    grid, symbol = model.grid, expression.symbol(name)
    if any(term.has(symbol) for term in model.lagrangian(with_zeros=True).atoms(sympy.sin, sympy.cos)):
        return FieldUnit("rad", 4 * math.pi)  # a chain of pendulums goes over the top
    angles = section_angles(model.density, list(grid.names), grid.axes, model.parameters)
    if _ANGLE_NAME.fullmatch(name) or name in angles:
        return FieldUnit("rad", 1.0)
    return FieldUnit("m", max(grid.lengths))


def from_table(path: str, model: FieldDescription, name: str, times: Array | None, is_rate: bool) -> Array:
    """The field of that name at every node, linearly interpolated; with `times`, a row for each."""
    if not model.grid.is_line:
        raise InputError("a table gives a shape along a line. On a rectangle, write an expression in x and y.")
    table, nodes = read_table(path), model.grid.positions["x"]
    field, unit = model.grid.field(name), unit_of(model, name)
    with naming(path):
        if len(table.names) == 2:
            x_at = _position_column(table)
            x, si = _column(table, x_at, "m"), f"{unit.si}/s" if is_rate else unit.si
            values = _along(x, _column(table, 1 - x_at, si), nodes, field)
            if not is_rate:
                _check_size(table, 1 - x_at, unit)
            return values if times is None else np.tile(values, (len(times), 1))
        if times is None or len(table.names) < 2:
            raise InputError(
                f"it needs two columns of numbers, and has {len(table.names)}. Give x, and the value there."
            )
        return _motion(table, field, unit, times, nodes)


def _position_column(table: Table) -> int:
    if is_time(table, 0):
        raise InputError(f"'{table.names[0]}' is a time. Give x and the value there, or t and a column for each place.")
    names = [table.name_and_unit(at, "m")[0].lower() for at in range(2)]
    return next((names.index(name) for name in _POSITION_NAMES if name in names), 0)


def _motion(table: Table, field: Field, unit: FieldUnit, times: Array, nodes: Array) -> Array:
    is_clock = is_time(table, 0) or table.names[0] == "column 1"
    if not (is_clock and (np.diff(t := _column(table, 0, "s")) > 0).all()):
        raise InputError("its first column must be the time, rising. Give t, then the value at even positions.")
    # A plan's own table has other columns too.
    columns = [at for at, name in enumerate(table.names) if re.fullmatch(rf"{re.escape(field.name)}\.\d+", name)]
    if columns and "energy" in table.names:  # the model has reached these values, however large
        unit = unit._replace(largest=np.inf)
    columns = columns or list(range(1, len(table.names)))
    _check_even([table.names[at] for at in columns])
    values = np.column_stack([_column(table, at, unit.si) for at in columns])
    _check_size(table, columns[np.abs(values).max(axis=0).argmax()], unit)
    x = np.linspace(0, nodes[-1], len(columns))
    if len(times) * len(x) < len(t) * len(nodes):  # in the order that needs less memory
        return _resampled(_resampled(values, t, times).T, x, nodes).T
    return _resampled(_resampled(values.T, x, nodes).T, t, times)


def _resampled(values: Array, known: Array, wanted: Array) -> Array:
    """Along the first axis."""
    place = np.interp(wanted, known, np.arange(len(known)))
    below, share = place.astype(int), place[:, None] % 1
    return (1 - share) * values[below] + share * values[np.minimum(below + 1, len(known) - 1)]


def _check_even(headings: list[str]) -> None:
    """Headings that are numbers give each column's position, or count the nodes from 1."""
    try:
        places = np.array([float(heading.replace(",", ".")) for heading in headings])
    except ValueError:
        return
    is_even = 0 < places[-1] < np.inf and np.allclose(places / places[-1], np.linspace(0, 1, len(places)), atol=_SLACK)
    if not (is_even or np.array_equal(places, np.arange(len(places)) + 1)):
        raise InputError(
            f"its columns are at {quoted(', '.join(headings))}. Give the values at even positions from end to end."
        )


def _column(table: Table, at: int, si: str) -> Array:
    name, values = table.name_and_unit(at, si)[0], table.values[:, at]
    if np.isnan(values).any():
        raise InputError(f"row {np.isnan(values).argmax() + 1} of '{name}' is empty. Fill it, or remove the row.")
    if np.abs(values).max() > _LARGEST:
        raise InputError(f"row {np.abs(values).argmax() + 1} of '{name}' is beyond {_LARGEST:g}. Correct it.")
    return table.in_si(at, si)


def _check_size(table: Table, at: int, unit: FieldUnit) -> None:
    values, name = table.in_si(at, unit.si), table.name_and_unit(at, unit.si)[0]
    peak, is_angle = np.abs(values).max(), unit.si == "rad"
    if peak > unit.largest and not (is_angle and table.is_in(at, "rad")):
        cause = "which may be degrees" if is_angle else f"on a rig that is {unit.largest:g} m long"
        raise InputError(
            f"'{name}' reaches {peak:g} {unit.si}, {cause}. Give its true unit in its heading, as in "
            f"'{name} ({'deg' if is_angle else 'mm'})'."
        )


def _along(x: Array, values: Array, nodes: Array, field: Field) -> Array:
    """A held end may be left out."""
    order, length, slack = np.argsort(x), nodes[-1], _SLACK * nodes[-1]
    x, values = x[order], values[order]
    if (np.diff(x) == 0).any():
        raise InputError(f"x = {x[1:][np.diff(x) == 0][0]:g} m stands twice. Keep one row for each position.")
    is_short = (field.ends[0] == "free" and x[0] > slack) or (field.ends[1] == "free" and x[-1] < length - slack)
    if is_short or x[0] < -slack or x[-1] > length + slack:
        raise InputError(
            f"its x runs from {x[0]:g} to {x[-1]:g} m, and the grid from 0 to {length:g} m. Cover each free end, "
            "and give a unit such as 'x (mm)' if it is not metres."
        )
    if field.ends[0] != "free" and x[0] > 0:
        x, values = np.append(0.0, x), np.append(0.0, values)
    if field.ends[1] != "free" and x[-1] < length:
        x, values = np.append(x, length), np.append(values, 0.0)
    return np.interp(nodes, x, values)
