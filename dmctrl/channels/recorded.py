"""A signal from a measured file or a table, with a straight line between its rows."""

import math
from collections.abc import Mapping

import numpy as np

from dmctrl.channels.signal import Periodogram, Signal, SignalContext, Spectrum, check_nyquist
from dmctrl.core.errors import InputError, quoted
from dmctrl.core.files import naming
from dmctrl.core.options import Options, key
from dmctrl.core.types import Array, StrPath
from dmctrl.core.values import FilePath
from dmctrl.tables.columns import CHANNEL_PREFIXES, Table, is_time

_IN_BAND = 0.99  # of the power
_MOST_SAMPLES, _LARGEST = 2**21, 1e30


class RecordedOptions(Options):
    file: FilePath = key("A table of the time and its value (N), or any measured file that states its rate.", ...)


class Recorded(Signal):
    Options = RecordedOptions

    def __init__(self, options: RecordedOptions, context: SignalContext) -> None:
        self._path, (self._t, self._values) = options.file, read_series(options.file, context.name, context.unit)
        with naming(self._path):
            self.duration_s, self._period_s = float(self._t[-1]), context.period_s
            count = min(round(self.duration_s / np.median(np.diff(self._t))), _MOST_SAMPLES)
            even = np.arange(count + 1) * np.median(np.diff(self._t))
            self._periodogram = Periodogram(self(even), 1 / even[1])
            highest_hz = self._periodogram.below(_IN_BAND) * (even[1] < 0.999 * context.period_s)
            check_nyquist(highest_hz, context.period_s, "over 1 % of its power is at {:.4g} Hz or more, which")

    def __call__(self, t: Array) -> Array:
        return np.interp(t, self._t, self._values)

    @property
    def spectrum(self) -> Spectrum:
        return self._periodogram.spectrum()

    def check_span(self, seconds: float) -> None:
        """The last row stands for one more step."""
        if seconds > (self.duration_s + min(self._t[-1] - self._t[-2], self.duration_s / 100)) * (1 + 1e-9):
            needed = f"{seconds:.6g} s are needed" if seconds < math.inf else "this run has no end"
            raise InputError(
                f"{self._path}: it ends at {self.duration_s:.6g} s, and {needed}. Add rows, or pass a --duration that "
                "it covers."
            )


def read_series(path: str, name: str, unit: str) -> tuple[Array, Array]:
    """Times (s) and values. Of several columns it takes the one of that name."""
    from dmctrl.tables.table import read_table  # its readers are slow to load

    table = read_table(path)
    with naming(path):
        return _series(table, name, unit)


def read_columns(path: StrPath, needed: Mapping[str, str], optional: Mapping[str, str]) -> tuple[Array, Array]:
    """Times (s), and a column for each name, which has its unit. The optional ones come all together or not at all."""
    from dmctrl.tables.table import read_table

    table, every = read_table(path), {**needed, **optional}
    with naming(path):
        clocks, others = _clocks(table)
        if table.names[:2] == ["column 1", "column 2"] and len(others) in (len(needed), len(every)):
            columns = dict(zip(every, others, strict=False))
        else:
            columns = {
                name: at for name in every for at in others if table.name_and_unit(at, every[name])[0].lower() == name
            }
        if missing := [name for name in (every if columns.keys() & optional else needed) if name not in columns]:
            raise InputError(
                f"it has no column headed '{missing[0]}'. Head them t, {', '.join(needed)}, and perhaps also "
                f"{', '.join(optional)}."
            )
        t = _times(table, clocks, list(columns.values()))
        return t, np.column_stack([table.in_si(at, every[name]) for name, at in columns.items()])


def _clocks(table: Table) -> tuple[list[int], list[int]]:
    """The columns of times, and the others."""
    columns = range(len(table.names))
    clocks = [column for column in columns if is_time(table, column)]
    if not (clocks or table.rate_hz):
        if table.ambiguous_rate or table.names[:2] != ["column 1", "column 2"]:
            raise InputError(table.ambiguous_rate or "it has no column of times. Add one, headed 't (s)'.")
        clocks = [0]
    return clocks, [column for column in columns if column not in clocks]


def _series(table: Table, name: str, unit: str) -> tuple[Array, Array]:
    clocks, others = _clocks(table)
    names = [prefix + name for prefix in ("", *CHANNEL_PREFIXES)]
    chosen = [column for column in others if {table.names[column], *table.headings[column:][:1]} & set(names)] or others
    if not chosen:
        raise InputError("it has no column of numbers beside the time. Add one with the values.")
    if len(chosen) > 1:
        raise InputError(
            f"it has {len(others)} columns beside the time. Keep one, or head the right one {quoted(name)}."
        )
    return _times(table, clocks, chosen), table.in_si(chosen[0], unit)


def _times(table: Table, clocks: list[int], chosen: list[int]) -> Array:
    """It checks the chosen columns too. A clock that started long before the first row is counted from that row."""
    for column in (*clocks[:1], *chosen):
        if not (is_finite := np.abs(table.values[:, column]) <= _LARGEST).all():
            row = is_finite.argmin() + 1
            raise InputError(
                f"row {row} of '{table.names[column]}' is empty or not finite. Fill it, or remove the row."
            )
    t = table.in_si(clocks[0], "s") if clocks else np.arange(len(table.values)) / (table.rate_hz or 1.0)
    if len(t) < 2:
        raise InputError("it has one row. Give two or more.")
    if len(back := np.flatnonzero(np.diff(t) <= 0)):
        raise InputError(f"the time does not rise at row {back[0] + 2} of the numbers. Correct it.")
    return t if 0 <= t[0] <= t[-1] - t[0] else t - t[0]
