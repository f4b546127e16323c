"""Channels that each have their own abscissa, as one table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.tables.columns import Table, check_size, distinct, left_out

TIME, FREQUENCY = ("time", "s"), ("frequency", "Hz")


class Waveform(NamedTuple):
    name: str
    unit: str
    values: np.ndarray  # real or complex
    x: Array | None = None  # of each value
    rate: float | None = None  # values to a unit of x
    start: float = 0.0
    heading: str = ""

    @property
    def abscissa(self) -> Array | None:
        if self.x is not None or not self.rate:
            return self.x
        return self.start + np.arange(len(self.values)) / self.rate


def table_of_waveforms(waveforms: Sequence[Waveform], axis: tuple[str, str] = TIME) -> Table:
    """Each clock is a column before its channels, but one rate for all needs none. Spectra must share their lines."""
    if not waveforms:
        raise InputError("it holds no signal. Check that it was saved in full.")
    rows = max(len(waveform.values) for waveform in waveforms)
    check_size(rows, len(waveforms))
    groups: dict[bytes | None, list[Waveform]] = {}
    for waveform in waveforms:
        x = waveform.abscissa
        groups.setdefault(None if x is None else x.tobytes(), []).append(waveform)
    notes: list[str] = []
    if len(groups) > 1:
        notes = left_out([waveform.name for waveform in groups.pop(None, [])], f"no {axis[0]} is stated")
    runs = list(groups.values())
    if axis == FREQUENCY:
        runs.sort(key=len, reverse=True)
        notes += left_out([other.name for run in runs[1:] for other in run], "measured at other frequencies")
        runs = runs[:1]
    kept = [waveform for run in runs for waveform in run]
    is_one_rate = axis == TIME and len({(waveform.rate, waveform.start) for waveform in kept}) == 1
    columns: list[Waveform] = []
    for run in runs:
        if (x := run[0].abscissa) is not None and not (is_one_rate and all(other.x is None for other in kept)):
            columns.append(Waveform(*axis, x))
        columns += [part for waveform in run for part in _real_parts(waveform)]
    check_size(rows := max(len(column.values) for column in columns), len(columns))
    values = np.full((rows, len(columns)), np.nan)
    for place, column in enumerate(columns):
        values[: len(column.values), place] = column.values
    names, rate_hz = distinct([column.name for column in columns]), kept[0].rate if is_one_rate else None
    headings = [column.heading or name for column, name in zip(columns, names, strict=True)]
    return Table(names, [column.unit for column in columns], values, rate_hz, headings=headings, notes=notes)


def _real_parts(waveform: Waveform) -> list[Waveform]:
    if not np.iscomplexobj(waveform.values):
        return [waveform]
    parts = {"re": waveform.values.real, "im": waveform.values.imag}
    return [Waveform(f"{waveform.name}.{suffix}", waveform.unit, part) for suffix, part in parts.items()]
