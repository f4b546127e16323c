"""The cases of a sweep: every combination of listed values, or seeded random draws."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.rigfile import yaml_source

MOST_CASES = 100_000


def grid(vary: Mapping[str, str | Iterable[Any]]) -> list[dict[str, Any]]:
    """The last key changes fastest."""
    axes = [values_of(key, choices) for key, choices in vary.items()]
    _check_count(math.prod(map(len, axes)))
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*axes)]


def values_of(key: str, choices: str | Iterable[Any]) -> list[Any]:
    """Text is `a,b,c` in YAML, or `lo:hi:n` with both ends."""
    if not isinstance(choices, str):
        if not isinstance(choices, Iterable) or isinstance(choices, Mapping):
            raise InputError(f"--vary {key}: {quoted(choices)} is one value. Give a list.")
        values = [
            value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for value in itertools.islice(choices, MOST_CASES + 1)
        ]
    elif re.fullmatch(r"[-+.\d\s][^,:]*:[^,]*", choices):
        values = _spaced(key, choices)
    else:
        values = yaml_source.parse(f"[{choices}]", f"--vary {key}")[0]
        values = [_number_or_same(value) for value in values] if isinstance(values, list) else []
    if not values:
        raise InputError(f"--vary {key}: there are no values. Write them as a,b,c or lo:hi:n.")
    return values


def _number_or_same(value: Any) -> Any:
    """YAML is read as text, but the table and the plot need to know a number."""
    if isinstance(value, str) and "_" not in value:
        with suppress(ValueError):
            if math.isfinite(float(value)):
                return int(value) if value.lstrip("+-").isdecimal() else float(value)
    return value


def _spaced(key: str, text: str) -> list[Any]:
    try:
        first, last, number = text.split(":")
        low, high, count = float(first), float(last), int(number)
    except ValueError:
        low, high, count = 0, 0, 0
    if count < 2 or not math.isfinite(high - low):
        raise InputError(f"--vary {key}: {quoted(text)} is no range. Write lo:hi:n, with n a whole number from 2.")
    _check_count(count)
    values = [float(f"{value:.15g}") for value in np.linspace(low, high, count)]  # 0.3, not 0.30000000000000004
    are_whole = all(value.is_integer() and abs(value) < 2**53 for value in values)
    return list(map(int, values)) if are_whole else values


def draws(draw: Mapping[str, str], count: int, seed: int) -> list[dict[str, Any]]:
    """Each key has its own stream, so more cases or keys leave the earlier draws as they were."""
    _check_count(count)
    columns = [_drawn(key, text, count, random.Random(f"{seed} {key}")) for key, text in draw.items()]
    return [dict(zip(draw, values, strict=True)) for values in zip(*columns, strict=True)]


def _drawn(key: str, text: str, count: int, stream: random.Random) -> list[Any]:
    match = re.fullmatch(r"\s*(\w+)\(([^,]*),([^,]*)\)\s*", str(text))
    try:
        name, a, b = (match[1], float(match[2]), float(match[3])) if match else ("", 0.0, 0.0)
    except ValueError:
        name, a, b = "", 0.0, 0.0
    if math.isfinite(b - a):
        if name == "uniform" and a < b:
            return [stream.uniform(a, b) for _ in range(count)]
        if name == "loguniform" and 0 < a < b:
            return [math.exp(stream.uniform(math.log(a), math.log(b))) for _ in range(count)]
        if name == "normal" and b > 0:
            return [stream.gauss(a, b) for _ in range(count)]
        if name == "integers" and a < b and a.is_integer() and b.is_integer():
            return [stream.randint(int(a), int(b)) for _ in range(count)]
    raise InputError(
        f"--draw {key}: cannot draw from {quoted(text)}. Write uniform(lo,hi), loguniform(lo,hi), integers(lo,hi) "
        "or normal(mean,sd), with lo below hi, and with sd and a logarithm's lo above zero."
    )


def _check_count(count: int) -> None:
    if not 1 <= count <= MOST_CASES:
        raise InputError(f"a sweep has 1 to {MOST_CASES} cases, and this one has {count}. Change their number.")
