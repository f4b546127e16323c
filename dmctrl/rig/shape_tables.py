"""A shape, or a motion, from a measured table in place of an expression."""

import re

import numpy as np

from dmctrl.errors import InputError
from dmctrl.identify.columns import SECONDS, Table
from dmctrl.identify.table import naming, read_table
from dmctrl.mechanics.grid import Field, Grid
from dmctrl.types import Array

_METRES = {
    "": 1.0,
    "m": 1.0,
    "cm": 1e-2,
    "mm": 1e-3,
    "um": 1e-6,
    "\N{MICRO SIGN}m": 1e-6,
    "\N{GREEK SMALL LETTER MU}m": 1e-6,
}
_VALUE_UNITS = _METRES | {f"{unit}/s": size for unit, size in _METRES.items()} | {"rad": 1.0, "rad/s": 1.0}
_SLACK = 0.02  # of the length, by which a table may miss an end


def from_table(path: str, grid: Grid, field: Field, times: Array | None) -> Array:
    """The field at every node, linearly interpolated; with `times`, a row for each."""
    if not grid.is_line:
        raise InputError("a table gives a shape along a line. On a rectangle, write an expression in x and y.")
    table, nodes = read_table(path), grid.positions["x"]
    with naming(path):
        if len(table.names) == 2:
            x_at = int(table.names[1].lower() in ("x", "position"))
            values = _along(_column(table, x_at, _METRES), _column(table, 1 - x_at, _VALUE_UNITS), nodes, field)
            return values if times is None else np.tile(values, (len(times), 1))
        if times is None or len(table.names) < 2:
            raise InputError(f"it has {len(table.names)} columns of numbers. Give two: x, and the value there.")
        t = _column(table, 0, SECONDS | {"": 1.0})
        if not (np.diff(t) > 0).all():
            raise InputError("its first column must be the time, rising. Give t, then the value at even positions.")
        # A plan's own table has other columns too.
        columns = [at for at, name in enumerate(table.names) if re.fullmatch(rf"{re.escape(field.name)}\.\d+", name)]
        rows = np.column_stack([_column(table, at, _VALUE_UNITS) for at in columns or range(1, len(table.names))])
        in_time = np.column_stack([np.interp(times, t, each) for each in rows.T])
        return np.array([np.interp(nodes, np.linspace(0, nodes[-1], rows.shape[1]), row) for row in in_time])


def _column(table: Table, at: int, units: dict[str, float]) -> Array:
    name, unit, values = table.names[at], table.units[at].lower(), table.values[:, at]
    if unit not in units:
        raise InputError(f"'{name}' is in '{unit}'. Give it in one of {', '.join(filter(None, units))}.")
    if np.isnan(values).any():
        raise InputError(f"row {np.isnan(values).argmax() + 1} of '{name}' is empty. Fill it, or remove the row.")
    return units[unit] * values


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
