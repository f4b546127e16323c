"""The mark for a value that only the user knows, in a rig that a command wrote."""

from collections.abc import Iterator
from typing import Any

from dmctrl.core.errors import InputError
from dmctrl.core.source import Key, Source

BLANK = "FILL_IN"
_MOST_SHOWN = 12


def blanks_in(value: Any, key: Key = ()) -> Iterator[Key]:
    if isinstance(value, dict | list):
        for name, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from blanks_in(entry, (*key, name))
    elif isinstance(value, str) and value == BLANK:
        yield key


def refuse_blanks(data: dict[str, Any], source: Source) -> None:
    if blanks := list(blanks_in(data)):
        places = "".join(f"\n{source.place(key)}" for key in blanks[:_MOST_SHOWN])
        raise InputError(
            f"{source.name}: it is not complete, since {len(blanks)} of its values still say {BLANK}. Replace each "
            f"with your rig's own, as the comment beside it explains:{places}"
        )
