"""The nodes of a mesh, from a matrix file or a table."""

import re

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.core.values import is_matrix
from dmctrl.tables.matrix_files import read_matrix
from dmctrl.tables.table import read_table

_AXIS = re.compile(r"(?i)(?:(?:coord(?:inate)?|pos(?:ition)?)[ _.]?)?([xyz])(?:[ _.-]?(?:coord|loc|pos)\w*)?")
_MOST_COLUMNS = 4  # a number and three coordinates


def read_nodes(path: str, axes: int) -> tuple[NDArray[np.intp], Array]:
    """Their numbers, which count from 1 unless a first column gives them, and their places (nodes x axes, m)."""
    values, is_numbered = (_matrix(path), None) if is_matrix(path) else _table(path)
    if len(empty := np.argwhere(np.isnan(values))):
        raise InputError(f"row {empty[0, 0] + 1} of the nodes has an empty cell. Give every coordinate, 0 too.")
    first, columns = values[:, 0], values.shape[1]
    are_numbers = not (first % 1).any() and 0 <= first.min() <= first.max() < 2**31 and len(set(first)) == len(first)
    if is_numbered is None:  # in the plane, three columns are either a number with x and y, or x, y and z
        is_numbered = columns == _MOST_COLUMNS or (
            columns > axes and are_numbers and np.ptp(values[:, 1:], axis=0).any()
        )
    if is_numbered and not are_numbers:
        raise InputError(
            "its first column should number the nodes, but does not hold distinct whole numbers. Correct it."
        )
    places = values[:, int(is_numbered) :]
    if not axes <= places.shape[1] <= 3:
        raise InputError(
            f"it has {columns} column{'s' * (columns > 1)}. Give each node a row of {', '.join('xyz'[:axes])}, "
            "with its number in front if you like."
        )
    if np.ptp(places[:, axes:], axis=0).sum() > 1e-9 * np.ptp(places, axis=0).max():
        raise InputError(
            "the nodes differ in z, and the linkage is in the plane. Give x and y only, or points in space."
        )
    return first.astype(np.intp) if is_numbered else np.arange(1, len(values) + 1), places[:, :axes].copy()


def _matrix(place: str) -> Array:
    matrix = read_matrix(place)
    if min(matrix.shape) > _MOST_COLUMNS:
        raise InputError(f"it is {matrix.shape[0]} by {matrix.shape[1]}. Give a row of coordinates for each node.")
    return (matrix.T if matrix.shape[1] > _MOST_COLUMNS else matrix).toarray()  # many meshers give a node a column


def _table(path: str) -> tuple[Array, bool | None]:
    """In metres, and whether the first column numbers the nodes, if the headings tell."""
    table = read_table(path)
    matches = [_AXIS.fullmatch(table.name_and_unit(column, "m")[0]) for column in range(len(table.names))]
    named = sorted((match[1].lower(), column) for column, match in enumerate(matches) if match)
    if (stated := "".join(axis for axis, _ in named)) in ("x", "y", "xz", "yz"):
        raise InputError(f"it has no numbers for {'y' if 'x' in stated else 'x'}. Add that column.{table.omissions}")
    if stated not in ("xy", "xyz"):
        return np.column_stack([table.in_si(column, "m") for column in range(len(matches))]), None
    before = min(column for _, column in named)
    numbers = [table.values[:, before - 1]] if before else []
    return np.column_stack([*numbers, *(table.in_si(column, "m") for _, column in named)]), bool(numbers)
