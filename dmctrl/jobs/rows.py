"""A table with a row for each run."""

import codecs
import csv
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dmctrl.core.csv_output import text_cell
from dmctrl.core.files import Writer, write_whole
from dmctrl.core.types import StrPath


def flattened(rows: Sequence[Mapping[str, Any]], nested: Collection[str]) -> list[dict[str, Any]]:
    """Each of the `nested` columns holds values by name, and gives way to a column for each name that any row has."""
    names = {column: dict.fromkeys(name for row in rows for name in row[column]) for column in nested}

    def cells(column: str, value: Any) -> dict[str, Any]:
        return {f"{column}.{name}": value.get(name) for name in names[column]} if column in names else {column: value}

    return [{key: cell for column in row.items() for key, cell in cells(*column).items()} for row in rows]


def write_table(path: StrPath, rows: Sequence[Mapping[str, Any]], writer: Writer) -> None:
    with write_whole(path, writer) as stream:
        lines = csv.writer(codecs.getwriter("utf-8")(stream), lineterminator="\n")
        lines.writerow(map(_cell, rows[0]))
        lines.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return text_cell(value)
    return "" if value is None else json.dumps(value)
