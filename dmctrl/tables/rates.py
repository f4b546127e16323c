"""The sample rate that a file states among its settings."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from dmctrl.core.errors import InputError, quoted
from dmctrl.tables import units
from dmctrl.tables.cells import Dialect
from dmctrl.tables.columns import Table

RATE_NAME = (
    r"(?:sampl(?:e|ing)|scan|acquisition|(?:output[ _]?)?data)[ _-]?(?:rate|freq(?:uency)?)|abtast(?:rate|frequenz)"
    r"|samples[ _]?per[ _]?sec(?:ond)?|(?:sampled|recorded) at|f_?s|odr"
)
STEP_NAME = (
    r"sampl(?:e|ing)[ _-]?(?:interval|period|time)|[xt][ _]?inc(?:r|rement)?|tinterval|delta[ _]?[tx]|dt|hresolution"
)
# These name it only where no other word qualifies them, as in 'baud rate'.
_BARE = r"(?:^|[#%,;|\t\"{(/]|[:=] ?[^\s,;]{1,30}(?: [^\s,;]{1,3})? ) {0,9}"
_SETTING = (
    r"(?: per channel| is| of)?(?:[ _]?(?P<suffix>k?hz|[mun]?s)\b)?"
    r" ?(?:[\[(](?P<before>[^\])]{1,9})[\])])?[\s:=,;\"]{1,40}(?:ch\d:)?"
    r"(?P<value>(?P<grouped>[1-9]\d{0,2}(?:[ '\u2019\u202f]\d{3}(?!\d)|,\d{3}(?=\.\d))+)?(?(grouped)|\d+)(?:[.,]\d+)?"
    r"(?:e[-+]?\d+)?)(?=(?P<gap>[\s,;\"]{0,9})(?P<after>samples per sec|[^\W\d][\w/]*)?(?P<next> ?[:=])?)"
)
_STATEMENTS = [
    re.compile(rf"(?i)(?<![a-z])(?:(?P<rate>{RATE_NAME})|{STEP_NAME}){_SETTING}"),
    re.compile(
        rf"(?i){_BARE}(?:(?P<rate>(?:output )?rate|sr)|(?:time[ _]?)?(?:increment|interval)|time[ _]?step){_SETTING}"
    ),
]
_DECIMATION = re.compile(r"(?i)(decimation|downsampling)( factor)?[\s:=,;\"]{1,9}(?![01]\b)\d+")
_RATE_UNITS = {
    prefix + unit: size
    for prefix, size in (("", 1.0), ("k", 1e3), ("m", 1e6))
    for unit in ("s/s", "sa/s", "sps", "samples/s", "samples/sec", "samples per sec")
}
_MAY_GROUP_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SAME = 0.01  # a rate and a rounded interval
# Converters divide a crystal that counts in twos or in tens, or run at a rate of audio.
_USUAL_RATES = sorted(
    {2.0**twos * 10**tens for twos in range(-3, 18) for tens in range(7)}
    | {3 * 2.0**twos * 10**tens for twos in range(-2, 7) for tens in range(1, 5)}
    | {11025.0 * 2**twos for twos in range(5)}
)


def names_a_rate(line: str) -> bool:
    return bool(re.search(rf"(?i)(?<![a-z])({RATE_NAME}|{STEP_NAME}|rate|interval)(?![a-z])", line))


def states_rate(line: str) -> bool:
    return any(statement.search(line) for statement in _STATEMENTS)


def with_stated_rate(table: Table, lines: list[str], dialect: Dialect) -> Table:
    """From lines of settings: 'name: value' anywhere in one, or a row of names above a row of values."""
    for names, values in pairwise(map(dialect.split, list(lines))):
        pairs = zip(names, values, strict=False)
        lines = [*lines, *(f"{name}: {value}" for name, value in pairs if dialect.number(value) and name.strip())]
    try:
        for statement in _STATEMENTS:
            if rates := list(_rates(statement, lines, dialect)):
                break
        else:
            return table
    except InputError as error:  # it matters only if nothing else gives the rate
        return replace(table, ambiguous_rate=str(error))
    rate_hz, notes = min(rates, key=lambda rate: len(rate[1]))
    if other := next((hertz for hertz, _ in rates if abs(hertz / rate_hz - 1) > _SAME), None):
        doubt = f"it states sample rates of both {rate_hz:g} and {other:g} Hz. Give the right one with --rate."
        return replace(table, ambiguous_rate=doubt)
    if decimation := _DECIMATION.search("\n".join(lines)):
        doubt = f"its {rate_hz:g} Hz may be the rate before or after its {quoted(decimation[0])}. Give it with --rate."
        return replace(table, ambiguous_rate=doubt)
    return replace(table, rate_hz=rate_hz, notes=[*table.notes, *notes])


def _rates(statement: re.Pattern[str], lines: list[str], dialect: Dialect) -> Iterator[tuple[float, list[str]]]:
    for title in (title for line in lines for title in statement.finditer(line)):
        number, after = title["value"], title["after"] or ""
        scale = _scale(title["before"] or title["suffix"] or after, bool(title["rate"]))
        if not scale and not title["before"] and (title["next"] or title["gap"].strip(" ") or len(title["gap"]) > 1):
            scale = 1.0  # the word after it begins the next setting
        if not scale:
            continue
        parts = number.split(" " if " " in number else dialect.separator)
        if len(parts) > 1 and len(set(parts)) == 1:  # once for each channel
            number = parts[0]
        elif " " in number and not after:  # one number, or several
            number = ",".join(parts[:2])
        elif title["grouped"]:
            number = re.sub(r"\D", "", title["grouped"]) + number.removeprefix(title["grouped"])
        if _MAY_GROUP_THOUSANDS.fullmatch(number) and not (title["rate"] and scale > 1):  # nobody writes 1,000 kHz
            whole, fraction = re.split("[.,]", number)
            raise InputError(
                f"the title {quoted((title[0] + title['gap'] + after).strip())} is ambiguous: {number} may be "
                f"{whole}{fraction} or {float(f'{whole}.{fraction}'):g}. Give the sample rate in Hz with --rate."
            )
        if dialect.separator == "," and "," in number:
            continue
        if 1e-30 < (value := float(number := number.replace(",", "."))) < 1e30:
            rate_hz, notes = (value * scale, []) if title["rate"] else rate_of_step(number, scale)
            yield rate_hz or 0.0, notes


def _scale(unit: str, is_rate: bool) -> float | None:
    if is_rate:
        return _RATE_UNITS.get(unit.lower()) or units.size(unit or "Hz", "Hz")
    return units.size(unit or "s", "s")


def rate_of_step(printed: str, unit_s: float = 1.0) -> tuple[float | None, list[str]]:
    """Also a note, if it took a choice. Six decimals print 1/1024 s as 0.000977, which is 0.05 % off."""
    try:
        step = float(printed) * unit_s
    except ValueError:
        return None, []
    if not 1e-30 < step < 1e30:
        return None, []
    if not (decimals := re.fullmatch(r"0\.(?=\d{6})0*[1-9]\d+", printed)):
        return 1 / step, []
    half = 0.5 * unit_s * 10.0 ** (2 - len(decimals[0]))
    usual = [hertz for hertz in _USUAL_RATES if abs(1 / hertz - step) <= half]
    rate_hz = min(usual, key=lambda hertz: abs(1 / hertz - step), default=1 / step)
    is_certain = half < 1e-4 * step or (len(usual) == 1 and math.isclose(rate_hz * step, 1))
    note = (
        f"the interval {printed} is rounded, and allows {1 / (step + half):.6g} to {1 / (step - half):.6g} Hz. "
        f"{rate_hz:.6g} Hz is taken. If the rate was another, give --rate."
    )
    return rate_hz, [] if is_certain else [note]
