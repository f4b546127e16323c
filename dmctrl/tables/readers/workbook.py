"""Spreadsheets' workbooks (.xlsx, .xls, .ods), through calamine. A sheet is laid out as delimited text is."""

import datetime
import io
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.files import naming
from dmctrl.tables.cells import Dialect
from dmctrl.tables.columns import Table, check_size, distinct, left_out
from dmctrl.tables.rates import with_stated_rate
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.readers.delimited import read_delimited

_SETTINGS_ROWS = 200  # of another sheet, that are searched for the rate


def _is_workbook(content: Content) -> bool:
    data = content.data
    is_zipped = data.startswith(b"PK\3\4") and (b"xl/workbook" in data or b"opendocument.spreadsheet" in data[:200])
    return is_zipped or data.startswith(b"\xd0\xcf\x11\xe0")


def _read(content: Content) -> Table:
    """The sheet with the most numbers, and any other that has the same first column."""
    from python_calamine import CalamineWorkbook

    sheets = {}
    with CalamineWorkbook.from_filelike(io.BytesIO(content.data)) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name)
            check_size(sheet.total_height, sheet.total_width)
            if rows := sheet.to_python(skip_empty_area=False):
                sheets[name] = rows
    if not sheets:
        raise InputError("every sheet is empty. Check that it was saved in full.")
    chosen = max(sheets, key=lambda name: sum(_is_number(cell) for row in sheets[name] for cell in row))
    with naming(f"sheet {quoted(chosen)}"):
        table = read_delimited("\n".join(map(_line, sheets.pop(chosen))))
    for name in [name for name, rows in sheets.items() if len(rows) >= len(table.values)]:
        with suppress(InputError):  # it is named below
            other = read_delimited("\n".join(map(_line, sheets[name])))
            if np.array_equal(other.values[:, 0], table.values[:, 0]) and len(other.names) > 1:
                table = _joined(table, other, name)
                del sheets[name]
    why = f"not the same samples as the sheet {quoted(chosen)}"
    table = replace(table, notes=[*table.notes, *left_out(list(sheets), why)])
    if table.rate_hz or table.ambiguous_rate:
        return table
    settings = [_line(row) for rows in sheets.values() for row in rows[:_SETTINGS_ROWS]]
    return with_stated_rate(table, settings, Dialect("\t", "."))


def _joined(table: Table, other: Table, sheet: str) -> Table:
    check_size(len(table.values), len(table.names) + len(other.names))
    names = [f"{name} {sheet}" if name in table.names else name for name in other.names[1:]]
    return replace(
        table,
        names=distinct(table.names + names),
        units=table.units + other.units[1:],
        values=np.hstack([table.values, other.values[:, 1:]]),
        headings=[*table.headings, *other.headings[1:]],
        notes=[*table.notes, *other.notes],
    )


def _is_number(cell: Any) -> bool:
    """Also one that is stored as text."""
    return isinstance(cell, int | float) or bool(re.fullmatch(r"[-+]?\d[-+\d.,eE]*", str(cell)))


def _line(row: list[Any]) -> str:
    return "\t".join(map(_cell, row))


def _cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if type(value) is datetime.date:  # calamine's word for midnight
        return f"{value} 00:00:00"
    return " ".join(str(value).replace('"', "'").split())


READER = Reader("workbook", _is_workbook, _read, is_isolated=True)
