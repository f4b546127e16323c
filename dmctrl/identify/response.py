"""A table of frequency responses: the frequency, then two columns for each response."""

import math
import re
from collections.abc import Sequence

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.identify.spectra import Spectra
from dmctrl.systems.frequency import Complex
from dmctrl.tables.columns import CHANNEL_PREFIXES, Table

_FREQUENCY_NAME = re.compile(r"(?i)f|freq\w*|fr[eé]quence|omega")
_PHASE = re.compile(r"(?i)phase|angle|\b(phi|arg|deg|rad)\b|°")
_IMAGINARY = re.compile(r"(?i)(?<![a-z])im(ag\w*)?(?![a-z])")


def frequency_column(table: Table) -> int | None:
    """The name is not enough, for F may be a force: the values must also run one way."""
    for column in range(len(table.names)):
        name, unit = table.name_and_unit(column, "Hz")
        steps = np.diff(table.values[:, column])
        steps = steps[np.isfinite(steps)]
        named = unit.lower().endswith(("hz", "hertz")) or _FREQUENCY_NAME.fullmatch(name)
        is_monotonic = steps.any() and (np.all(steps >= 0) or np.all(steps <= 0))
        if named and is_monotonic and not name.startswith(CHANNEL_PREFIXES):
            return column
    return None


def spectra_of(table: Table, responses: Sequence[str | int]) -> tuple[Spectra, list[str]]:
    """Also any warnings. `responses` chooses pairs by either of their columns."""
    axis = frequency_column(table) or 0
    name, unit = table.name_and_unit(axis, "Hz")
    frequency_hz = table.in_si(axis, "Hz") / (math.tau if name.lower() == "omega" and not unit else 1)
    rest = [column for column, name in enumerate(table.names) if column != axis and "coh" not in name.lower()]
    if not rest or len(rest) % 2:
        raise InputError(
            f"a frequency response needs pairs of columns beside '{name}', and there are {len(rest)} columns. Give "
            "real and imaginary parts, or magnitude and phase."
        )
    chosen = {table.column(label) for label in responses}
    pairs = [
        sorted(pair, key=lambda column: _is_phase(table, column) or bool(_IMAGINARY.search(table.names[column])))
        for pair in zip(rest[::2], rest[1::2], strict=True)
        if not chosen or chosen & set(pair)
    ]
    if not pairs:
        raise InputError("--response names no column of a response. Name a real part or a magnitude.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.column_stack([_complex(table, *pair) for pair in pairs])
    usable = np.flatnonzero((frequency_hz > 0) & np.isfinite(values).all(axis=1))
    frequency_hz, rows = np.unique(frequency_hz[usable], return_index=True)
    values = values[usable[rows]]
    warnings = [
        f"'{table.names[first]}' and '{table.names[second]}' are taken as real and imaginary parts. For magnitude and "
        "phase, put 'phase' in the second name."
        for first, second in pairs[:1]
        if not _is_phase(table, second) and not _IMAGINARY.search(table.names[second])
    ]
    # Through a resonance the phase falls, unless time runs as exp(-j w t).
    unit_values = values / (np.abs(values).max(initial=0) or 1)
    turns = unit_values[1:] * unit_values[:-1].conj()
    if np.sum(turns.imag) > 0.5 * np.sum(np.abs(turns.imag)):
        values = values.conj()
        warnings.append("the phase rises through the resonances, so its sign was reversed.")
    names = [table.names[first] for first, _ in pairs]
    return Spectra(frequency_hz, names, values, np.ones((len(values), 1), complex), None), warnings


def _is_phase(table: Table, column: int) -> bool:
    heading = f"{table.names[column]} {table.units[column]}".replace("_", " ")
    return bool(_PHASE.search(heading)) and not _IMAGINARY.search(table.names[column])


def _may_be_phase(values: Array) -> bool:
    """A phase stays near its extremes between resonances, where an imaginary part falls towards zero."""
    sizes = np.abs(values[np.isfinite(values)])
    return bool(sizes.max(initial=0) > 1 and np.mean(sizes > sizes.max() / 3) > 0.2)


def _complex(table: Table, first: int, second: int) -> Complex:
    one, other = table.values[:, first], table.values[:, second]
    if not _is_phase(table, second):
        if not _IMAGINARY.search(table.names[second]) and _may_be_phase(other):
            raise InputError(
                f"'{table.names[first]}' and '{table.names[second]}' may be real and imaginary parts, or magnitude "
                "and phase. Head the second 'imaginary' or 'phase'."
            )
        return np.asarray(one + 1j * other, complex)
    size_label, phase_label = (f"{table.names[column]} {table.units[column]}".lower() for column in (first, second))
    in_decibels = re.search(r"(?<![a-z])db", size_label) or np.nanmin(one) < 0
    in_degrees = re.search("deg|°", phase_label) or ("rad" not in phase_label and np.nanmax(np.abs(other)) > 20)
    size, phase = 10 ** (one / 20) if in_decibels else one, np.radians(other) if in_degrees else other
    return np.asarray(size * np.exp(1j * phase), complex)
