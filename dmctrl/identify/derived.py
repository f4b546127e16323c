"""Columns that a logger computed from the others. A magnitude has every harmonic of a mode, and none is a mode."""

import re
from itertools import combinations

import numpy as np

from dmctrl.core.types import Array
from dmctrl.tables.columns import Table

_NAME = re.compile(
    r"(?i)(?<![a-z])(abs(olute?)?|magnitude|resultant|norm|modulus|total|rms|envelope|betrag)(?![a-z])|^\|"
)
_MOST_ROWS, _MOST_COLUMNS, _MOST_AXES = 2000, 64, 4
_MOST_SOURCES = 8  # the nearest columns, of which a formula is sought
_TOLERANCE = 0.05  # of its swing, for the digits that the columns were printed with
_GRAVITY = 9.80665


def derived_columns(table: Table, columns: list[int]) -> list[int]:
    """Magnitudes, by their names or their values, and other formulas in the neighbouring columns."""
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
    for column in reversed(columns):  # a result follows its sources, which may be formulas in it too
        others = sorted(signals.keys() - {column, *derived}, key=lambda other: abs(other - column))
        if column not in derived and _is_formula(signals[column], [signals[at] for at in others[:_MOST_SOURCES]]):
            derived.append(column)
    return sorted(derived) if len(derived) < len(columns) else []


def is_switch(values: Array) -> bool:
    """A trigger or a status, which has two levels."""
    return len(np.unique(values[np.isfinite(values)])) == 2


def _is_formula(signal: Array, sources: list[Array]) -> bool:
    """Whether what no sum of the sources explains is a length, a level in dB, a product or an energy, at any scale."""
    size = max((np.abs(source).max() for source in sources), default=0)
    if not size or not np.ptp(signal) or len(signal) < 20 * len(sources):
        return False
    x = np.array(sources) / size
    linear = np.linalg.qr(np.column_stack([np.ones(len(signal)), *x]))[0]

    def beyond_linear(values: Array) -> Array:
        return values - values @ linear @ linear.T

    rest = beyond_linear(signal / np.abs(signal).max())
    if np.sum(rest**2) ** 2 <= 20 * np.sum(rest**4):  # a few samples, as of a blow, fit any formula
        return False
    guesses = [one * other for one, other in combinations(x, 2)]
    for axes in (np.array(axes) for count in (1, 2, 3) for axes in combinations(x, count)):
        length = np.linalg.norm(axes, axis=0)
        guesses += [length, np.log(length + 1e-9), np.abs(axes).sum(axis=0)]
    terms, squares = beyond_linear(np.array(guesses)), beyond_linear(x**2).T
    explained = (terms @ rest) ** 2 / (np.sum(terms**2, axis=1) + 1e-20)
    energy = squares @ np.linalg.lstsq(squares, rest, rcond=None)[0]
    return bool(max(explained.max(), energy @ energy) > (1 - _TOLERANCE**2) * (rest @ rest) > 1e-16)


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
