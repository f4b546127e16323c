"""LabVIEW measurement files (.lvm): delimited text in segments, each of which may have a header."""

import math
import re

from dmctrl.core.errors import InputError, printable
from dmctrl.tables.cells import Dialect
from dmctrl.tables.columns import Table, distinct
from dmctrl.tables.delimited import lines_of, read_rows
from dmctrl.tables.units import in_brackets, is_unit

_SAMPLE_LINES = 60


def read_lvm(text: str) -> Table:
    """Segments are joined. The header's count of samples is not used: it is often that of one segment."""
    separator = "," if re.search(r"(?m)^Separator\WComma", text) else "\t"
    lines = lines_of(text)
    is_row = re.compile(rf"{separator}*([-+]?\d|NaN)").match
    start = next((index for index, line in enumerate(lines) if line.startswith("X_Value")), len(lines))
    body = [index for index in range(start, len(lines)) if is_row(lines[index])]
    if not body:
        raise InputError("no rows of numbers follow a line that starts with X_Value. Save the LabVIEW file again.")
    header = {cells[0]: cells[1:] for cells in (line.split(separator) for line in lines[:start])}
    sample = [lines[index] for index in body[:: len(body) // _SAMPLE_LINES + 1]]
    # Older writers do not state the decimal mark, and use another in the header's time stamps.
    dialect = Dialect(separator, "," if separator != "," and re.search(r"\d,\d+(E\S+)?(\t|$)", sample[0]) else ".")

    headings = [cell.strip() for cell in lines[start].split(separator)]
    lines[start] = separator.join(f"at {place}" for place in range(len(headings)))  # to tell which columns are kept
    table = read_rows(lines, [start, *body], dialect, sample)
    if not all(name.startswith("at ") for name in table.names):
        raise InputError(f"line {start + 1} names fewer columns than the rows hold. Save the LabVIEW file again.")
    places = [int(name.removeprefix("at ")) for name in table.names]
    # With an X column for each channel, the first stands for all.
    kept = [column for column, place in enumerate(places) if place == 0 or headings[place] != "X_Value"]
    in_time = "".join(header.get("X_Dimension", [])[:1]) in ("Time", "")
    labels = ["s" if in_time else "Hz", *map(printable, header.get("Y_Unit_Label", [])), *[""] * len(headings)]
    headings[0] = "time" if in_time else "frequency"
    written = [headings[places[column]] for column in kept]
    names = [in_brackets(heading)[0] for heading in written]
    # The label is often the converter's, Volts, where the heading has the unit of the scaled values.
    units = [in_brackets(headings[places[column]])[1] for column in kept]
    units = [unit if is_unit(unit) else labels[places[column]] for unit, column in zip(units, kept, strict=True)]
    step = Dialect(separator, ".").number("".join(header.get("Delta_X", [])[:1]).replace(",", "."))
    rate_hz = 1 / step if in_time and step and 0 < step < math.inf else None
    return Table(distinct(names), units, table.values[:, kept], rate_hz, headings=written)
