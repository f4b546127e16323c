"""Whether a rig's parameters are all used. One that is not is most likely misspelt."""

from collections.abc import Iterable, Iterator, Mapping

from dmctrl.core.errors import did_you_mean, quoted
from dmctrl.core.options import Options
from dmctrl.core.source import Key, Source
from dmctrl.core.values import is_table
from dmctrl.models.records import Context
from dmctrl.symbolic import expression

_NO_EXPRESSIONS = {"field", "joint", "joints", "tyre", "body", "point", "coordinate", "hold"}


def texts(key: Key, value: object) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str) and not is_table(value):
        yield key, value
    elif isinstance(value, list | tuple):
        yield from (text for place, entry in enumerate(value) for text in texts((*key, place), entry))
    elif isinstance(value, Mapping | Options):
        for name, entry in dict(value).items():
            if not (isinstance(value, Options) and name in _NO_EXPRESSIONS):
                yield from texts((*key, name), entry)


def names_in(*sections: object) -> set[str]:
    return {name for _, text in texts((), sections) for name in expression.names_in(text)}


def names_used(sections: Mapping[Key, object], context: Context) -> set[str]:
    """In the expressions within `sections`, and in those of the rig's other sections."""
    used: set[str] = set()
    for key, text in (entry for section in {**sections, **context.expressions}.items() for entry in texts(*section)):
        with context.source.blaming(*key):
            used |= expression.names_in(text)
    return used


def check_used(parameters: Mapping[str, float], used: set[str], variables: Iterable[str], source: Source) -> None:
    for name in parameters.keys() - used:
        lacking = sorted(used - parameters.keys() - {"x", "y", "t", *variables} - expression.RESERVED_NAMES)
        fix = did_you_mean(name, sorted(used & parameters.keys()))
        if lacking:
            fix = f"Did you mean {' or '.join(map(quoted, lacking))}? That has no value yet."
        raise source.error(("model", "parameters", name), f"no expression uses this parameter. {fix}")
