"""A measured file's numbers, before any meaning is given to them."""

import re
from dataclasses import dataclass

from dmctrl.errors import InputError, did_you_mean, printable, quoted
from dmctrl.types import Array

MAX_VALUES = 20_000_000
MAX_COLUMNS = 4096
LONGEST_NAME = 200  # the rest of a heading is dropped
_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")  # in full width, as East Asian keyboards type them
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
HERTZ = {"hz": 1.0, "khz": 1e3, "rad/s": 0.15915494309189535, "rpm": 1 / 60}


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]  # all different; "column 1" and so on where the file gives none
    units: list[str]  # empty where the file gives none
    values: Array  # rows x columns; NaN for an empty cell
    rate_hz: float | None = None  # where the file states it

    def column(self, wanted: str | int) -> int:
        """The index of the column with this name, or with this number, counted from 1."""
        text = str(wanted)
        for names in (self.names, [name.lower() for name in self.names]):
            for spelling in (text, split_unit(text)[0], text.lower()):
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


def split_unit(heading: str) -> tuple[str, str]:
    """'Time (ms)' and 'Time [ms]' give a name and a unit."""
    found = re.fullmatch(r"([^\[(]*)[\[(](.*)[\])]", heading := heading.translate(_BRACKETS).strip())
    return (found[1].strip(" _"), printable(found[2].strip()[:LONGEST_NAME])) if found else (heading, "")


def distinct(names: list[str]) -> list[str]:
    known: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = printable(" ".join(name[:LONGEST_NAME].split())) or f"column {number}"
        while name in known:
            name += f" {number}"
        known[name] = None
    return list(known)
