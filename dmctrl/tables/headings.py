"""Names, units and a sample rate, from the lines above a table's numbers."""

import re

from dmctrl.core.errors import InputError, printable
from dmctrl.tables import units
from dmctrl.tables.cells import Dialect

_UNIT = re.compile(
    r"[\[(].*[\])]|[-1%°]?|[kmcuµμn]?(m|N|V|A|g|Pa|Nm|rad|s|Hz)(/\S+)?|(?i:volts?|seconds?|sec|deg|degrees|dB|counts)"
)
_STATED = re.compile(
    r"(?i)\b(?:(?P<rate>sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|fs)|sampl(?:e|ing)[ _]?(?:interval|period)|dt)"
    r" ?(?:[\[(](?P<before>[^\])]{1,9})[\])])?[\s:=,;\"]+"
    r"(?P<value>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[\s,;\"]*(?P<after>[^\W\d][\w/]*|$)"
)
_RATE_UNITS = {"s/s": 1.0, "sa/s": 1.0, "sps": 1.0, "ks/s": 1e3, "ksa/s": 1e3}
_MAY_GROUP_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def headings_and_units(above: list[str], dialect: Dialect, width: int) -> tuple[list[str], list[str]]:
    """One of each for `width` columns; empty where the file gives none."""
    lines = [line for line in above if re.search(r"\w", line) and not _STATED.search(line)]
    rows = [_cells(line, dialect, width) for line in lines[-2:]]
    unit_row = blanks = [""] * width
    if len(rows) == 2 and _fills(rows[0], width) and _are_units(rows[1]):
        unit_row = [
            units.in_brackets(cell)[1] or printable(cell.strip("-")[: units.LONGEST_NAME])
            for cell in (rows.pop() + blanks)[:width]
        ]
    headings = (rows[-1] + blanks)[:width] if rows and _fills(rows[-1], width) else blanks
    return headings, [units.in_brackets(heading)[1] or unit for heading, unit in zip(headings, unit_row, strict=True)]


def stated_rate(above: list[str], dialect: Dialect) -> float | None:
    """Raises InputError if its number can be read in two ways."""
    for title in filter(None, map(_STATED.search, above)):
        unit, number = title["before"] or title["after"], title["value"]
        if title["rate"]:
            scale = _RATE_UNITS.get(unit.lower()) or units.size(unit or "Hz", "Hz")
        else:
            scale = units.size(unit or "s", "s")
        if not scale:
            continue
        if _MAY_GROUP_THOUSANDS.fullmatch(number) and not (title["rate"] and scale > 1):  # nobody writes 1,000 kHz
            whole, fraction = re.split("[.,]", number)
            raise InputError(
                f"the title '{printable(title[0].strip())}' is ambiguous: {number} may be {whole}{fraction} or "
                f"{float(f'{whole}.{fraction}'):g}. Give the sample rate in Hz with --rate."
            )
        value = float(number.replace(",", ".")) if dialect.separator != "," or "," not in number else 0.0
        if 1e-30 < value < 1e30:
            return value * scale if title["rate"] else 1 / (value * scale)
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
    return 2 * sum(bool(_UNIT.fullmatch(cell)) or units.is_unit(cell) for cell in filled) > len(filled)
