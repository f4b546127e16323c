"""Sensors that take turns in a table's rows, each row with a tag that says whose it is."""

import re
from collections.abc import Iterable

import numpy as np

from dmctrl.tables.columns import Table, check_size, distinct, is_time

TAG_NAME = re.compile(r"(?i)((sensor|channel|ch|node|device|axis)[ _]?)?(id|type)?(?<=.)")  # of a column of numbers
_MOST_TAGS, _LEAST_TURNS = 32, 16


def by_tag(table: Table, tags: Iterable[str], columns: list[int]) -> Table | None:
    """The `columns` of each tag's rows, side by side. None if the tags take no turns."""
    rows: dict[str, list[int]] = {}
    for row, tag in enumerate(tags):
        rows.setdefault(tag.strip(), []).append(row)
        if not tag.strip() or len(rows) > _MOST_TAGS:
            return None
    gaps = [np.diff(turns) for turns in rows.values()]
    # A state, such as 'rising', comes in runs. A sensor's turn comes at even gaps, from start to end.
    if len(rows) < 2 or any(len(gap) < _LEAST_TURNS or gap.sum() < 0.8 * len(table.values) for gap in gaps):
        return None
    if any(np.quantile(gap, 0.99) > 2 * np.median(gap) + 1 for gap in gaps):
        return None
    longest = max(map(len, rows.values()))
    check_size(longest, len(rows) * len(columns))
    parts = [(tag, at) for tag in rows for at in columns if not np.isnan(table.values[rows[tag], at]).all()]
    if not parts:
        return None
    values = np.full((longest, len(parts)), np.nan)
    for place, (tag, column) in enumerate(parts):
        values[: len(rows[tag]), place] = table.values[rows[tag], column]
    names, units = zip(*(_heading(table, tag, column) for tag, column in parts), strict=True)
    return Table(distinct(list(names)), list(units), values)


def _heading(table: Table, tag: str, column: int) -> tuple[str, str]:
    if is_time(table, column):
        return f"{tag} time", table.name_and_unit(column, "s")[1]
    return f"{tag} {table.names[column]}" if table.headings[column] else "", table.units[column]
