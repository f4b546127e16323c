"""Names, units and a sample rate, from the lines above a table's numbers."""

import re

from dmctrl.errors import printable
from dmctrl.identify.cells import Dialect
from dmctrl.identify.columns import HERTZ, LONGEST_NAME, SECONDS, split_unit

_UNIT = re.compile(
    r"[\[(].*[\])]|[-1%°]?|[kmcuµμn]?(m|N|V|A|g|Pa|Nm|rad|s|Hz)(/\S+)?|(?i:volts?|seconds?|sec|deg|degrees|dB|counts)"
)
_STATED = re.compile(
    r"(?i)\b(?:(?P<rate>sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|fs)|sampl(?:e|ing)[ _]?(?:interval|period)|dt)"
    r" ?(?:[\[(](?P<before>[^\])]{1,9})[\])])?[\s:=,;\"]+"
    r"(?P<value>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[\s,;\"]*(?P<after>[^\W\d][\w/]*|$)"
)
_RATE_UNITS = {"": 1.0, "s/s": 1.0, "sa/s": 1.0, "sps": 1.0, "ks/s": 1e3, "ksa/s": 1e3, **HERTZ}


def names_and_units(above: list[str], dialect: Dialect, width: int) -> tuple[list[str], list[str]]:
    """One of each for `width` columns; empty where the file gives none."""
    lines = [line for line in above if re.search(r"\w", line) and not _STATED.search(line)]
    rows = [_cells(line, dialect, width) for line in lines[-2:]]
    units = [""] * width
    if len(rows) == 2 and _fills(rows[0], width) and _are_units(rows[1]):
        units = [
            split_unit(cell)[1] or printable(cell.strip("-")[:LONGEST_NAME]) for cell in (rows.pop() + units)[:width]
        ]
    if not rows or not _fills(rows[-1], width):
        return [""] * width, units
    headings = [split_unit(cell) for cell in (rows[-1] + [""] * width)[:width]]
    return [name for name, _ in headings], [own or unit for (_, own), unit in zip(headings, units, strict=True)]


def stated_rate(above: list[str], dialect: Dialect) -> float | None:
    for found in filter(None, map(_STATED.search, above)):
        unit = (found["before"] or found["after"]).lower()
        scale = (_RATE_UNITS if found["rate"] else {"": 1.0, **SECONDS}).get(unit)
        value = dialect.number(found["value"])  # so "1,000 Hz" above decimal points states nothing
        if scale and value and 1e-30 < value < 1e30:
            return value * scale if found["rate"] else 1 / (value * scale)
    return None


def _cells(line: str, dialect: Dialect, width: int) -> list[str]:
    line = re.sub(r"^\s*(#+|%|//) *", "", line)
    cells = dialect.split(line)
    if dialect.separator == " " and len(cells) > width:  # a name or its unit has a space in it
        cells = re.split(r"\s{2,}|\t", line.strip())
        if len(cells) != width:
            cells = re.split(r"(?<!\s)\s++(?![\[(])", line.strip())
        if len(cells) != width:
            return []
    return [cell.strip() for cell in cells]


def _fills(cells: list[str], width: int) -> bool:
    """Whether a row has a cell for each column, unlike a title. The first may be an unnamed index."""
    return len(cells) >= width and sum(map(bool, cells)) >= max(width - 1, min(width, 2))


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > len(filled)
