"""Numbers that a rig file gives as expressions in its parameters.

Each is worked out once, as the file loads. So a limit or a calibration never moves with a simulated or an estimated
parameter. The schema says where a number is wanted, so this serves every key, a registered feature's included.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.options import Options, texts_for_numbers
from dmctrl.core.source import Key, Source
from dmctrl.core.values import read_number
from dmctrl.models.parameters import texts
from dmctrl.symbolic import expression

_PARAMETERS = ("model", "parameters")
_ROUND_OFF = 2e-15  # of a few operations
_LONGEST_CHAIN = 50  # of parameters that each use the next


def words_in(value: object) -> set[str]:
    """All that may be a parameter's name, in the text at any depth."""
    return {word for _, text in texts((), value) for word in re.findall(r"(?<![\w.])[^\W\d]\w*", _normal(text))}


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def value_of(text: str, parameters: Mapping[str, float]) -> float:
    """A short decimal comes out as if typed: 3*0.1 is then the end of a grid of 0.3, and 0.3/0.1 a whole number."""
    value = expression.constant(text, parameters)
    short = float(f"{value:.12g}")
    return short if math.isclose(short, value, rel_tol=_ROUND_OFF) else value


class _Parameters:
    """As the file has them. One may use others, in any order."""

    def __init__(self, data: Mapping[str, Any], source: Source) -> None:
        stated = _entry(data, _PARAMETERS)
        pairs = stated.items() if isinstance(stated, dict) else ()
        self._stated = {_normal(str(name)): (name, entry) for name, entry in pairs if entry is not None}
        self._source, self._values = source, dict[str, float]()

    def evaluate(self, text: str, users: tuple[str, ...] = ()) -> float:
        """`users` are the parameters that wait for it."""
        used = sorted(expression.names_in(text))
        expression.parse(text, self._stated)  # an unknown name gets its hint from all of them
        return value_of(text, {name: self._value(name, users) for name in used if name in self._stated})

    def _value(self, name: str, users: tuple[str, ...]) -> float:
        spelling, entry = self._stated[name]
        with self._source.blaming(*_PARAMETERS, spelling):
            if name in users:
                circle = " uses ".join((*users[users.index(name) :], name))
                raise InputError(f"it depends on itself: {circle}. Give one of these a number.")
            if len(users) > _LONGEST_CHAIN:
                raise InputError(f"over {_LONGEST_CHAIN} parameters each use the next. Give one of them a number.")
            if name not in self._values:
                try:
                    self._values[name] = read_number(entry)
                except ValueError as error:
                    if not _is_arithmetic(entry):
                        raise InputError(str(error)) from None
                    self._values[name] = self.evaluate(entry, (*users, name))
        return self._values[name]


def _is_arithmetic(text: object) -> bool:
    with suppress(InputError):
        return isinstance(text, str) and expression.names_in(text) is not None
    return False


def evaluated(schema: type[Options], data: dict[str, Any], source: Source) -> tuple[Any, Source, dict[Key, str]]:
    """The keys with numbers for formulas, the source with those formulas, and why any has no value."""
    parameters, formulas, failures = _Parameters(data, source), dict[Key, str](), dict[Key, str]()
    for key, text in texts_for_numbers(schema, data).items():
        if not _is_arithmetic(text):
            continue
        try:
            data, formulas[key] = _with_entry(data, key, parameters.evaluate(text)), text
        except InputError as error:
            if str(error).startswith(source.name):  # the fault is a parameter's
                raise
            failures[key] = f"{quoted(text)} is not a number, nor an expression in model.parameters: {error}"
    return data, replace(source, formulas=formulas), failures


def with_formulas(keys: dict[str, Any], formulas: Mapping[Key, str]) -> tuple[dict[str, Any], list[Key]]:
    """Each in place of its number, if the parameters in `keys` still give that. Also the keys of the others."""
    parameters, stale = keys["model"].get("parameters", {}), []
    for key, text in formulas.items():
        try:
            is_true = _entry(keys, key) in (value := value_of(text, parameters), [value])
        except InputError:
            is_true = False
        if is_true:
            keys = _with_entry(keys, key, text)
        else:
            stale.append(key)
    return keys, stale


def constants_of(file: Options, source: Source, implied: Collection[str]) -> set[str]:
    """The parameters that only give numbers, and so are no part of the model. It reads those `implied` by itself."""
    keys = file.model_dump(exclude_unset=True)
    varying = keys.get("sim", {}).pop("parameters", None)
    named = words_in([source.formulas, varying]) | source.replaced_words
    return (keys["model"].get("parameters", {}).keys() & named) - words_in(keys) - set(implied)


def without_idle(keys: dict[str, Any], constants: Collection[str]) -> dict[str, Any]:
    """Less those `constants` that nothing uses any more, which the file would be refused for."""
    parameters = _entry(keys, _PARAMETERS) or {}
    if not (idle := (parameters.keys() & constants) - words_in(keys)):
        return keys
    kept = {name: entry for name, entry in parameters.items() if name not in idle}
    return without_idle(_with_entry(keys, _PARAMETERS, kept), constants)


def _entry(holder: Any, key: Key) -> Any:
    try:
        for part in key:
            holder = holder[part]
    except (LookupError, TypeError):
        return None
    return holder


def _with_entry(holder: Any, key: Key, value: object) -> Any:
    """A copy, since one section may stand in several places."""
    if not key:
        return value
    copy: Any = dict(holder) if isinstance(holder, Mapping) else list(holder)
    copy[key[0]] = _with_entry(holder[key[0]], key[1:], value)
    return copy
