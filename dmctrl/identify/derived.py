"""Columns that a logger computed from the others. A magnitude has every harmonic of a mode, and none is a mode."""

import re

import numpy as np

from dmctrl.core.types import Array
from dmctrl.tables.columns import Table

_NAME = re.compile(
    r"(?i)(?<![a-z])(abs(olute?)?|magnitude|resultant|norm|modulus|total|rms|envelope|betrag)(?![a-z])|^\|"
)
_MOST_ROWS, _MOST_COLUMNS, _MOST_AXES = 2000, 64, 4
_TOLERANCE = 0.05  # of its swing, for the digits that the columns were printed with
_GRAVITY = 9.80665


def derived_columns(table: Table, columns: list[int]) -> list[int]:
    """Those that are never negative, and are named as a magnitude or equal that of some neighbouring columns."""
    if len(columns) > _MOST_COLUMNS:
        return []
    values = table.values[:: len(table.values) // _MOST_ROWS + 1, columns]
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        return []
    signals = dict(zip(columns, values.T, strict=True))
    positive = [column for column, signal in signals.items() if signal.min() >= 0 and np.ptp(signal)]
    derived = [column for column in positive if _NAME.search(table.names[column]) and _has_axes(column, signals)]
    # The best match first: under gravity the upright axis is nearly the magnitude too.
    while rest := [column for column in positive if column not in derived]:
        kept = {column: signal for column, signal in signals.items() if column not in derived}
        errors = {column: _mismatch(column, kept) for column in reversed(rest)}
        if errors[best := min(errors, key=errors.__getitem__)] > _TOLERANCE:
            break
        derived.append(best)
    return sorted(derived) if len(derived) < len(columns) else []


def _has_axes(column: int, signals: dict[int, Array]) -> bool:
    return any(other != column and np.ptp(signal) for other, signal in signals.items())


def _mismatch(column: int, signals: dict[int, Array]) -> float:
    """The least rms difference from a length or a squared length of neighbouring columns, over the column's swing."""
    signal, others = signals[column], [values for other, values in signals.items() if other != column]
    least = np.inf
    for count in range(1, _MOST_AXES + 1):
        for first in range(len(others) - count + 1):
            if count == 1 and others[first].min() >= 0:  # a copy does no harm
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                square = np.sum(np.square(others[first : first + count]), axis=0)
                for guess in (square, *np.multiply.outer([1, _GRAVITY, 1 / _GRAVITY], np.sqrt(square))):
                    least = np.fmin(least, np.sqrt(np.mean((signal - guess) ** 2)) / signal.std())
    return float(least)
