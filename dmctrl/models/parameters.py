"""Whether a rig's parameters are all used. One that is not is most likely misspelt."""

from collections.abc import Iterable, Iterator, Mapping

from dmctrl.core.errors import did_you_mean, quoted
from dmctrl.core.source import Source
from dmctrl.core.values import is_table
from dmctrl.rigfile import schema
from dmctrl.rigfile.yaml_source import Key
from dmctrl.symbolic import expression

_NO_EXPRESSIONS = {"field", "joint", "point", "coordinate", "hold"}


def texts(key: Key, value: object) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str) and not is_table(value):
        yield key, value
    elif isinstance(value, list | tuple):
        yield from (text for place, each in enumerate(value) for text in texts((*key, place), each))
    elif isinstance(value, Mapping | schema.Options):
        for name, each in dict(value).items():
            if not (isinstance(value, schema.Options) and name in _NO_EXPRESSIONS):
                yield from texts((*key, name), each)


def names_used(own: Iterable[tuple[Key, object]], file: schema.RigFile, source: Source) -> set[str]:
    """In the expressions within `own`, and in those of the sections that every rig has."""
    shared = [
        (("initial",), file.initial),
        (("limits",), file.limits),
        (("plan", "target"), file.plan and file.plan.target),
        (("sim", "initial"), file.sim.initial),
        (("sim", "disturbances"), file.sim.disturbances),
    ]
    used: set[str] = set()
    for key, text in (each for section in (*own, *shared) for each in texts(*section)):
        with source.blaming(*key):
            used |= expression.names_in(text)
    return used


def check_used(
    given: Mapping[str, float], used: set[str], variables: Iterable[str], file: schema.RigFile, source: Source
) -> None:
    for name in given.keys() - used:
        lacking = sorted(used - given.keys() - {"x", "y", "t", *variables} - expression.RESERVED_NAMES)
        mend = did_you_mean(name, sorted(used & given.keys()))
        if lacking:
            mend = f"Did you mean {' or '.join(map(quoted, lacking))}? That has no value yet."
        raise source.error(("model", "parameters", name), f"no expression uses this parameter. {mend}")
    for name in file.sim.parameters.keys() - given.keys():
        raise source.error(("sim", "parameters", name), f"the model has no such parameter. {did_you_mean(name, given)}")
