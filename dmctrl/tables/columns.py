"""A measured file's numbers, before any meaning is given to them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmctrl.core.errors import InputError, did_you_mean, printable, quoted
from dmctrl.core.types import Array
from dmctrl.tables import units

_TIME_NAME = re.compile(r"(?i)t|time(stamp)?|zeit|temps|tiempo|tempo|elapsed")
_TIME_IN_NAME = re.compile(r"(?i)t[ _]?\d+|t_\w+|tout|(.*[\W_])?(time(stamps?)?|elapsed)([\W_\d].*)?")
_MOST_NAMED = 12
CHANNEL_PREFIXES = ("sensor.", "force.")  # as `export` writes them
MAX_VALUES = 20_000_000
MAX_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]  # all different; "column 1" and so on where the file gives none
    units: list[str]  # empty where the file gives none
    values: Array  # rows x columns; NaN for an empty cell
    rate_hz: float | None = None  # where the file states it
    ambiguous_rate: str = ""  # the message, where it states one that can be read in two ways
    headings: Sequence[str] = ()  # as they are written, where a unit may have been split from them
    notes: Sequence[str] = ()  # for the user: what was left out of the file, or assumed about it
    arrival: int | None = None  # the column of times at which a computer received the rows

    @property
    def omissions(self) -> str:
        """To end a refusal, whose cause may be something that was left out."""
        return "".join(f" L{note[1:]}" for note in self.notes if note.startswith("left out"))

    def name_and_unit(self, column: int, si: str) -> tuple[str, str]:
        return units.name_and_unit(self.names[column], self.units[column], si)

    def is_in(self, column: int, si: str) -> bool:
        """Whether its heading names a unit of that quantity."""
        return units.size(self.name_and_unit(column, si)[1], si) is not None

    def factor(self, column: int, si: str) -> float:
        return units.factor(self.names[column], self.units[column], si)

    def in_si(self, column: int, si: str) -> Array:
        return self.factor(column, si) * self.values[:, column]

    def with_channels(self, channels: Mapping[str, str]) -> "Table":
        """`channels` has a unit for each name. A heading that is such a name holds no unit, even 'tip (mm)'."""
        names, column_units = list(self.names), list(self.units)
        by_heading = {" ".join(name.split()): name for name in channels}
        for column, heading in enumerate(self.headings or self.names):
            if name := by_heading.get(" ".join(heading.split())):
                is_own_row = self.units[column] != units.in_brackets(heading)[1]
                names[column], column_units[column] = name, self.units[column] if is_own_row else channels[name]
        return replace(self, names=names, units=column_units) if len(set(names)) == len(names) else self

    def column(self, wanted: str | int) -> int:
        """The index of the column with this name, or with this number, counted from 1."""
        if (text := str(wanted)) in self.headings:
            return self.headings.index(text)
        for names in (self.names, [name.lower() for name in self.names]):
            for spelling in (text, units.in_brackets(text)[0], text.lower()):
                if spelling in names:
                    return names.index(spelling)
        if re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= len(self.names):
            return int(text) - 1
        raise InputError(
            f"there is no column {quoted(text)}. Give a name, or a number from 1 to {len(self.names)}. "
            f"{did_you_mean(text, self.names[:20])}"
        )


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_VALUES:
        raise InputError(
            f"it holds {rows} rows of {columns} columns, and the limits are {MAX_VALUES} values and {MAX_COLUMNS} "
            "columns. Save a shorter stretch, or fewer channels."
        )


def distinct(names: list[str]) -> list[str]:
    known: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = printable(" ".join(name[: units.LONGEST_NAME].split())) or f"column {number}"
        while name in known:
            name += f" {number}"
        known[name] = None
    return list(known)


def left_out(names: Sequence[str], why: str) -> list[str]:
    """The note for some parts of a file, if there are any."""
    shown = ", ".join(quoted(name) for name in names[:_MOST_NAMED])
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return [f"left out {shown}{more}: {why}."] if names else []


def runs_forward(values: Array) -> bool:
    """As a clock does, which may repeat a reading, or start again now and then."""
    steps = np.diff(values[np.isfinite(values)])
    return bool(np.sum(steps > 0) > 10 * np.sum(steps < 0))


def is_clock(name: str, unit: str, values: Array) -> bool:
    """A signal may be called 'Time block 1', so a name that only mentions time needs the values to agree."""
    name, unit = units.name_and_unit(name, unit, "s")
    if name.startswith(CHANNEL_PREFIXES):
        return False
    if units.size(unit, "s") or (_TIME_NAME.fullmatch(name) and not units.is_unit(unit)):
        return True
    return bool(_TIME_IN_NAME.fullmatch(name)) and not units.is_unit(unit) and runs_forward(values)


def is_time(table: Table, column: int) -> bool:
    return is_clock(table.names[column], table.units[column], table.values[:, column])
