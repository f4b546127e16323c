"""Tables as CSV files, in which a user's text stays text."""

import codecs
import csv
import math
from collections.abc import Mapping

import numpy as np

from dmctrl.core.errors import printable
from dmctrl.core.files import Writer, write_whole
from dmctrl.core.types import Array, StrPath

_BLOCK_VALUES = 100_000


def text_cell(text: str) -> str:
    """Text for a CSV file, on one line and marked so that no spreadsheet runs it as a formula."""
    text = printable(" ".join(text.splitlines()))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(path: StrPath, columns: Mapping[str, Array], writer: Writer) -> None:
    """One header row, then numbers that read back exactly. NaN, an unknown value, is an empty cell."""
    table = np.column_stack(list(columns.values())) + 0.0  # adding zero turns -0.0 into 0.0
    rows = _BLOCK_VALUES // table.shape[1] + 1
    with write_whole(path, writer) as stream:
        lines = csv.writer(codecs.getwriter("utf-8")(stream), lineterminator="\n")
        lines.writerow(map(text_cell, columns))
        for start in range(0, len(table), rows):
            block = table[start : start + rows].tolist()
            lines.writerows(["" if math.isnan(value) else value for value in row] for row in block)
