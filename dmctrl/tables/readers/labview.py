"""LabVIEW measurement files (.lvm): delimited text in segments, each of which may have a header."""

import re
from dataclasses import replace

import numpy as np

from dmctrl.core.errors import InputError, printable
from dmctrl.tables.cells import Dialect
from dmctrl.tables.columns import Table, left_out
from dmctrl.tables.rates import rate_of_step
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.readers.delimited import lines_of, read_rows
from dmctrl.tables.units import in_brackets, is_unit
from dmctrl.tables.waveforms import FREQUENCY, TIME, Waveform, table_of_waveforms

_SAMPLE_LINES = 60


def _is_lvm(content: Content) -> bool:
    return content.text.lstrip().startswith("LabVIEW Measurement")


def _read(content: Content) -> Table:
    """Segments are joined. The header's count of samples is not used: it is often that of one segment."""
    text = content.text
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
    columns = dict(zip((int(name.removeprefix("at ")) for name in table.names), table.values.T, strict=True))

    def stated(key: str, place: int) -> str:
        """Each channel's entry stands above its column. Some writers give only the first."""
        cells = [cell.strip() for cell in header.get(key, [])]
        return "".join(cells[place - 1 : place]) or "".join(cells[:1] if key != "Y_Unit_Label" else ())

    axis = TIME if stated("X_Dimension", 1) in ("Time", "") else FREQUENCY
    waveforms, notes, x, x_step = [], dict[str, None](), None, None
    for place, values in columns.items():
        if place == 0 or headings[place] == "X_Value":
            x, x_step = values, stated("Delta_X", place + 1)
            continue
        (name, unit), step = in_brackets(headings[place]), stated("Delta_X", place)
        rate_hz, doubts = rate_of_step(step.replace(",", "."))
        # A single X column is the first channel's.
        own_x = x if step == x_step else None
        origin = Dialect(separator, ".").number(stated("X0", place).replace(",", ".")) or 0.0
        notes |= dict.fromkeys(doubts if own_x is None and axis == TIME else ())
        # The label is often the converter's, Volts, where the heading has the unit of the scaled values.
        unit = unit if is_unit(unit) else printable(stated("Y_Unit_Label", place))
        waveforms.append(Waveform(name, unit, values, own_x, rate_hz, float(np.nan_to_num(origin)), headings[place]))
    empty = [name for at, name in enumerate(headings) if at not in columns and name not in ("X_Value", "Comment", "")]
    joined = table_of_waveforms(waveforms, axis)
    return replace(joined, notes=[*joined.notes, *left_out(empty, "no numbers"), *notes])


READER = Reader("LabVIEW file", _is_lvm, _read)
